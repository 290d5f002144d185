// The second half of a double click or a double Enter. It would land on whatever the first half brought up.

const REACTION_MS = 400;
const ONE_CLICK = ".ff-choose, .ff-primary"; // these stay where they are, but then speak of another cell

/** @param {App} app */
function ignoreRepeats(app) {
  let [clicked, enteredAt] = [null, -Infinity];
  function ignore(event) {
    event.stopPropagation();
    event.preventDefault();
  }
  function onClick(event) {
    const control = event.target.closest("button, label") ?? event.target;
    if (event.detail < 2) clicked = control;
    else if (control !== clicked || control.matches(ONE_CLICK)) ignore(event);
  }
  function onKey(event) {
    if (event.key !== "Enter") return;
    if (!app.dialog && event.timeStamp - enteredAt < REACTION_MS && !event.target.matches("input")) ignore(event);
    else enteredAt = event.timeStamp;
  }
  app.root.addEventListener("click", onClick, true);
  app.root.addEventListener("keydown", onKey, true);
}
