// What the page shows of several readers, and of the time that they spend.

const READ_ONLY_HINT = "This viewer is read-only";
const READER_QUEUES = {
  second: { name: "Second reading", counted: "read by you", hint: "Others' labels and the model are hidden", done: "You have read every cell that others have labelled." },
  reread: { name: "Reread my own", counted: "reread", hint: "Your first labels and the model are hidden", done: "You have reread all of your labels." },
  disagreements: { name: "Disagreements", hint: "", done: "No disagreement is left to settle." },
};

/** @param {State} state */
const readerQueueNames = ({ pending }) => Object.entries(pending).map(([mode, n]) => [mode, `${READER_QUEUES[mode].name} (${count(n)})`]);

/** Each reader's answer, as a button that makes it the cell's label. @param {App} app @param {Cell} cell */
function readingsOf(app, cell, choose) {
  const answer = ([who, type]) =>
    h("button.button.reading", { title: `${who}: ${type}`, disabled: app.info.read_only, onclick: () => choose(type) }, h("span.hint", {}, who), swatch(app.colorOf(type)), h("b", {}, app.shortName(type)));
  return cell.readings && h(".readings", {}, cell.readings.map(answer), cell.settled_by && h("span.hint", {}, `settled by ${cell.settled_by}`));
}

/** @param {HTMLElement} element @param {State["pace"]} pace */
function showPace(element, pace) {
  element.hidden = !pace;
  if (!pace) return;
  const { each, left, goal } = pace;
  const minutes = Math.ceil(left / 60);
  const time = minutes < 90 ? `${minutes} min` : `${count(Math.round(minutes / 60))} h`;
  const rest = goal ? `, ${time} to ${count(goal)}` : left ? `, ${time} left` : "";
  element.textContent = `${each.toFixed(each < 10 ? 1 : 0)} s a cell${rest}`;
  element.title = `Your recent pace, and the time at that pace ${goal ? `until there are ${count(goal)} labels` : "for the rest of this queue"}.`;
}

// The time for which something has been in front of the person. It stands still while the tab is hidden.
class Stopwatch {
  spent = 0;
  since = performance.now();

  constructor() {
    document.addEventListener("visibilitychange", () => {
      if (document.hidden) this.spent += performance.now() - this.since;
      this.since = performance.now();
    });
  }

  restart() {
    Object.assign(this, { spent: 0, since: performance.now() });
  }

  get seconds() {
    return Math.round(this.spent + (document.hidden ? 0 : performance.now() - this.since)) / 1000;
  }
}
