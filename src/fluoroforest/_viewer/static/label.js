// One cell at a time. The next cells are fetched ahead, so a key press draws one without waiting for Python.

const CELLS_ACROSS = 5.5;
const LARGEST_PIXEL = 7.5; // on screen; beyond it, coarse images are all blur and no shape
const PREFETCHED = 3;
const HIDDEN_HINT = "The suggestion follows your answer";
const queueNames = (state) => [["useful", "Most useful cells"], ["suspects", `Doubted labels (${count(state.suspects)})`], ["audit", "Blind audit"], ...readerQueueNames(state)];
const EXCLUDED_HINT = "This cell is excluded. Include it in the Overview to label it";
const REASONS = { similar: "More like this", suspect: "Second look" };

class LabelView {
  cell = null; // set only while it is on screen, so that no key can label a cell unseen
  wanted = null;
  shown = null;
  patch = null;
  history = [];
  leaving = new Set();
  outlines = 0;
  scale = null;
  watch = new Stopwatch();

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.scene = new Scene(app, { decorate: (context) => this.decorate(context), onPick: (row) => this.visit(row, true) });
    this.strip = new Strip(app, (channel) => this.showAlone(channel));
    this.profile = new Profile(app);
    this.examples = new Examples(app);
    this.minimap = new Minimap(app);
    this.legend = new Legend(app);
    this.title = h(".title");
    this.verdict = h(".verdict", { "aria-live": "polite" });
    this.empty = h(".empty");
    this.pace = h("p.hint", { "data-figure": "pace" });
    this.scene.element.append(this.minimap.element, this.legend.element);
    this.element = h(
      "main.view.label",
      {},
      h(".bar", {}, this.title, this.verdict),
      this.scene.element,
      this.strip.element,
      h("aside.side", {}, this.examples.element, this.profile.element),
      this.empty,
    );
    this.element.classList.toggle("ff-no-images", !app.info.channels.length);
    this.element.classList.toggle("ff-no-positions", !app.info.places.some((place) => place.box));
    this.mode = h("select.input", { "aria-label": "Which cells to offer", onchange: () => this.setMode(this.mode.value) });
    this.shrink = tool("Make the audit smaller", null, () => askToShrinkAudit(app, () => this.advance()));
    // Off at first: a reader who follows it in doubt teaches the model its own mistakes (benchmarks/suggestions.py).
    this.suggesting = h("input", { type: "checkbox", checked: app.info.options.suggest, onchange: () => app.channels.setOption("suggest", this.suggesting.checked) });
    this.keys = {
      Enter: () => this.accept(),
      ArrowRight: () => this.skip(),
      ArrowLeft: () => this.back(),
      ArrowDown: () => this.strip.step(1),
      ArrowUp: () => this.strip.step(-1),
      Delete: () => this.cell?.label && this.choose(null, "key"),
      Home: () => {
        this.scale = null;
        if (this.cell) this.show(this.shown);
      },
      Escape: () => this.strip.step(null),
      "<": () => app.channels.stepSet(-1),
      ">": () => app.channels.stepSet(1),
      "*": () => this.moreLikeThis(),
      ".": () => {
        this.element.dataset.outlines = this.outlines = (this.outlines + 1) % 3;
        this.scene.redraw();
      },
    };
    this.tools = h(
      ".stack",
      {},
      h(".pair", {}, tool("Back", "←", this.keys.ArrowLeft), tool("Skip", "→", this.keys.ArrowRight)),
      tool("Undo", "Ctrl Z", () => app.undo()),
      tool("More like this", "*", this.keys["*"]),
      h("label.check.edits", { title: "Otherwise the suggestion is shown once you have answered" }, this.suggesting, "Suggest before I answer"),
      h("label.field", {}, h(".heading", {}, h("span", {}, "Queue"), app.info.annotator && h("span.who", { title: app.info.annotator }, app.info.annotator)), this.mode),
      this.pace,
      this.shrink,
    );
  }

  enter() {
    this.watch.restart(); // the time in another view was not spent on this cell
    this.update();
    // It may have been labelled or excluded in another view.
    if (this.cell) this.app.state.queue.some(({ row }) => row === this.cell.row) ? this.repaint() : this.advance();
  }

  update() {
    const { mode, audit } = this.app.state;
    this.shrink.hidden = mode !== "audit" || audit.fewest >= audit.drawn;
    showPace(this.pace, this.app.info.read_only ? null : this.app.state.pace);
    setOptions(this.mode, queueNames(this.app.state), mode);
    this.app.images.places.follow(this.app.state);
    if (!this.wanted) return this.advance();
    if (this.cell && this.latest(this.shown) !== this.shown) this.show(this.latest(this.shown), true);
    this.prefetch();
  }

  // A suggestion never changes under the person's finger, but one may arrive, or have to go.
  latest(cell) {
    const fresh = this.app.state.queue.find(({ row }) => row === cell.row);
    return fresh && (fresh.audit !== cell.audit || (fresh.likely.length && !cell.likely.length)) ? fresh : cell;
  }

  // The cell as the person may see it before answering.
  told(cell) {
    const isHidden = !this.suggesting.checked && !this.app.info.read_only && !cell.label && cell.likely.length > 0;
    return isHidden ? { ...cell, likely: [], profiles: [], withheld: cell.likely[0] } : cell;
  }

  typeMarks() {
    const { likely = [], label = null, source } = this.cell ?? {};
    return { shares: new Map(source === "doubt" ? [] : likely), marked: label };
  }

  ahead() {
    return this.app.state.queue.filter(({ row }) => !this.leaving.has(row));
  }

  advance() {
    const [next] = this.ahead();
    if (next) return this.show(next);
    this.setCell(null);
    this.wanted = null;
    const { choosing, mode, skipped, elsewhere, model, audit } = this.app.state;
    const audited = audit.result ? audit.result.text : "The audit is labelled. Its result follows as soon as there is a model, and a cell that you could call.";
    const done = {
      useful: model.problem ? `No more cells could be chosen: ${model.problem}` : "No cell is left to offer.",
      suspects: model.source === "model" ? "None of the most doubted labels is left to look at." : "There is no model yet to check the labels against.",
      audit: skipped ? "The only audit cells left are those that you skipped." : audited,
    }[mode] ?? READER_QUEUES[mode].done;
    fill(
      this.empty,
      h("p", {}, choosing || this.leaving.size ? "Choosing the next cells…" : elsewhere ? `The last ${plural(elsewhere, "cell")} went to another tab.` : done),
      !choosing && elsewhere > 0 && button("Label them here", () => this.app.act("take_over")),
      !choosing && skipped > 0 && button(`Offer the ${count(skipped)} skipped again`, () => this.setMode(mode)),
      mode === "audit" && !this.app.info.read_only && button("Draw more audit cells", () => askForAudit(this.app, () => this.advance())),
      mode !== "useful" && button("Go on labelling", () => this.setMode("useful")),
    );
    this.empty.hidden = false;
    this.app.types.render();
  }

  setCell(cell) {
    this.cell = cell;
    if (cell) this.app.root.dataset.cell = cell.name;
    else delete this.app.root.dataset.cell;
  }

  viewOf(cell) {
    const { width, height } = this.scene;
    const across = this.app.info.channels.length ? CELLS_ACROSS : 4 * CELLS_ACROSS;
    const fitting = Math.max(Math.min(width, height), 100) / (across * this.app.info.diameter);
    const scale = this.scale ?? (this.app.info.places[cell.place].image ? Math.min(fitting, LARGEST_PIXEL) : fitting);
    return { place: cell.place, x: cell.x === null ? null : cell.x + 0.5, y: cell.y + 0.5, scale };
  }

  pixelsOf(cell) {
    const { images } = this.app;
    return Promise.all([this.scene.windowFor(this.viewOf(cell), channelsOf(images.mix(cell))), images.patch(cell, [...images.channels.keys()])]);
  }

  prefetch() {
    clearTimeout(this.prefetching);
    // After the frame in which the present cell is drawn.
    this.prefetching = setTimeout(async () => {
      for (const cell of this.ahead().filter(({ row }) => row !== this.wanted?.row).slice(0, PREFETCHED)) {
        const [window, patch] = await this.pixelsOf(cell).catch(() => []);
        window?.picture(this.app.images.mix(cell));
        for (const part of [window, patch]) part?.outline(cell.row);
      }
    }, 60);
  }

  async show(cell, inPlace = false) {
    this.setCell(null);
    this.wanted = cell;
    // Afterwards the scene follows its own size; asking for it here would lay out the page twice.
    if (!this.scene.width) this.scene.measure();
    const [window, patch] = await this.pixelsOf(cell).catch((error) => {
      this.app.complain(error);
      return [];
    });
    if (this.wanted !== cell) return;
    if (this.latest(cell) !== cell) return this.show(this.latest(cell), inPlace);
    if (!inPlace || this.shown?.row !== cell.row) this.watch.restart();
    Object.assign(this, { patch, shown: cell });
    this.empty.hidden = true;
    this.scene.mix = this.app.images.mix(cell);
    if (inPlace) this.scene.look(this.scene);
    else this.scene.look(cell.x === null ? { place: null, x: 0, y: 0 } : this.viewOf(cell), window);
    this.startScale = this.scene.scale;
    this.setCell(this.told(cell));
    this.describe(this.cell);
    this.strip.show(cell, patch);
    this.profile.show(this.cell);
    this.examples.show(this.cell);
    this.minimap.show(cell);
    this.legend.render(this.scene.mix);
    this.app.types.render();
    this.prefetch();
  }

  repaint() {
    if (!this.cell) return;
    if ((this.patch && this.patch.smooth !== this.app.images.smooth) || this.told(this.shown).withheld !== this.cell.withheld) return this.show(this.shown, true);
    this.showAlone(this.strip.alone);
    this.strip.show(this.cell, this.patch, false);
    this.profile.show(this.cell);
    this.examples.show(this.cell);
    this.prefetch();
  }

  describe(cell) {
    const { app } = this;
    const queue = READER_QUEUES[app.state.mode];
    const reason = queue ? `${queue.name}${cell.audit ? ", audit" : ""}` : cell.audit ? "Blind audit" : cell.excluded ? "Excluded" : REASONS[cell.reason];
    const place = app.info.places.length > 1 && app.info.places[cell.place].name;
    fill(this.title, h("b", { title: cell.name }, cell.name), place && !cell.name.startsWith(place) && h("span", {}, place), reason && h("span.badge", {}, reason));
    const [name, share] = cell.likely[0] ?? [];
    const basis = { markers: "from your markers", prior: "from your prior", doubt: "says cross-validation" }[cell.source] ?? percent(share);
    const given = cell.label && [swatch(app.colorOf(cell.label)), h("b", { title: cell.label }, app.shortName(cell.label))];
    const none = app.info.read_only ? "" : cell.excluded ? EXCLUDED_HINT : queue ? queue.hint : cell.audit ? "No suggestions for audit cells" : cell.withheld ? HIDDEN_HINT : app.state.types.length ? "Press a number to label this cell" : "Type a name to add the first cell type";
    fill(
      this.verdict,
      readingsOf(app, cell, (type) => this.choose(type, "click")),
      this.isDoubted(cell) ? h("button.button.keep", { onclick: this.keys.ArrowRight }, "Keep", given, kbd("Space")) : given && h("span.given", {}, "Labelled", given),
      name && name !== cell.label
        ? h("button.suggestion", { onclick: this.keys.Enter, css: { "--color": app.colorOf(name) } }, swatch(app.colorOf(name)), h("b", { title: name }, app.shortName(name)), h("span", {}, basis), kbd("Enter"))
        : !cell.label && h("span.hint", {}, none),
    );
  }

  decorate(context) {
    const { scene, shown, app } = this;
    if (!shown) return;
    const { points } = scene;
    const size = app.info.diameter * scene.scale;
    const labelOf = (i) => points.labelled[i] && (points.colors[points.codes[i]] ?? app.state.unknown.color);
    if (!scene.info.image) scene.drawDots(context, Math.max(1, 0.3 * size), (i) => labelOf(i) || "#3a4350");
    if (this.outlines === 2) return;
    if (scene.info.image) scene.drawDots(context, clamp(size / 12, 2.5, 5), (i) => points.rows[i] !== shown.row && labelOf(i), true);
    if (this.outlines === 1 && size > 12) scene.drawOutline(context, null, "#ffffff60", 1);
    if (scene.hovered >= 0 && scene.hovered !== shown.row) scene.drawOutline(context, scene.hovered, "#ffffffa0", 1.25);
    // Thin, since a membrane stain lies right under it.
    if (size > 12 && scene.drawOutline(context, shown.row, "#00000060", 2.75)) return scene.drawOutline(context, shown.row, "#fff", 1.4);
    context.beginPath();
    context.arc(...scene.toScreen(shown.x + 0.5, shown.y + 0.5), Math.max(8, 0.6 * size), 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: "#fff", lineWidth: 2 });
    context.stroke();
  }

  showAlone(channel) {
    this.scene.mix = this.app.images.mix(this.shown, channel);
    this.scene.look(this.scene);
    this.legend.render(this.scene.mix);
  }

  // Go on at once; if Python then cannot save the action, come back to the cell.
  async leave(op, args, what = null) {
    const { cell, scene } = this;
    if (scene.scale !== this.startScale) this.scale = scene.scale;
    this.history.push(cell.row);
    this.leaving.add(cell.row);
    const saving = op && this.app.act(op, args, what);
    this.advance();
    const saved = !op || (await saving);
    this.leaving.delete(cell.row);
    if (!saved) {
      this.history = this.history.filter((row) => row !== cell.row);
      // A key meant for the cell that was on screen must not land on this one.
      this.setCell(null);
      this.wanted = cell;
      await new Promise((resolve) => setTimeout(resolve, REACTION_MS));
      if (this.wanted === cell) await this.visit(cell.row);
    } else if (!this.wanted) this.advance();
    return saved;
  }

  async choose(type, via) {
    const { cell, app } = this;
    if (!cell || !app.canSave) return;
    if (app.info.read_only) return app.toast(READ_ONLY_HINT);
    if (cell.excluded && type) return app.toast(EXCLUDED_HINT);
    const args = { rows: [cell.row], types: [type], was: [cell.label], suggested: [cell.likely[0]?.[0] ?? null], via, seconds: this.watch.seconds };
    const saved = await this.leave("label", args, `${type ?? "no label"} for ${cell.name}`);
    if (saved) app.toast(h("span.hint", {}, "Previous cell"), type && swatch(app.colorOf(type)), h("b", {}, type ?? "label removed"), cell.withheld && h("span.hint", {}, cell.withheld[0] === type ? "as suggested" : `The suggestion was ${cell.withheld[0]}`));
  }

  accept() {
    const name = this.cell?.likely[0]?.[0];
    if (name && name !== this.cell.label) this.choose(name, "enter");
    else if (this.cell?.label) this.skip();
    else this.explainWithheld();
  }

  explainWithheld() {
    if (this.cell?.withheld) this.app.toast(`${HIDDEN_HINT}. To see it first, tick “Suggest before I answer”`);
  }

  skip() {
    const { cell, app } = this;
    if (!cell || !app.canSave) return;
    app.forgive([cell.row]);
    app.showAlerts();
    if (this.isDoubted(cell)) this.leave("keep", { row: cell.row });
    else this.leave(app.state.queue.some(({ row }) => row === cell.row) && "skip", { row: cell.row });
  }

  isDoubted(cell) {
    return Boolean(cell.label) && !this.app.info.read_only && (cell.reason === "suspect" || cell.source === "doubt");
  }

  back() {
    if (this.history.length) this.visit(this.history.pop());
  }

  // `rows` are the cells whose labels were taken back.
  undone(rows) {
    if (rows.length === 1) {
      this.history = this.history.filter((row) => row !== rows[0]);
      this.visit(rows[0]);
    } else if (this.cell && !READER_QUEUES[this.app.state.mode] && this.cell.audit !== (this.app.state.mode === "audit")) this.advance();
    else if (this.cell) this.visit(this.cell.row, true);
  }

  async visit(row, inPlace = false) {
    const [before, wanted] = [this.cell, (this.wanted = { row })];
    this.setCell(null);
    try {
      const [cell] = await this.app.link.request("cells", { rows: [row] });
      if (this.wanted === wanted) await this.show(cell, inPlace);
    } catch (error) {
      this.app.complain(error);
      this.wanted = before;
      this.setCell(before);
    }
  }

  async moreLikeThis() {
    const { cell, app } = this;
    const done = cell && (await app.act("more_like", { row: cell.row }));
    if (!done) return;
    app.toast(`${plural(done.result, "similar cell")} will come next`);
    if (cell.label && this.cell === cell) this.skip();
  }

  async setMode(mode) {
    const { app } = this;
    this.mode.value = app.state.mode;
    if (mode === "audit" && !app.state.audit.drawn) return askForAudit(app, () => this.advance());
    if (!(await app.act("set_mode", { mode }))) return;
    this.scene.points = null; // their colours would give away a blind reading
    this.advance();
  }
}
