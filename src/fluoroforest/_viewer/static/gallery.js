// Many cells of one predicted type, or of a confused pair, to confirm or fix at once.

const GALLERY_ORDERS = [["random", "At random"], ["unsure", "Least sure first"], ["sure", "Surest first"], ["labelled", "Already labelled"]];
const TILE_SIZE = 128;
const COMPARED_MARKERS = 6;
const GLANCE_MS = 800;

const isWithdrawn = (cell) => cell.audit || cell.excluded;

class GalleryView {
  cells = [];
  selected = new Set();
  page = null;
  finished = []; // pages that were labelled whole, which undoing brings back
  names = null;
  start = 0;
  alone = null;
  ready = false;
  saving = false;
  shownAt = null;
  watch = new Stopwatch();
  refresh = latestOnly(() => this.refreshNow());

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    const restart = () => {
      this.names = JSON.parse(this.subject.value || "null");
      this.start = 0;
      this.load();
    };
    this.subject = h("select.input", { "aria-label": "Type or pair", onchange: restart });
    this.order = setOptions(h("select.input", { "aria-label": "Order", onchange: restart }), GALLERY_ORDERS, "random");
    this.channel = h("select.input", { "aria-label": "Marker", onchange: () => this.showAlone(this.channel.value === "" ? null : Number(this.channel.value)) });
    this.grid = h(".grid");
    this.status = h("span.hint");
    this.legend = new Legend(app);
    this.keys = {
      Enter: () => this.confirm(),
      ArrowRight: () => this.turn(1),
      ArrowLeft: () => this.turn(-1),
      ArrowDown: () => this.stepChannel(1),
      ArrowUp: () => this.stepChannel(-1),
      "<": () => app.channels.stepSet(-1),
      ">": () => app.channels.stepSet(1),
      Escape: () => this.select([]),
    };
    this.confirmButton = h("button.button.primary", { onclick: this.keys.Enter });
    const bar = h(".bar", {}, this.subject, this.order, app.info.channels.length > 0 && this.channel, this.status, this.confirmButton);
    this.element = h("main.view.gallery", {}, bar, this.grid, this.legend.element);
    this.tools = h(
      ".stack",
      {},
      h("p.hint", {}, "Click the cells that are wrong and press their type's key, then confirm the rest. Double-click opens a cell."),
      h(".pair", {}, tool("Back", "←", this.keys.ArrowLeft), tool("Next", "→", this.keys.ArrowRight)),
      tool("Select all", null, () => this.select(this.cells)),
      tool("Undo", "Ctrl Z", () => app.undo()),
    );
  }

  // Coming back, the page and its selection are as they were left.
  enter() {
    const [columns, rows] = this.fit();
    const fits = this.cells.length && this.page.columns <= columns && this.page.rows <= rows;
    if (fits && this.cells.some(({ label }) => !label || this.page.order === "labelled")) this.follow();
    else this.load();
  }

  follow() {
    if (this.names.every((name) => this.known.includes(name))) this.refresh();
    else this.load();
  }

  update(before) {
    const { revision, model } = this.app.state;
    if (before.revision !== revision && this.cells.length) this.follow();
    else if (!this.cells.length && before.model.version !== model.version) this.load();
  }

  undone(rows) {
    const earlier = this.finished.findLast((page) => page.cells.some(({ row }) => row === rows[0]));
    if (!earlier || this.cells.some(({ row }) => row === rows[0])) return;
    this.show(earlier);
    this.refresh();
  }

  get known() {
    const { types, not_a_cell: notCell } = this.app.state;
    return [...types, ...(notCell?.count ? [notCell] : [])].filter(({ name, count }) => count || this.app.subtypes(name).length === 1).map(({ name }) => name);
  }

  typeMarks() {
    return {};
  }

  get open() {
    return this.cells.filter((cell) => !cell.label && cell.likely.length && !isWithdrawn(cell));
  }

  // Only as many as fit, so that nothing is confirmed unseen.
  fit() {
    const { grid } = this;
    const [columns, rows] = [grid.clientWidth / (TILE_SIZE + 8), grid.clientHeight / (TILE_SIZE + 32)].map((n) => clamp(Math.floor(n), 1, 12));
    return [columns, rows];
  }

  async load() {
    const { app, known } = this;
    if (!this.names?.length || !this.names.every((name) => known.includes(name))) this.names = known.slice(0, 1);
    const [[columns, rows], { names, start }, order] = [this.fit(), this, this.order.value];
    this.ready = false;
    const request = (this.loading = app.link.request("gallery", { types: names, order, start, n: columns * rows }));
    const found = await request.catch((error) => app.complain(error));
    if (request !== this.loading) return;
    this.loading = null;
    if (!found) return;
    if (!found.cells.length && start) return this.turn(-Infinity);
    this.show({ ...found, names, start, order, columns, rows });
    await this.repaint();
  }

  show(page) {
    Object.assign(this, { page, cells: page.cells, names: page.names, start: page.start, selected: new Set(), ready: false, shownAt: null, loading: null });
    this.order.value = page.order;
    setCss(this.grid, { "--columns": page.columns, "--rows": page.rows });
    const subjects = new Map([...this.known.map((name) => [name]), ...page.pairs, page.names].map((names) => [JSON.stringify(names), names.map((name) => this.app.shortName(name)).join("  or  ")]));
    setOptions(this.subject, [...subjects], JSON.stringify(page.names));
  }

  // The same cells with what has since been decided of them, here or elsewhere. No suggestion changes under the eye.
  async refreshNow() {
    const { app, cells } = this;
    if (this.loading || !cells.length) return;
    const fresh = await app.link.request("cells", { rows: cells.map(({ row }) => row) }).catch((error) => app.complain(error));
    if (!fresh || cells !== this.cells || this.loading) return;
    for (const [i, cell] of cells.entries()) {
      const { label, audit, excluded, likely } = fresh[i];
      Object.assign(cell, { label, audit, excluded, likely: this.known.includes(cell.likely[0]?.[0]) && !audit ? cell.likely : likely });
      if (isWithdrawn(cell)) this.selected.delete(cell);
    }
    await this.repaint();
  }

  async repaint() {
    const { app, cells, alone } = this;
    const { images } = app;
    if (!this.page) return;
    setOptions(this.channel, [["", "Composite"], ...app.views.label.strip.usual.map((i) => [i, images.channels[i].name])], alone ?? "");
    const mix = images.mix(this.page.markers, alone);
    this.legend.render(mix);
    const painting = (this.painting = Promise.all(cells.map((cell) => images.patch(cell, channelsOf(mix)).catch((error) => app.complain(error)))));
    const patches = await painting;
    if (painting !== this.painting || cells !== this.cells || this.loading) return;
    const queue = READER_QUEUES[app.state.mode];
    const none = queue && this.order.value !== "labelled" ? `The queue “${queue.name}” hides the model. Choose another in the Label view.` : app.state.model.source || this.order.value === "labelled" ? "There are no such cells." : "The gallery fills once there is a model. Label ten cells or so, of two types or more.";
    this.tiles = cells.map((cell, i) => this.tile(cell, patches[i], mix));
    fill(this.grid, cells.length ? this.tiles : h("p.empty", {}, none));
    this.ready = true;
    if (this.shownAt === null) this.watch.restart();
    this.shownAt ??= performance.now();
    this.select([...this.selected]);
  }

  // For tiles without an image: the same markers on each, in their usual order.
  get compared() {
    const usual = [...new Set([...this.app.images.places.markers, ...this.app.info.markers.keys()])];
    const chosen = [...new Set([...this.page.markers.lead, ...usual])].slice(0, COMPARED_MARKERS);
    return usual.filter((marker) => chosen.includes(marker));
  }

  tile(cell, patch, mix) {
    const { app } = this;
    if (isWithdrawn(cell)) return h(".card.withdrawn", { "data-name": cell.name }, cell.excluded ? "Excluded" : "Drawn for the audit");
    const [suggested, share] = cell.likely[0] ?? [];
    const name = cell.label ?? suggested ?? "";
    const bright = (i) => h(".mini", { css: { "--level": `${cell.levels[i]}%` } }, app.info.markers[i]);
    const props = {
      "data-name": cell.name,
      title: cell.name,
      css: { "--color": app.colorOf(name) },
      onclick: () => this.select(this.selected.has(cell) ? [...this.selected].filter((other) => other !== cell) : [...this.selected, cell]),
      ondblclick: () => app.openCell(cell.row),
    };
    const caption = h("span.caption", {}, swatch(app.colorOf(name)), h("span.name", { title: name }, app.shortName(name)), h("span.tally", {}, cell.label ? "✓" : cell.source === "model" && percent(share)));
    const tile = h("button.card", props, patch ? new Thumbnail().show(patch, cell.row, mix) : h(".minis", {}, this.compared.map(bright)), caption);
    tile.classList.toggle("ff-done", Boolean(cell.label));
    return tile;
  }

  select(cells) {
    if (!this.ready) return;
    this.selected = new Set(cells.filter((cell) => !isWithdrawn(cell)));
    for (const [i, cell] of this.cells.entries()) this.tiles[i].setAttribute("aria-pressed", this.selected.has(cell));
    const { total, in_all: inAll } = this.page;
    const drawn = inAll > total ? `, drawn from about ${count(Number(inAll.toPrecision(2)))}` : "";
    const range = total ? `${count(this.start + 1)}–${count(this.start + this.cells.length)} of ${count(total)}${drawn}` : "";
    this.status.textContent = this.selected.size ? `${count(this.selected.size)} selected: press a type's key` : range;
    fill(this.confirmButton, `Confirm ${this.open.length}`, kbd("Enter")).disabled = !this.open.length || this.selected.size > 0;
  }

  showAlone(channel) {
    this.alone = channel;
    this.repaint();
  }

  stepChannel(by) {
    const order = this.app.views.label.strip.usual;
    this.showAlone(order[order.indexOf(this.alone) + by] ?? null);
  }

  turn(pages) {
    // Cells that were just labelled have left the list, and the rest have moved up.
    const gone = pages > 0 && this.order.value !== "labelled" ? this.cells.filter((cell) => cell.label).length : 0;
    this.start = Math.max(0, this.start + pages * (this.page ? this.page.columns * this.page.rows : 1) - gone);
    this.load();
  }

  choose(type) {
    if (this.selected.size) return this.save([...this.selected], () => type, "selection");
    this.app.toast("Click the cells to label first");
  }

  confirm() {
    // People select the wrong cells, as told, or else the right ones. Either guess would store wrong labels.
    if (this.selected.size) return this.app.toast("Press the selected cells' type first, or Esc");
    // A second Enter was meant for the page before.
    if (!this.ready || performance.now() - this.shownAt < GLANCE_MS) return;
    this.save(this.open, (cell) => cell.likely[0][0], "gallery");
  }

  async save(cells, typeOf, via) {
    const { app, page } = this;
    if (!cells.length || !this.ready || this.saving || !app.canSave) return;
    if (app.info.read_only) return app.toast(READ_ONLY_HINT);
    this.saving = true;
    const [types, suggested] = [cells.map(typeOf), cells.map((cell) => (cell.label ? null : (cell.likely[0]?.[0] ?? null)))];
    const args = { rows: cells.map(({ row }) => row), types, was: cells.map(({ label }) => label), suggested, via, seconds: this.watch.seconds };
    this.watch.restart();
    const saved = await app.act("label", args, plural(cells.length, "label"));
    this.saving = false;
    if (!saved) return this.refresh();
    for (const [i, cell] of cells.entries()) {
      cell.label = types[i];
      this.selected.delete(cell);
    }
    app.toast(`Labelled ${plural(cells.length, "cell")}`);
    if (page !== this.page) return;
    if (page.order === "labelled" || !this.cells.every((cell) => cell.label || isWithdrawn(cell))) return this.repaint();
    this.finished.push(page);
    this.load();
  }
}
