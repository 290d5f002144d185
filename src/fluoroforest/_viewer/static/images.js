// Fetching windows of pixels, and turning them into pictures with the person's colours and contrast limits.

const CACHED_BYTES = 128e6;
const APART_COLORS = 3;
const [DECIDING, OWN_SET] = ["", "My channels"];
const SVG = "http://www.w3.org/2000/svg";

class Images {
  cache = new Map();
  bytes = 0;
  version = 0;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.channels = app.info.channels;
    this.options = app.info.options;
    this.places = new MarkerPlaces(app);
    this.channelOf = app.info.markers.map((name) => this.channels.findIndex((channel) => channel.name === name));
  }

  get smooth() {
    return this.options.smooth ?? true;
  }

  get composite() {
    return this.channels.flatMap((channel, i) => (channel.on ? [i] : []));
  }

  get pinned() {
    return this.channels.flatMap((channel, i) => (channel.pinned ? [i] : []));
  }

  ofMarkers(markers) {
    return markers.map((marker) => this.channelOf[marker]).filter((channel) => channel >= 0);
  }

  // The channels of each lineage, by its name, as the person last left them.
  get sets() {
    const saved = (name) => this.options[`set ${name}`]?.map((own) => this.channels.findIndex((channel) => channel.name === own)).filter((i) => i >= 0);
    return new Map([...this.places.layout.sets, [OWN_SET, this.places.layout.general]].map(([name, markers]) => [name, saved(name) ?? this.ofMarkers(markers)]));
  }

  get chosenSet() {
    return this.options.set && this.sets.has(this.options.set) ? this.options.set : DECIDING;
  }

  // What to draw, as [channel, colour] pairs: one channel `alone` in grey, or else those that are always on, with the
  // chosen set or the markers that decide the `cell`.
  mix(cell = null, alone = null) {
    if (alone !== null) return [[alone, "#ffffff"]];
    const always = this.composite.map((i) => [i, this.channels[i].color]);
    if (this.app.question) return always;
    const set = this.chosenSet;
    const guests = (set ? this.sets.get(set) : this.ofMarkers(cell?.deciding.length ? cell.deciding : this.places.layout.general)).filter((i) => !this.channels[i].on);
    const free = this.app.info.colors.filter((color) => always.every(([, taken]) => taken !== color));
    if (set) return [...always, ...guests.map((channel, i) => [channel, free[i] ?? "#ffffff"])];
    // A colour follows from the marker's place. So it seldom changes, and does not tell which type is the likelier.
    const placed = [...new Set([...this.ofMarkers(this.places.markers), ...this.channels.keys()])];
    const colored = placed.filter((channel) => guests.includes(channel)).map((channel) => [channel, this.app.info.colors[placed.indexOf(channel) % APART_COLORS]]);
    const take = (color) => free.splice(Math.max(free.indexOf(color), 0), 1)[0] ?? "#ffffff";
    const owners = colored.map(([, color]) => free.includes(color) && take(color));
    return [...always, ...colored.map(([channel], i) => [channel, owners[i] || take(null)])];
  }

  // `box` is [left, top, width, height] in units of `step` pixels.
  window(place, box, step, channels, mask = true) {
    const args = { place, box, step, channels, mask, smooth: this.smooth };
    const key = JSON.stringify(args);
    const entry = this.cache.get(key) ?? this.fetch(key, args);
    this.cache.delete(key);
    this.cache.set(key, entry);
    for (const oldest of this.cache.keys()) {
      if (this.bytes <= CACHED_BYTES || oldest === key) break;
      this.forget(oldest);
    }
    return entry.promise;
  }

  fetch(key, args) {
    const promise = this.app.link.request("window", args).then((reply) => new PixelWindow(this, args, reply));
    promise.catch(() => this.forget(key));
    const bytes = args.box[2] * args.box[3] * (args.channels.length + 8);
    this.bytes += bytes;
    return { promise, bytes };
  }

  forget(key) {
    this.bytes -= this.cache.get(key)?.bytes ?? 0;
    this.cache.delete(key);
  }

  // A square of a few cells' width about one cell; null if it has no image.
  patch(cell, channels) {
    if (!this.app.info.places[cell.place].image || cell.x === null) return Promise.resolve(null);
    const side = 2.6 * this.app.info.diameter;
    const step = side > 192 ? 2 : 1;
    const corner = [cell.x, cell.y].map((at) => Math.round((at + 0.5 - side / 2) / step));
    return this.window(cell.place, [...corner, Math.round(side / step), Math.round(side / step)], step, channels);
  }
}

class PixelWindow {
  place; step; channels; smooth; left; top; width; height;
  painted = null;
  outlines = new Map();

  constructor(images, args, { ranges, buffers }) {
    this.images = images;
    this.ranges = ranges;
    Object.assign(this, args);
    [this.left, this.top, this.width, this.height] = args.box;
    this.bytes = new Uint8Array(buffers[0]);
    this.rows = buffers[1] ? new Int32Array(buffers[1]) : null;
  }

  // The row of the cell at a position in the image; negative if there is none.
  rowAt(x, y) {
    const [column, line] = [Math.floor(x / this.step) - this.left, Math.floor(y / this.step) - this.top];
    const inside = column >= 0 && line >= 0 && column < this.width && line < this.height;
    return this.rows && inside ? this.rows[line * this.width + column] : -1;
  }

  // As `paint`, but kept for the next frame.
  picture(mix) {
    const key = `${this.images.version} ${mix}`;
    if (this.painted?.key !== key) this.painted = { key, canvas: this.paint(mix) };
    return this.painted.canvas;
  }

  paint(mix, canvas = h("canvas")) {
    const size = this.width * this.height;
    const image = new ImageData(this.width, this.height);
    const out = image.data;
    for (let i = 3; i < out.length; i += 4) out[i] = 255;
    // The nuclear stain shows only where markers leave room: added to it, red FOXP3 would pass for magenta CD8.
    const isBehind = ([channel]) => this.images.channels[channel].counterstain;
    for (const [channel, color] of mix.toSorted((a, b) => isBehind(a) - isBehind(b))) {
      const at = this.channels.indexOf(channel);
      if (!this.ranges[at]) continue;
      const { low, high, counterstain } = this.images.channels[channel];
      const [least, most] = this.ranges[at];
      const [red, green, blue] = rgb(color);
      const shades = new Float32Array(256);
      for (let b = 0; b < 256; b++) shades[b] = clamp((least + (most - least) * (b / 255) ** 2 - low) / (high - low), 0, 1);
      const plane = this.bytes.subarray(at * size, (at + 1) * size);
      for (let i = 0; i < size; i++) {
        let shade = shades[plane[i]];
        if (shade === 0) continue;
        if (counterstain) shade *= (1 - Math.max(out[4 * i], out[4 * i + 1], out[4 * i + 2]) / 255) ** 2;
        out[4 * i] += shade * red;
        out[4 * i + 1] += shade * green;
        out[4 * i + 2] += shade * blue;
      }
    }
    if (canvas.width !== this.width || canvas.height !== this.height) Object.assign(canvas, { width: this.width, height: this.height });
    canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
    return canvas;
  }

  // An SVG path, in the window's pixels, around the cell `row` or around every cell. Empty without a mask.
  outline(row = null) {
    if (!this.outlines.has(row)) this.outlines.set(row, this.rows ? traceOutline(this.rows, this.width, row) : "");
    return this.outlines.get(row);
  }
}

const channelsOf = (mix) => mix.map(([channel]) => channel);

// Marching squares: joining the middles of pixel edges takes the staircase out of a small cell.
function traceOutline(rows, width, row) {
  const ids = row === null ? rows : rows.map((own) => own === row);
  const parts = [];
  for (let i = 0; i < ids.length - width - 1; i++) {
    const a = ids[i], b = ids[i + 1], c = ids[i + width], d = ids[i + width + 1];
    if ((a === b && a === c && a === d) || i % width === width - 1) continue;
    const [x, y] = [(i % width) + 1, Math.floor(i / width) + 1];
    const ends = [a !== b && `${x} ${y - 0.5}`, b !== d && `${x + 0.5} ${y}`, c !== d && `${x} ${y + 0.5}`, a !== c && `${x - 0.5} ${y}`].filter(Boolean);
    parts.push(ends.length === 2 ? `M${ends[0]}L${ends[1]}` : ends.map((end) => `M${end}L${x} ${y}`).join(""));
  }
  return parts.join("");
}

// A small picture of one cell with its outline, or a ring where there is no mask.
class Thumbnail {
  constructor() {
    this.svg = document.createElementNS(SVG, "svg");
    this.path = document.createElementNS(SVG, "path");
    this.svg.append(this.path);
    this.canvas = h("canvas");
    this.element = h(".thumb", {}, this.canvas, this.svg);
  }

  show(patch, row, mix) {
    const [middle, radius] = [patch.width / 2, patch.width / 4.5];
    const ring = `M${middle - radius} ${middle}a${radius} ${radius} 0 1 0 0 -0.01`;
    this.svg.setAttribute("viewBox", `0 0 ${patch.width} ${patch.height}`);
    this.path.setAttribute("d", patch.outline(row) || ring);
    patch.paint(mix, this.canvas);
    return this.element;
  }
}
