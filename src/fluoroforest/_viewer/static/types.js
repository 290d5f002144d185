// The tree of cell types, with their keys, their counts and how likely each is for the cell in view.

class TypeList {
  rows = new Map();
  signature = null;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.list = h(".type-list");
    this.hint = h("p.hint", {}, "No number? Type its name.");
    this.tools = h(".tools");
    this.heading = h("span");
    this.element = h(
      "aside.types",
      {},
      h(".heading", {}, h("span", {}, app.question?.marker ?? "Cell types"), this.heading),
      this.list,
      this.hint,
      h("button.add", { onclick: () => askForNewType(app) }, "+ Add a type"),
      this.tools,
    );
  }

  render() {
    const { state, view } = this.app;
    const types = this.app.answers;
    const signature = JSON.stringify(types.map(({ color, key, lineage }) => [color, key, lineage]));
    // Rows are kept, so that a retraining in the middle of a click does not swallow it.
    if (signature !== this.signature) {
      this.signature = signature;
      this.hint.hidden = state.types.every(({ key }) => key);
      this.rows = new Map(types.map((type) => [type.name, this.row(type)]));
      fill(this.list, [...this.rows.values()].map(({ element }) => element));
    }
    if (view && this.tools.firstChild !== view.tools) fill(this.tools, view.tools);
    const { shares = new Map(), marked = null, heading = "labels", asShares = false } = view?.typeMarks() ?? {};
    const shared = sharedLineage(this.app);
    setText(this.heading, heading);
    for (const type of types) {
      const { element, tally } = this.rows.get(type.name);
      const share = this.app.subtypes(type.name).reduce((sum, name) => sum + (shares.get(name) ?? 0), 0);
      element.style.setProperty("--share", share);
      element.classList.toggle("ff-shared", type.name === shared);
      element.classList.toggle("ff-marked", type.name === marked);
      setText(tally, asShares ? (shares.has(type.name) ? `${(100 * share).toFixed(1)}%` : "") : count(type.count));
    }
  }

  row({ name, color, key, lineage }) {
    const { app } = this;
    const tally = h("span.tally");
    const element = h(
      ".type",
      { css: { "--color": color, "--depth": lineage.length - 1 }, "data-type": name },
      h("button.choose", { title: name, onclick: () => app.view.choose(name, "click") }, key === null ? h("span.no-key") : kbd(key), swatch(color), h("span.name", {}, name.split(/(?<=_)/).flatMap((part) => [part, h("wbr")])), tally),
      app.state.types.some((type) => type.name === name) && h("button.rename", { title: "Rename, merge or move", "aria-label": `Rename or merge ${name}`, onclick: () => askToRename(app, name) }, "✎"),
    );
    return { element, tally };
  }
}

// The deepest type above both of the likeliest, for when it is clear that the cell is one of the two.
/** @param {App} app */
function sharedLineage(app) {
  const [first, second] = (app.view?.cell?.likely ?? []).map(([name]) => app.state.types.find((type) => type.name === name)?.lineage ?? []);
  return (second ? first.findLast((name) => second.includes(name)) : first?.at(-2)) ?? null;
}

const tool = (text, key, onclick) => button([h("span", {}, text), key && kbd(key)], onclick);
