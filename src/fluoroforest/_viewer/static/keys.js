// The keyboard. Letters belong to the names of types, so no command uses one.

/** @type {[string, [string[], string][]][]} */
const KEY_HELP = [
  ["Labelling", [
    [["1", "…", "9"], "Give the cell that type, and go on"],
    [["a", "…", "z"], "Choose any type by its name, or add one"],
    [["Enter"], "Accept the suggestion; in the gallery, all of them, if none is selected"],
    [[","], "The lineage of the two likeliest types, when you cannot tell them apart"],
    [["0"], "Unknown: you looked, and could not tell"],
    [[";"], "Not a cell: debris, a fragment, or two cells in one outline"],
    [["Space", "→"], "Skip for now, or keep a doubted label; in the gallery, the next page"],
    [["Backspace", "←"], "Back to the last cell"],
    [["Delete"], "Remove the cell's label"],
    [["Ctrl", "Z"], "Undo"],
    [["*"], "Find more cells like this one"],
  ]],
  ["Looking", [
    [["+", "−"], "Zoom; or scroll, and drag to pan"],
    [["Home"], "Centre the cell or the sample again"],
    [["↑", "↓"], "Show one marker after another, large"],
    [["."], "Outlines: this cell, all cells, none"],
    [["<", ">"], "Another lineage's set of channels"],
    [["/"], "Channels: search, colours and contrast"],
    [["[", "]"], "Label, Gallery, Overview"],
    [["Esc"], "Close a panel, or clear the selection"],
    [["Click"], "A neighbour, to label it; a marker, to add it to the composite"],
  ]],
];

/** @param {App} app */
function showKeys(app) {
  const line = ([keys, text]) => [h("dt", {}, keys.map((key) => (key === "…" ? "–" : kbd(key)))), h("dd", {}, text)];
  const columns = (app.question ? KEY_HELP.with(0, STATE_KEY_HELP) : KEY_HELP).map(([title, lines]) => h("section", {}, h(".heading", {}, title), h("dl", {}, lines.flatMap(line))));
  openDialog(app, "Keys", h(".help", {}, columns)).classList.add("ff-wide");
}

/** @param {App} app */
function handleKey(app, event) {
  event.stopPropagation(); // a notebook has its own uses for most keys, also once the viewer is dead
  if (!app.view || ["down", "closed"].includes(app.link.status)) return;
  const command = app.dialog || belongsToControl(event) ? escapeCommand(app, event) : commandFor(app, event);
  if (!command) return;
  event.preventDefault();
  if (!app.inSight && !app.dialog) return app.toast("Scroll the cell into view to use the keys");
  // A key that is held down must not label a run of cells unseen.
  if (!event.repeat || ["+", "-", "ArrowUp", "ArrowDown"].includes(event.key)) command();
}

const belongsToControl = ({ key, target }) => target.matches("input, select") && (target.type !== "range" || /^(Arrow|Page|Home|End)/.test(key));

/** @param {App} app */
function escapeCommand(app, { key, target }) {
  if (key !== "Escape" && (key !== "?" || target.matches("input"))) return null;
  return () => (app.dialog ? app.dialog.close() : app.channels.toggle(false));
}

/** @param {App} app */
function commandFor(app, event) {
  const { key, code, shiftKey, target } = event;
  const { view, state } = app;
  if ((event.ctrlKey || event.metaKey) && !event.altKey) return key.toLowerCase() === "z" && !shiftKey ? () => app.undo() : null;
  // A button that was reached with Tab keeps its keys; Shift+Enter is a habit from running notebook cells.
  if ((key === "Enter" || key === " ") && (shiftKey || target.matches("button"))) return null;
  const digit = /^\d$/.test(key) ? key : !shiftKey && !event.altKey && /^Digit\d$/.test(code) ? code.at(-1) : null; // AZERTY
  if (digit !== null && !event.altKey) {
    const type = [...state.types, state.unknown].find((type) => type.key === Number(digit));
    return type && (() => view.choose(type.name, "key"));
  }
  if (/^\p{L}$/u.test(key) && !event.altKey) return app.question ? answerFor(app, event) : () => typeAhead(app, key);
  const names = Object.keys(VIEW_NAMES);
  const turn = (by) => () => app.open(names[(names.indexOf(app.root.dataset.view) + by + names.length) % names.length]);
  const general = {
    "?": () => showKeys(app),
    ",": () => (sharedLineage(app) ? view.choose(sharedLineage(app), "key") : view.explainWithheld?.()),
    ";": state.not_a_cell && (() => view.choose(state.not_a_cell.name, "key")),
    "/": () => app.channels.toggle(true),
    "[": turn(-1),
    "]": turn(1),
    "+": () => view.scene?.zoom(1.4),
    "-": () => view.scene?.zoom(1 / 1.4),
    Escape: () => (app.channels.element.hidden ? view.keys.Escape?.() : app.channels.toggle(false)),
  };
  const name = { "=": "+", " ": "ArrowRight", Backspace: "ArrowLeft" }[key] ?? key;
  return general[name] ?? (event.altKey ? null : view.keys[name]);
}
