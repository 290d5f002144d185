// A whole sample with its predicted types, for signing off and for excluding a fold or a core.

const LAYERS = [["both", "Types over markers"], ["types", "Types only"], ["markers", "Markers only"]];
const [NO_TYPE_COLOR, EXCLUDED_COLOR] = ["#667180", "#4a3434"];

const MOST_PAINTED = 500_000; // pixels; while zooming in, the window is still the large one from before

class Overview {
  only = null;
  excluding = null;
  overlay = null;
  counted = null;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.scene = new Scene(app, {
      calls: true,
      decorate: (context) => this.decorate(context),
      onPick: (row) => app.openCell(row),
      onHover: (row, position) => this.showTip(row, position),
    });
    this.legend = new Legend(app);
    this.tip = h(".tip", { hidden: true });
    this.status = h("span.hint");
    this.scene.element.append(this.legend.element, this.tip);
    this.sample = h("select.input", { "aria-label": "Sample", onchange: () => this.go(Number(this.sample.value)) });
    this.layers = setOptions(h("select.input", { "aria-label": "Layers", onchange: () => this.repaint() }), LAYERS, "both");
    this.signOff = h("button.button.primary", { onclick: () => this.sign() });
    const bar = h(".bar", {}, this.sample, app.info.channels.length > 0 && this.layers, this.status, this.signOff);
    this.element = h("main.view.overview", {}, bar, this.scene.element);
    const step = (by) => () => this.go((this.scene.place + by + app.info.places.length) % app.info.places.length);
    this.keys = {
      ArrowRight: step(1),
      ArrowLeft: step(-1),
      Home: step(0),
      Escape: () => (this.excluding === null ? this.choose(this.only) : this.arm(null)),
      ".": () => {
        this.layers.selectedIndex = (this.layers.selectedIndex + 1) % LAYERS.length;
        this.repaint();
      },
    };
    this.lassos = new Map([true, false].map((excluded) => [excluded, button("Region", () => this.arm(this.excluding === excluded ? null : excluded))]));
    const group = (excluded, verb) => {
      this.lassos.get(excluded).setAttribute("aria-label", `${verb} a region`);
      const whole = button("Sample", () => this.exclude(null, excluded), { "aria-label": `${verb} the sample` });
      return h(".field.edits", {}, h(".heading", {}, verb), h(".pair", {}, this.lassos.get(excluded), whole));
    };
    this.stains = new StainPanel(app);
    this.tools = h(".stack", {}, h("p.hint", {}, "Click a type to see it alone, or a cell to label it."), this.stains.element, group(true, "Exclude"), group(false, "Include"), tool("Undo", "Ctrl Z", () => app.undo()));
  }

  enter() {
    this.scene.measure();
    const place = this.app.views.label.shown?.place ?? 0;
    if (this.scene.place === null || place !== this.cameFrom) this.go(place);
    this.cameFrom = place;
    this.update();
    this.repaint();
  }

  go(place) {
    Object.assign(this.scene, { place, window: null, backdrop: null, points: null });
    this.scene.look(this.scene.whole());
    this.update();
  }

  update() {
    const { state, info } = this.app;
    const isSigned = ({ name }) => state.signed_off.includes(name);
    setOptions(this.sample, info.places.map((place, i) => [i, `${isSigned(place) ? "✓ " : ""}${place.name}`]), this.scene.place);
    this.signOff.textContent = isSigned(this.scene.info) ? "✓ Signed off" : "Sign off";
    if (!this.app.answers.some(({ name }) => name === this.only)) this.only = null;
    this.onlyTypes = this.app.subtypes(this.only);
    this.scene.loadPoints();
    this.stains.follow(this.scene.place);
  }

  undone() {}

  repaint() {
    this.scene.brightness = { both: 0.6, types: 0, markers: 1 }[this.layers.value];
    this.legend.element.hidden = !this.scene.brightness;
    this.legend.render((this.scene.mix = this.app.images.mix()));
    this.scene.look(this.scene);
  }

  choose(type) {
    this.only = this.only === type ? null : type;
    this.onlyTypes = this.app.subtypes(type);
    this.scene.redraw();
    this.app.types.render();
  }

  typeMarks() {
    const { points, info } = this.scene;
    if (!info?.box) return {};
    const totals = new Map();
    const [left, top, right, bottom] = [...this.scene.toTissue(0, 0), ...this.scene.toTissue(this.scene.width, this.scene.height)];
    const uncounted = [EXCLUDED, points?.types.indexOf(this.app.state.not_a_cell?.name)].filter((code) => code !== NO_TYPE);
    if (this.app.question) uncounted.push(NO_TYPE); // those that the state is not asked of
    const codes = points?.codes.filter((code, i) => !uncounted.includes(code) && points.x[i] >= left && points.x[i] <= right && points.y[i] >= top && points.y[i] <= bottom);
    for (const code of codes ?? []) totals.set(code, (totals.get(code) ?? 0) + 1);
    const shares = new Map(points?.types.map((name, code) => [name, (totals.get(code) ?? 0) / Math.max(1, codes.length)]));
    shares.delete(this.app.state.not_a_cell?.name);
    return { shares, asShares: true, marked: this.only, heading: "in view" };
  }

  colorAt(i) {
    const { codes, colors, types } = this.scene.points;
    if (codes[i] === EXCLUDED) return EXCLUDED_COLOR;
    if (this.layers.value === "markers") return null;
    const name = codes[i] === UNKNOWN_TYPE ? this.app.state.unknown.name : types[codes[i]];
    return this.only !== null && !this.onlyTypes.includes(name) ? null : (colors[codes[i]] ?? NO_TYPE_COLOR);
  }

  decorate(context) {
    const { scene, app } = this;
    const { points, window } = scene;
    if (points !== this.counted) {
      this.counted = points;
      this.describe();
      app.types.render();
    }
    if (!points) return;
    const size = app.info.diameter * scene.scale;
    const isThinned = points.total > points.rows.length;
    // Over the markers, small cells get a dot and large ones a rim, so that the stain shows too.
    if (window?.rows && size > (this.layers.value === "types" ? 5 : 28) && !isThinned) {
      context.imageSmoothingEnabled = false;
      scene.drawPicture(context, window, this.painted(window, points));
      context.imageSmoothingEnabled = true;
      if (scene.hovered >= 0 && size > 20) scene.drawOutline(context, scene.hovered, "#fff", 1.5);
    } else scene.drawDots(context, Math.max(0.9, (scene.info.image && scene.brightness ? 0.25 : 0.4) * size), (i) => this.colorAt(i), true);
  }

  // The mask in the colours of the types.
  painted(window, points) {
    const opacity = this.layers.value === "types" ? 255 : 30;
    // Finer than a coarse image, or the rims would cover the cells.
    const fine = Math.max(1, Math.floor(Math.min((this.scene.scale * window.step) / 2, Math.sqrt(MOST_PAINTED / window.rows.length))));
    const key = [window, points, opacity, this.only, this.layers.value, fine];
    if (this.overlay?.key.every((part, i) => part === key[i])) return this.overlay.canvas;
    const colors = new Map();
    for (const [i, row] of points.rows.entries()) {
      if (this.colorAt(i)) colors.set(row, [...rgb(this.colorAt(i)), points.codes[i] === EXCLUDED ? 215 : opacity]);
    }
    const [width, height] = [fine * window.width, fine * window.height];
    const rows = fine === 1 ? window.rows : new Int32Array(width * height).map((_, i) => window.rows[Math.floor(i / width / fine) * window.width + Math.floor((i % width) / fine)]);
    const image = new ImageData(width, height);
    for (let i = 0; i < rows.length; i++) {
      const color = rows[i] >= 0 && colors.get(rows[i]);
      if (!color) continue;
      image.data.set(color, 4 * i);
      const isRim = rows[i + 1] !== rows[i] || rows[i + width] !== rows[i];
      if (opacity > 30) image.data[4 * i + 3] *= isRim ? 0.45 : 1;
      else if (isRim || rows[i - 1] !== rows[i] || rows[i - width] !== rows[i]) image.data[4 * i + 3] = 220;
    }
    const canvas = h("canvas", { width, height });
    canvas.getContext("2d").putImageData(image, 0, 0);
    this.overlay = { key, canvas };
    return canvas;
  }

  describe() {
    const { points, info } = this.scene;
    const { excluded, model } = this.app.state;
    const parts = [
      info.box ? plural(info.cells, "cell") : "These cells have no positions",
      points?.total > points?.rows.length && `${count(points.rows.length)} drawn; zoom in for all`,
      excluded > 0 && `${count(excluded)} excluded in all`,
      { model: null, markers: "a provisional map, from your markers", prior: "types from your prior" }[model.source] ?? (!model.source && "no model yet"),
    ];
    this.status.textContent = this.excluding === null ? parts.filter(Boolean).join(" · ") : `Drag around the region to ${this.excluding ? "exclude" : "include"}`;
  }

  showTip(row, position) {
    const { points } = this.scene;
    const i = row >= 0 && points ? points.rows.indexOf(row) : -1;
    this.tip.hidden = i < 0;
    if (i < 0) return;
    const code = points.codes[i];
    const name = points.types[code] ?? { [EXCLUDED]: "Excluded", [UNKNOWN_TYPE]: this.app.state.unknown.name, [NO_TYPE]: "No prediction" }[code];
    fill(this.tip, name, code >= 0 && h("span.hint", {}, points.labelled[i] ? "labelled" : "predicted"));
    setCss(this.tip, { left: `${position[0] + 14}px`, top: `${position[1] + 14}px` });
  }

  // The next drag excludes (true) or includes (false) a region; null pans again.
  arm(excluded) {
    this.excluding = excluded;
    this.scene.onLasso = excluded === null ? null : (polygon) => this.exclude(polygon, excluded);
    for (const [kind, lasso] of this.lassos) lasso.setAttribute("aria-pressed", kind === excluded);
    this.describe();
  }

  async exclude(polygon, excluded) {
    if (polygon) this.arm(null);
    const done = await this.app.act("exclude", { place: this.scene.place, polygon, excluded });
    if (done) this.app.toast(`${excluded ? "Excluded" : "Included"} ${plural(done.result, "cell")}`);
  }

  sign() {
    this.app.act("sign_off", { place: this.scene.place, signed_off: !this.app.state.signed_off.includes(this.scene.info.name) });
  }
}
