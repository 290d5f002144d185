// Answering a state: a row of cells from dim to bright, above the marker's distribution with the boundary.
// No answer is suggested. Accepting them would only repeat the automatic gate, and pass it off as a person's.

const ENOUGH_ANSWERS = 40;
const MARKER_COLOR = "#ffee00";
const STATE_LETTERS = { y: "positive", n: "negative" };

/** @type {[string, [string[], string][]]} */
const STATE_KEY_HELP = ["Answering", [
  [["Y"], "Yes, this cell is positive; or 1"],
  [["N"], "No, it is negative; or 2"],
  [["0"], "Unknown: you looked, and could not tell"],
  [["Shift", "Y"], "Yes for the rest of the row; Shift N for no"],
  [["Click"], "The first positive cell of the row; again, to make it negative"],
  [["Enter"], "Confirm the rest of the row as it is marked"],
  [["←", "→"], "Another cell"],
  [["Ctrl", "Z"], "Undo"],
]];

/** @param {App} app */
function answerFor(app, { key, shiftKey }) {
  const answer = STATE_LETTERS[key.toLowerCase()];
  const { view } = app;
  return answer && (() => (shiftKey && view.chooseRest ? view.chooseRest(answer) : view.choose(answer, "key")));
}

// The state's marker over the nuclei. What the journal remembers for the types is left as it is.
/** @param {App} app */
function showOnlyMarker({ images, info, question }) {
  const own = images.channels[images.channelOf[info.markers.indexOf(question.marker)]];
  if (!own) return;
  for (const channel of images.channels) channel.on &&= channel.counterstain;
  Object.assign(own, { on: true, color: MARKER_COLOR, counterstain: false });
}

const askedCells = ({ within }) => (within.length ? within.join(", ") : "all cells");

/** @returns {[string, string, string]} a figure, its name, and what it means */
function positiveShare(question, { share, cells }, { labels }) {
  const basis = labels ? `From ${plural(labels, "answer")}.` : "From an automatic gate, until you answer.";
  return [share === null ? "–" : `${(100 * share).toFixed(1)}%`, `positive${labels ? "" : ", provisional"}`, `Of ${count(cells)} cells: ${askedCells(question)}. ${basis}`];
}

class StateView {
  cells = []; // each has a `mark`: its answer, or the one that Enter would give
  earlier = []; // rows that were answered whole, which undoing brings back
  at = 0;
  shownAt = null; // set only while the cells are on screen, so that no key can answer one unseen
  saving = 0;
  watch = new Stopwatch();
  refresh = latestOnly(() => this.refreshNow());

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    const { question } = app;
    this.grid = h(".grid", { css: { "--columns": 5, "--rows": 2 } });
    this.status = h("span.hint");
    this.legend = new Legend(app);
    this.plot = h(".gate", { role: "img", "aria-label": `The distribution of ${question.marker}, with the boundary` });
    this.keys = { Enter: () => this.confirm(), ArrowRight: () => this.point(this.at + 1), ArrowLeft: () => this.point(this.at - 1) };
    this.confirmButton = h("button.button.primary", { onclick: this.keys.Enter });
    const bar = h(".bar", {}, h("b.question", {}, `${question.marker} in ${askedCells(question)}`), this.status, this.legend.element, this.confirmButton);
    this.element = h("main.view.rows", {}, bar, this.grid, this.plot);
    this.tools = h(
      ".stack",
      {},
      h("p.hint", {}, "Cells run from dim to bright. Press Y or N for each, or click the first positive one and confirm the row. Double-click opens a cell."),
      tool("Rest are negative", "⇧N", () => this.chooseRest("negative")),
      tool("Rest are positive", "⇧Y", () => this.chooseRest("positive")),
      tool("Undo", "Ctrl Z", () => app.undo()),
    );
  }

  get open() {
    return this.cells.filter((cell) => !cell.label && !isWithdrawn(cell));
  }

  async enter() {
    // The other queues are blind or are second looks, and belong to the Label view.
    if (this.app.state.mode !== "useful") await this.app.act("set_mode", { mode: "useful" });
    this.refresh();
  }

  update(before) {
    if (!this.saving && (!this.open.length || before.revision !== this.app.state.revision)) this.refresh();
    this.drawPlot();
  }

  undone(rows) {
    const has = (cells) => cells.some(({ row }) => row === rows[0]);
    if (!has(this.cells)) this.show(this.earlier.findLast(has) ?? this.cells);
    this.at = Math.max(0, this.cells.findIndex(({ row }) => rows.includes(row)));
    this.refresh();
  }

  typeMarks() {
    return { heading: "answers" };
  }

  show(cells) {
    if (cells !== this.cells) Object.assign(this, { cells, at: 0, shownAt: null });
  }

  // The row with what has since been decided of it; the next one once it is answered.
  async refreshNow() {
    const { app, cells } = this;
    const { revision } = app.state;
    const fresh = cells.length ? await app.link.request("cells", { rows: cells.map(({ row }) => row) }).catch((error) => app.complain(error)) : [];
    if (!fresh || cells !== this.cells || this.saving) return;
    if (revision !== app.state.revision) return void this.refresh();
    for (const [i, { label, audit, excluded }] of fresh.entries()) {
      Object.assign(cells[i], { label, audit, excluded, mark: label ?? (cells[i].label ? null : cells[i].mark) });
    }
    if (!this.open.length) {
      if (cells.length) this.earlier.push(cells);
      const next = app.state.mode === "useful" ? app.state.queue.map((cell) => ({ ...cell, mark: null })) : [];
      this.show(next.sort((a, b) => (a.signal ?? -Infinity) - (b.signal ?? -Infinity)));
    }
    await this.repaint();
  }

  async repaint() {
    const { app, cells } = this;
    const mix = app.images.mix();
    this.legend.render(mix);
    const painting = (this.painting = Promise.all(cells.map((cell) => app.images.patch(cell, channelsOf(mix)).catch((error) => app.complain(error)))));
    const patches = await painting;
    if (painting !== this.painting || cells !== this.cells) return;
    // Tiles are kept, so that a retraining in the middle of a click does not swallow it.
    const drawn = `${app.images.version} ${cells.map((cell) => [cell.row, isWithdrawn(cell)])}`;
    if (drawn !== this.drawn || !cells.length) {
      this.drawn = drawn;
      this.tiles = cells.map((cell, i) => this.tile(cell, i, patches[i], mix));
      fill(this.grid, cells.length ? this.tiles : this.none());
    }
    if (this.shownAt === null) this.watch.restart();
    this.shownAt ??= performance.now();
    this.point(this.at);
  }

  none() {
    const { app } = this;
    const { choosing, skipped, elsewhere, model } = app.state;
    const text = choosing ? "Choosing the next cells…" : model.problem ? `No more cells could be chosen: ${model.problem}` : elsewhere ? "The last cells went to another tab." : "No cell is left to offer.";
    return h(
      ".empty",
      {},
      h("p", {}, text),
      !choosing && elsewhere > 0 && button("Answer them here", () => app.act("take_over")),
      !choosing && skipped > 0 && button(`Offer the ${count(skipped)} skipped again`, () => app.act("set_mode", { mode: "useful" })),
    );
  }

  tile(cell, i, patch, mix) {
    const { app } = this;
    if (isWithdrawn(cell)) return h(".card.withdrawn", { "data-name": cell.name }, cell.excluded ? "Excluded" : "Drawn for the audit");
    const level = (marker) => h(".mini", { css: { "--level": `${cell.levels[marker]}%` } }, app.info.markers[marker]);
    const picture = patch ? new Thumbnail().show(patch, cell.row, mix) : h(".minis", {}, [...new Set([app.info.markers.indexOf(app.question.marker), ...cell.lead])].slice(0, 5).map(level));
    const value = cell.value === null ? "not measured" : Number(cell.value.toPrecision(3)).toLocaleString("en", { maximumSignificantDigits: 3 });
    const where = app.info.places.length > 1 && h("span.name", {}, app.info.places[cell.place].name);
    const props = { "data-name": cell.name, title: cell.name, onclick: ({ detail }) => detail < 2 && this.divide(i), ondblclick: () => app.openCell(cell.row) };
    return h("button.card", props, picture, h("span.caption", {}, h("b.mark"), where, h("span.tally", {}, value)));
  }

  point(at) {
    if (this.shownAt === null) return;
    const { app, cells, open } = this;
    this.at = clamp(at, 0, Math.max(0, cells.length - 1));
    for (const [i, cell] of cells.entries()) {
      if (isWithdrawn(cell)) continue;
      const tile = this.tiles[i];
      setCss(tile, { "--color": app.colorOf(cell.mark) });
      Object.assign(tile.dataset, { mark: cell.mark ?? "" });
      tile.classList.toggle("ff-done", Boolean(cell.label));
      tile.setAttribute("aria-current", `${i === this.at}`);
      tile.querySelector(".ff-mark").textContent = cell.mark ? `${cell.mark}${cell.label ? " ✓" : "?"}` : "";
    }
    const n = app.state.model.labels;
    this.status.textContent = n < ENOUGH_ANSWERS ? `About ${ENOUGH_ANSWERS} answers are enough` : "That is enough, once the share has stopped moving";
    fill(this.confirmButton, `Confirm ${open.length}`, kbd("Enter")).disabled = !open.length || open.some(({ mark }) => !mark);
    this.drawPlot();
  }

  drawPlot() {
    const { app } = this;
    const { gate, question, model } = app.state;
    if (!gate) return;
    const [[from, to], [least, middle, most], tallest] = [gate.range, gate.boundary, Math.max(1, ...gate.histogram)];
    const x = (signal) => clamp((100 * (signal - from)) / (to - from), 0, 100);
    // On a square-root scale, since the positive cells may be few.
    const bar = (n, i) => h("i", { css: { height: `${100 * Math.sqrt(n / tallest)}%`, background: app.colorOf((100 * (i + 0.5)) / gate.histogram.length > x(middle) ? "positive" : "negative") } });
    const here = this.cells[this.at];
    fill(
      this.plot,
      h(".bins", {}, gate.histogram.map(bar)),
      h(".spread", { title: "The samples' own boundaries lie in this band", css: { left: `${x(least)}%`, width: `${x(most) - x(least)}%` } }),
      h(".boundary", { css: { left: `${x(middle)}%` } }, h("span", {}, model.labels ? "Boundary" : "Automatic gate")),
      gate.answers.map(([signal, answer]) => h(".answer", { "data-answer": answer, css: { left: `${x(signal)}%`, background: app.colorOf(answer) } })),
      here && here.signal !== null && h(".pointer", { css: { left: `${x(here.signal)}%` } }),
      h(".axis", {}, h("span", {}, "dim"), h("span", {}, `${question.marker} in ${count(gate.cells - gate.dark)} cells, with your answers${gate.dark ? `. Another ${count(gate.dark)} have no signal, and are negative` : ""}`), h("span", {}, "bright")),
    );
  }

  // Cell `i` becomes the first positive one; or the last negative one, if it is the first positive already.
  divide(i) {
    const isFirst = this.cells[i].mark === "positive" && !this.open.some((cell) => cell.mark === "positive" && this.cells.indexOf(cell) < i);
    for (const cell of this.cells[i].label ? [] : this.open) cell.mark = this.cells.indexOf(cell) >= i + Number(isFirst) ? "positive" : "negative";
    this.point(this.cells[i].label ? i : this.at);
  }

  choose(answer, via) {
    const cell = this.cells[this.at];
    if (cell && !isWithdrawn(cell)) this.save([cell], () => answer, via);
    else this.point(this.at + 1);
  }

  chooseRest(answer) {
    // A second press was meant for the row before.
    if (performance.now() - this.shownAt >= GLANCE_MS) this.save(this.open, () => answer, "selection");
  }

  confirm() {
    if (this.open.some(({ mark }) => !mark)) this.app.toast("Click the first positive cell, or press Y or N for each");
    else this.save(this.open, ({ mark }) => mark, "selection");
  }

  // Go on at once; if Python then cannot save the answers, the cells are open again.
  async save(cells, answerOf, via) {
    const { app } = this;
    if (!cells.length || this.shownAt === null || !app.canSave) return;
    if (app.info.read_only) return app.toast(READ_ONLY_HINT);
    const [types, was] = [cells.map(answerOf), cells.map(({ label }) => label)];
    const args = { rows: cells.map(({ row }) => row), types, was, suggested: cells.map(() => null), via, seconds: this.watch.seconds };
    this.watch.restart();
    for (const [i, cell] of cells.entries()) cell.label = cell.mark = types[i];
    const next = this.open.find((cell) => this.cells.indexOf(cell) > this.at) ?? this.open[0];
    this.point(next ? this.cells.indexOf(next) : this.at);
    if (!next) this.shownAt = null; // a key meant for the next row must not change this one's last answer
    this.saving++;
    if (!(await app.act("label", args, plural(cells.length, "answer")))) this.at = Math.max(0, this.cells.indexOf(cells[0]));
    this.saving--;
    this.refresh();
  }
}
