// Dialogs. They stay inside the viewer, so that a notebook around it keeps working.

/** @param {App} app */
function openDialog(app, title, ...content) {
  app.dialog?.close();
  const box = h(".dialog", { role: "dialog", "aria-label": title, tabindex: -1 }, h("h2", {}, title), ...content);
  const shade = h(".shade", { onclick: (event) => event.target === shade && app.dialog.close() }, box);
  app.dialog = {
    close() {
      if (shade.matches(":focus-within") || document.activeElement === document.body) app.focus();
      shade.remove();
      app.dialog = null;
    },
  };
  app.root.append(shade);
  (box.querySelector("input, .ff-primary") ?? box).focus({ preventScroll: true });
  return box;
}

/** @param {App} app */
function ask(app, title, content, verb, onYes) {
  const yes = h("button.button.primary", { type: "submit" }, verb);
  const onsubmit = (event) => {
    event.preventDefault();
    app.dialog.close();
    onYes();
  };
  openDialog(app, title, h("form", { onsubmit }, content, h(".buttons", {}, button("Cancel", () => app.dialog.close()), yes)));
  return yes;
}

const nameInput = (value = "") => h("input.input", { value, required: true, maxlength: 200, "aria-label": "Name", spellcheck: "false" });
const sameSpelling = (a, b) => a.toLowerCase().replace(/\s/g, "") === b.toLowerCase().replace(/\s/g, "");

// A menu of the types under which `name` could go.
/** @param {App} app */
function parentMenu(app, name = null) {
  const allowed = app.state.types.filter(({ lineage }) => !lineage.includes(name));
  const options = [["", "None: a type at the top"], ...allowed.map(({ name, lineage }) => [name, lineage.join(" › ")])];
  const select = setOptions(h("select.input", { "aria-label": "Subtype of" }), options, app.state.types.find((type) => type.name === name)?.lineage.at(-2) ?? "");
  return { select, field: h("label", {}, h("p", {}, "Subtype of"), select) };
}

/** @param {App} app */
function askForNewType(app) {
  const [input, { select, field }] = [nameInput(), parentMenu(app)];
  ask(app, "Add a cell type", [input, field], "Add", async () => {
    const name = (await app.act("add_type", { name: input.value }))?.result;
    if (name && select.value) app.act("move_type", { name, parent: select.value });
  });
}

/** @param {App} app */
function askToRename(app, old) {
  const [input, note, { select, field }] = [nameInput(old), h("p"), parentMenu(app, old)];
  const parent = select.value;
  const yes = ask(app, `Rename or merge ${old}`, [input, note, field], "Rename", async () => {
    if (select.value !== parent && !(await app.act("move_type", { name: old, parent: select.value || null }))) return;
    if (await app.act("rename_type", { old, new: input.value })) app.view.undone([]);
  });
  input.oninput = () => {
    const other = app.state.types.find(({ name }) => name !== old && sameSpelling(name, input.value));
    yes.textContent = other ? "Merge" : input.value === old && select.value !== parent ? "Move" : "Rename";
    note.textContent = other ? `Every ${old} label becomes ${other.name}. You can undo this.` : "To merge it into another type, give it that type's name.";
  };
  select.onchange = input.oninput;
  input.oninput();
  input.select();
}

/** @param {App} app */
function askForAudit(app, onDrawn) {
  const input = h("input.input", { type: "number", value: 200, min: 1, required: true, "aria-label": "Number of cells" });
  const text = "Cells are drawn at random and shown with no suggestion. They are never trained on, so they measure how often the model agrees with you. You can make the audit smaller later.";
  ask(app, "Draw a blind audit", [h("p", {}, text), input], "Draw", async () => (await app.act("draw_audit", { n: Number(input.value) })) && onDrawn());
}

/** @param {App} app */
function askToShrinkAudit(app, onDone) {
  const { drawn, fewest } = app.state.audit;
  const input = h("input.input", { type: "number", value: drawn, min: fewest, max: drawn, required: true, "aria-label": "Number of cells" });
  const text = fewest ? `You have seen ${count(fewest)} of its ${count(drawn)} cells, and those stay. A smaller audit has a wider interval.` : `Keep how many of its ${count(drawn)} cells? 0 cancels it.`;
  ask(app, "Make the audit smaller", [h("p", {}, text), input], "Keep this many", async () => (await app.act("shrink_audit", { n: Number(input.value) })) && onDone());
  input.select();
}

/** @param {App} app */
function askToFinish(app) {
  const then = app.info.command ? ", then types every cell and writes the table and the report" : "";
  ask(app, "Finish labelling?", h("p", {}, `This closes the viewer with ${plural(app.state.labelled, "label")}${then}. You can resume from the journal at any time.`), "Finish", () => app.finish());
}

// Choosing a type by typing part of its name.
/** @param {App} app */
function typeAhead(app, firstLetter) {
  const [input, list] = [nameInput(firstLetter), h(".matches", { role: "listbox" })];
  let [options, chosen] = [[], 0];
  const { view } = app;
  const meant = view.cell?.row;
  // Adding a type takes a moment, in which the person may have gone on to another cell.
  const give = (type) => type && app.view === view && (meant ?? view.cell?.row) === view.cell?.row && view.choose(type, "typed");
  function pick({ name, isNew }) {
    app.dialog.close();
    if (!isNew) return give(name);
    ask(app, `Add the type “${name}”?`, h("p", {}, "No type has this name yet."), "Add", async () => give((await app.act("add_type", { name }))?.result));
  }
  function render() {
    const item = (option, i) =>
      h(".match", { role: "option", "aria-selected": `${i === chosen}`, onclick: () => pick(option) }, option.isNew ? `+ Add “${option.name}” as a new type` : [swatch(option.color), option.name]);
    fill(list, options.map(item));
  }
  input.oninput = () => {
    const [typed, types] = [plain(input.value), app.answers];
    const rank = ({ name }) => (plain(name) === typed ? 0 : plain(name).startsWith(typed) ? 1 : 2);
    options = types.filter(({ name }) => plain(name).includes(typed)).sort((a, b) => rank(a) - rank(b)).slice(0, 9);
    if (typed && !types.some(({ name }) => sameSpelling(name, input.value))) options.push({ name: input.value.trim(), isNew: true });
    chosen = 0;
    render();
  };
  input.onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!move && (event.key !== "Enter" || event.isComposing)) return;
    event.preventDefault();
    event.stopPropagation();
    if (!move) return options[chosen] && pick(options[chosen]);
    chosen = (chosen + move + options.length) % options.length;
    render();
  };
  openDialog(app, "Choose a type", input, list).parentNode.classList.add("ff-clear");
  input.oninput();
}
