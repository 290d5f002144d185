// Many cells of one predicted type, or of a confused pair, to confirm or fix at once.

const GALLERY_ORDERS = [["random", "At random"], ["unsure", "Least sure first"], ["sure", "Surest first"], ["labelled", "Already labelled"]];
const TILE_SIZE = 128;

class GalleryView {
  cells = [];
  selected = new Set();
  keyMarkers = [];
  names = null;
  start = 0;
  total = 0;
  alone = null;
  ready = false;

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

  enter() {
    this.load();
  }

  update(before) {
    if (!this.cells.length && before.model.version !== this.app.state.model.version) this.load();
  }

  undone() {
    this.load();
  }

  typeMarks() {
    return {};
  }

  get open() {
    return (this.selected.size ? [...this.selected] : this.cells).filter((cell) => !cell.label && cell.likely.length);
  }

  async load() {
    const { app, grid } = this;
    const known = app.state.types.map(({ name }) => name);
    if (!this.names?.length || !this.names.every((name) => known.includes(name))) this.names = known.slice(0, 1);
    // Only as many as fit, so that nothing is confirmed unseen.
    const [columns, rows] = [grid.clientWidth / (TILE_SIZE + 8), grid.clientHeight / (TILE_SIZE + 32)].map((n) => clamp(Math.floor(n), 1, 12));
    setCss(grid, { "--columns": columns, "--rows": rows });
    this.pageSize = columns * rows;
    this.ready = false;
    const request = (this.request = app.link.request("gallery", { types: this.names, order: this.order.value, start: this.start, n: this.pageSize }));
    try {
      const { cells, total, pairs, key_markers: keyMarkers } = await request;
      if (request !== this.request) return;
      if (!cells.length && this.start) return this.turn(-Infinity);
      Object.assign(this, { cells, total, keyMarkers, selected: new Set() });
      const subjects = new Map([...known.map((name) => [name]), ...pairs, this.names].map((names) => [JSON.stringify(names), names.join("  or  ")]));
      setOptions(this.subject, [...subjects], JSON.stringify(this.names));
      await this.repaint();
    } catch (error) {
      app.complain(error);
    }
  }

  async repaint() {
    const { app, cells, alone } = this;
    const { images } = app;
    setOptions(this.channel, [["", "Composite"], ...app.views.label.strip.usual.map((i) => [i, images.channels[i].name])], alone ?? "");
    const mix = alone === null ? images.withGuests(this.keyMarkers) : images.mix(null, alone);
    this.legend.render(mix);
    const painting = (this.painting = Promise.all(cells.map((cell) => images.patch(cell, channelsOf(mix)).catch((error) => app.complain(error)))));
    const patches = await painting;
    if (painting !== this.painting || cells !== this.cells) return;
    const none = app.state.model.source || this.order.value === "labelled" ? "There are no such cells." : "The gallery fills once there is a model. Label ten cells or so, of two types or more.";
    this.tiles = cells.map((cell, i) => this.tile(cell, patches[i], mix));
    fill(this.grid, cells.length ? this.tiles : h("p.empty", {}, none));
    this.ready = true;
    this.select([...this.selected]);
  }

  tile(cell, patch, mix) {
    const { app } = this;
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
    const caption = h("span.caption", {}, swatch(app.colorOf(name)), h("span.name", {}, name), h("span.tally", {}, cell.label ? "✓" : cell.source === "model" && percent(share)));
    const tile = h("button.card", props, patch ? new Thumbnail().show(patch, cell.row, mix) : h(".minis", {}, cell.lead.slice(0, 6).map(bright)), caption);
    tile.classList.toggle("ff-done", Boolean(cell.label));
    return tile;
  }

  select(cells) {
    if (!this.ready) return;
    this.selected = new Set(cells);
    for (const [i, cell] of this.cells.entries()) this.tiles[i].setAttribute("aria-pressed", this.selected.has(cell));
    const range = this.total ? `${count(this.start + 1)}–${count(this.start + this.cells.length)} of ${count(this.total)}` : "";
    this.status.textContent = cells.length ? `${count(cells.length)} selected: press a type's key` : range;
    fill(this.confirmButton, `Confirm ${this.open.length}`, kbd("Enter")).disabled = !this.open.length;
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
    this.start = Math.max(0, this.start + pages * this.pageSize - gone);
    this.load();
  }

  choose(type) {
    if (this.selected.size) return this.save([...this.selected], () => type, "selection");
    this.app.toast("Click the cells to label first");
  }

  confirm() {
    this.save(this.open, (cell) => cell.likely[0][0], "gallery");
  }

  async save(cells, typeOf, via) {
    const { app } = this;
    if (!cells.length || !this.ready || !app.canSave) return;
    this.ready = false;
    const suggested = cells.map((cell) => (cell.label ? null : (cell.likely[0]?.[0] ?? null)));
    const saved = await app.act("label", { rows: cells.map(({ row }) => row), types: cells.map(typeOf), was: cells.map(({ label }) => label), suggested, via });
    this.ready = true;
    if (!saved) return app.failure?.disk || app.failure?.lost || this.load();
    for (const cell of cells) cell.label = typeOf(cell);
    this.selected.clear();
    app.toast(`Labelled ${plural(cells.length, "cell")}`);
    if (this.order.value !== "labelled" && this.cells.every((cell) => cell.label)) this.load();
    else this.repaint();
  }
}
