// A piece of tissue that can be zoomed and panned. It fetches the pixels and the cells that come into view.

class Scene {
  place = null;
  x = 0;
  y = 0;
  scale = 1;
  width = 0;
  height = 0;
  window = null;
  backdrop = null;
  points = null;
  mix = [];
  hovered = -1;
  brightness = 1;
  lasso = null;
  onLasso = null;

  // `decorate(context)` draws over the image; `onPick(row)` is a click on a cell; `calls` asks for predicted types.
  /** @param {App} app */
  constructor(app, { decorate, onPick, onHover = null, calls = false }) {
    this.app = app;
    this.decorate = decorate;
    this.onPick = onPick;
    this.onHover = onHover;
    this.calls = calls;
    this.canvas = h("canvas", { role: "img", "aria-label": "The tissue" });
    this.scaleBar = h(".scale");
    this.element = h(".scene", {}, this.canvas, this.scaleBar);
    this.loadPixels = latestOnly(() => this.fetchPixels().catch((error) => app.complain(error)));
    this.loadPoints = latestOnly(() => this.fetchPoints().catch((error) => app.complain(error)));
    new ResizeObserver(() => this.measure() && this.moved()).observe(this.element);
    followPointer(this);
  }

  get info() {
    return this.app.info.places[this.place];
  }

  // Whether the size has changed.
  measure() {
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!width || !height || (width === this.width && height === this.height)) return false;
    Object.assign(this, { width, height });
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    return true;
  }

  toScreen(x, y) {
    return [(x - this.x) * this.scale + this.width / 2, (y - this.y) * this.scale + this.height / 2];
  }

  toTissue(x, y) {
    return [(x - this.width / 2) / this.scale + this.x, (y - this.height / 2) / this.scale + this.y];
  }

  // The scale at which the whole place is in view, and its middle.
  whole() {
    const [left, top, right, bottom] = this.info.box ?? [0, 0, 1, 1];
    const margin = 3 * this.app.info.diameter;
    const scale = Math.min(this.width / (right - left + margin), this.height / (bottom - top + margin));
    return { x: (left + right) / 2, y: (top + bottom) / 2, scale };
  }

  look({ place = this.place, x, y, scale = this.scale }, window = null) {
    if (place !== this.place) Object.assign(this, { window: null, backdrop: null, points: null });
    Object.assign(this, { place, x, y, scale, hovered: -1, window: window ?? this.window });
    this.draw();
    this.loadPixels();
    this.loadPoints();
  }

  zoom(factor, screenX = this.width / 2, screenY = this.height / 2) {
    if (this.place === null) return;
    const [x, y] = this.toTissue(screenX, screenY);
    const closest = 400 / this.app.info.diameter;
    this.scale = clamp(this.scale * factor, Math.min(this.whole().scale / 1.5, closest / 20), closest);
    [this.x, this.y] = [x - (screenX - this.width / 2) / this.scale, y - (screenY - this.height / 2) / this.scale];
    this.moved();
  }

  moved() {
    this.redraw();
    clearTimeout(this.settling);
    this.settling = setTimeout(() => Promise.all([this.loadPixels(), this.loadPoints()]), 40);
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  // What a view needs of the image, with `margin` as a share of its size; null if nothing.
  wanted({ place, x, y, scale }, margin) {
    const size = this.app.info.places[place].image;
    if (!size || x === null) return null;
    const step = 2 ** Math.max(0, Math.round(-Math.log2(scale)));
    const [[left, right], [top, bottom]] = [[x, this.width, size[0]], [y, this.height, size[1]]].map(([at, screen, end]) => {
      const reach = ((0.5 + margin) * screen) / scale;
      return [Math.floor(clamp(at - reach, 0, end) / step), Math.ceil(clamp(at + reach, 0, end) / step)];
    });
    return right > left && bottom > top ? { step, box: [left, top, right - left, bottom - top] } : null;
  }

  windowFor(view, channels) {
    const wanted = this.wanted(view, 0.08);
    return wanted ? this.app.images.window(view.place, wanted.box, wanted.step, channels) : Promise.resolve(null);
  }

  async fetchPixels() {
    if (this.place === null || !this.width) return;
    const [wanted, has] = [this.wanted(this, 0), this.window];
    const isEnough = (box) => {
      const [left, top, width, height] = box;
      return has.left <= left && has.top <= top && has.left + has.width >= left + width && has.top + has.height >= top + height;
    };
    const sameKind = has?.step === wanted?.step && has?.smooth === this.app.images.smooth;
    if (!wanted || (sameKind && isEnough(wanted.box) && channelsOf(this.mix).every((c) => has.channels.includes(c)))) return;
    const slow = setTimeout(() => this.element.classList.add("ff-loading"), 300);
    const window = await this.windowFor(this, [...new Set([...this.app.images.composite, ...channelsOf(this.mix)])]).finally(() => {
      clearTimeout(slow);
      this.element.classList.remove("ff-loading");
    });
    if (window.place !== this.place || this.window !== has) return;
    if (window.step >= (this.backdrop?.step ?? 2)) this.backdrop = window;
    this.window = window;
    this.redraw();
  }

  async fetchPoints() {
    if (this.place === null || !this.width) return;
    const [place, margin] = [this.place, 0.2];
    const box = [...this.toTissue(-margin * this.width, -margin * this.height), ...this.toTissue((1 + margin) * this.width, (1 + margin) * this.height)];
    const points = await fetchPoints(this.app, { place, box, calls: this.calls, most: 80000 });
    if (place !== this.place) return;
    this.points = points;
    this.redraw();
  }

  rowAt(screenX, screenY) {
    if (this.place === null) return -1;
    const [x, y] = this.toTissue(screenX, screenY);
    if (this.window?.rows) return this.window.rowAt(x, y);
    let [best, least] = [-1, Math.max(0.6 * this.app.info.diameter, 5 / this.scale)];
    this.points?.rows.forEach((row, i) => {
      const distance = Math.hypot(this.points.x[i] - x, this.points.y[i] - y);
      if (distance < least) [best, least] = [row, distance];
    });
    return best;
  }

  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    const context = this.canvas.getContext("2d", { alpha: false });
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.fillStyle = "#000";
    context.fillRect(0, 0, this.width, this.height);
    if (this.place === null) return;
    // Until a single marker's pixels arrive, the composite stays.
    const isReady = this.mix.some(([channel]) => this.window?.channels.includes(channel));
    const mix = isReady || !this.mix.length ? this.mix : this.app.images.mix();
    for (const window of [this.backdrop, this.window]) {
      if (window && this.brightness) this.drawPicture(context, window, window.picture(mix));
    }
    if (this.brightness < 1) {
      context.fillStyle = `rgb(0 0 0 / ${1 - this.brightness})`;
      context.fillRect(0, 0, this.width, this.height);
    }
    this.decorate(context);
    if (this.lasso) {
      context.beginPath();
      for (const corner of this.lasso) context.lineTo(...this.toScreen(...corner));
      context.closePath();
      Object.assign(context, { fillStyle: "#ffffff30", strokeStyle: "#fff", lineWidth: 1.5 });
      context.fill("evenodd");
      context.stroke();
    }
    this.drawScaleBar();
  }

  drawPicture(context, window, picture) {
    const size = window.step * this.scale;
    context.drawImage(picture, ...this.toScreen(window.left * window.step, window.top * window.step), window.width * size, window.height * size);
  }

  // Outline the cell `row`, or all. False if the mask has no such cell.
  drawOutline(context, row, color, lineWidth) {
    const path = this.window?.outline(row);
    if (!path) return false;
    const size = this.window.step * this.scale;
    context.save();
    context.translate(...this.toScreen(this.window.left * this.window.step, this.window.top * this.window.step));
    context.scale(size, size);
    Object.assign(context, { strokeStyle: color, lineWidth: lineWidth / size, lineCap: row === null ? "butt" : "round" });
    context.stroke(new Path2D(path));
    context.restore();
    return true;
  }

  // A dot on every cell to which `colorOf(index)` gives a colour.
  drawDots(context, radius, colorOf, rimmed = false) {
    const { points } = this;
    Object.assign(context, { strokeStyle: "#000", lineWidth: 1.5 });
    for (let i = 0, last = null; i < (points?.rows.length ?? 0); i++) {
      const color = colorOf(i);
      if (!color) continue;
      if (color !== last) context.fillStyle = last = color;
      const [x, y] = this.toScreen(points.x[i] + 0.5, points.y[i] + 0.5);
      if (radius < 1.5 || points.rows.length > 20000) {
        context.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
        continue;
      }
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      context.fill();
      if (rimmed && radius > 2.5) context.stroke();
    }
  }

  drawScaleBar() {
    const { microns, image } = this.info;
    const perPixel = (microns ?? 1) / this.scale;
    const power = 10 ** Math.floor(Math.log10(100 * perPixel));
    const length = [5, 2, 1].find((n) => n * power <= 100 * perPixel) * power;
    setText(this.scaleBar, `${count(length)} ${microns ? "µm" : image ? "px" : ""}`);
    this.scaleBar.style.width = `${length / perPixel}px`;
  }
}

const [NO_TYPE, UNKNOWN_TYPE, EXCLUDED] = [-1, -2, -3];

async function fetchPoints(app, args) {
  const { total, types, buffers } = await app.link.request("points", args);
  const kinds = [Int32Array, Float32Array, Float32Array, Int16Array, Uint8Array];
  const [rows, x, y, codes, labelled] = kinds.map((Kind, i) => new Kind(buffers[i]));
  return { total, types, rows, x, y, codes, labelled, colors: types.map((name) => app.colorOf(name)) };
}
