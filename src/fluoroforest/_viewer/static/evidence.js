// What is shown beside the cell: single markers, its profile, labelled examples and its place in the sample.

const PROFILED_MARKERS = 100;
const [SMALLEST_TILE, USUAL_TILE, TILE_GAP, LEVEL_HEIGHT] = [60, 84, 4, 3];
const TISSUE_COLOR = "#3d4858";

class Strip {
  cell = null;
  patch = null;
  order = [];
  alone = null;
  tiles = [];
  painted = 0;
  inView = 0;
  columns = 0;
  size = null;
  scrolled = 0;
  element = h(".strip");

  /** @param {App} app */
  constructor(app, onAlone) {
    this.app = app;
    this.onAlone = onAlone;
    const { channels } = app.images;
    this.channelOf = app.images.channelOf;
    const byName = new Intl.Collator("en", { numeric: true }).compare;
    const isMarker = (i) => this.channelOf.includes(i);
    this.usual = [...channels.keys()].sort((a, b) => Number(isMarker(b)) - Number(isMarker(a)) || byName(channels[a].name, channels[b].name));
    this.element.onscroll = () => {
      this.scrolled = this.element.scrollTop;
      this.paint();
    };
    new ResizeObserver(([{ contentRect }]) => {
      if (!contentRect.width) return;
      this.size = contentRect;
      if (this.cell) this.show(this.cell, this.patch, false);
    }).observe(this.element);
  }

  show(cell, patch, isNew = true) {
    const { images } = this.app;
    const has = (channel) => patch?.ranges[channel];
    const kept = [...images.channels.keys()].filter((i) => images.channels[i].counterstain).concat(images.pinned);
    const fixed = new Set([...images.ofMarkers(images.places.layout.fixed), ...kept]);
    this.fit(fixed.size + 2 * SPARE_PLACES);
    const placed = [...fixed, ...images.ofMarkers(images.places.learnt)].filter(has);
    const order = arrange({ placed, kept, needed: images.ofMarkers(cell.lead), rest: [...images.ofMarkers(images.places.layout.others), ...this.usual].filter(has), room: this.inView });
    Object.assign(this, { cell, patch, order });
    if (this.tiles.length !== this.order.length) {
      this.tiles = this.order.map((_, slot) => this.tile(slot));
      fill(this.element, this.tiles.map(({ element }) => element));
    }
    if (isNew) this.mark(null);
    if (isNew && this.scrolled) this.element.scrollTop = this.scrolled = 0;
    this.painted = 0;
    this.paint();
  }

  // Tiles are kept from cell to cell: making them anew took most of the time after a key press.
  tile(slot) {
    const [thumb, caption, level] = [new Thumbnail(), h("span.caption"), h("i.level")];
    const props = {
      onclick: () => {
        const channel = this.order[slot];
        this.step(null);
        this.app.channels.flip(channel);
      },
      // Not on entering: a pointer left resting here would hide the composite of every later cell.
      onpointermove: (event) => (event.movementX || event.movementY) && this.setAlone(this.order[slot]),
      onpointerleave: () => this.setAlone(null),
    };
    const onclick = (event) => {
      event.stopPropagation();
      this.app.channels.change(this.order[slot], { pinned: !this.app.images.channels[this.order[slot]].pinned });
    };
    const pin = h("span.pin", { title: "Keep it in view for every cell", onclick }, "Pin");
    return { element: h("button.tile", props, thumb.element, caption, pin, level), thumb, caption, level };
  }

  // The largest tiles of which `wanted` are in view at once.
  fit(wanted) {
    if (!this.size) return;
    const [width, height] = [this.size.width + TILE_GAP, this.size.height + TILE_GAP];
    const across = (side) => Math.max(Math.floor(width / (side + TILE_GAP)), 1);
    const inView = (columns) => columns * Math.max(Math.floor(height / (width / columns + LEVEL_HEIGHT)), 1);
    let columns = Math.min(across(USUAL_TILE), 9);
    while (inView(columns) < Math.min(wanted, this.usual.length) && columns < across(SMALLEST_TILE)) columns++;
    if (columns !== this.columns) setCss(this.element, { "--columns": columns });
    Object.assign(this, { columns, inView: inView(columns) });
  }

  // Those out of sight wait until the strip is scrolled.
  paint() {
    const { app, cell, patch } = this;
    if (!this.size || !cell) return;
    const colors = new Map(app.images.mix(cell));
    for (const end = Math.min(this.scrolled ? Infinity : this.inView + this.columns, this.order.length); this.painted < end; this.painted++) {
      const [channel, { element, thumb, caption, level }] = [this.order[this.painted], this.tiles[this.painted]];
      const { name, pinned } = app.images.channels[channel];
      const [on, color] = [colors.has(channel), colors.get(channel)];
      element.classList.toggle("ff-pinned", Boolean(pinned));
      Object.assign(element, { ariaPressed: `${on}`, title: `${name}: click to keep it in the composite, or to let it go` });
      element.dataset.channel = name;
      setText(caption, name);
      caption.style.borderColor = on ? color : "transparent";
      level.style.width = `${cell.levels[this.channelOf.indexOf(channel)] ?? 0}%`;
      thumb.show(patch, cell.row, app.images.mix(null, channel));
    }
  }

  mark(channel) {
    this.alone = channel;
    for (const [slot, { element }] of this.tiles.entries()) element.classList.toggle("ff-marked", this.order[slot] === channel);
  }

  setAlone(channel) {
    if (channel === this.alone) return;
    this.mark(channel);
    this.onAlone(channel);
  }

  // Show the next or the last marker alone; null for the composite.
  step(by) {
    const at = by === null ? -1 : this.order.indexOf(this.alone) + by;
    this.setAlone(this.order[at] ?? null);
    const tile = this.element.children[at];
    if (tile) this.element.scrollTop = tile.offsetTop - this.element.firstChild.offsetTop;
  }
}

// The bars are on a canvas: as hundreds of elements they took the browser longer to draw than all else.
class Profile {
  cell = null;
  width = 0;
  height = 0;
  rowHeight = 0;
  key = h(".profile-key");
  canvas = h("canvas");

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.names = app.info.markers.slice(0, PROFILED_MARKERS).map(() => h(".marker.name"));
    this.tissue = app.info.histograms.map((bins) => bins.map((bin) => Math.sqrt(bin / Math.max(...bins))));
    const tracks = h(".tracks", {}, this.canvas);
    const list = h(".markers", {}, h("div", {}, this.names), tracks);
    this.element = h("section.profile", {}, h(".heading", {}, "Marker profile"), this.key, list);
    new ResizeObserver(([{ contentRect }]) => {
      this.height = contentRect.height;
      if (this.cell) this.show(this.cell);
    }).observe(list);
    new ResizeObserver(([{ contentRect: { width, height } }]) => {
      this.width = width;
      this.rowHeight = height / this.names.length;
      Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
      if (this.cell) this.show(this.cell);
    }).observe(tracks);
  }

  show(cell) {
    this.cell = cell;
    const { app, width, rowHeight } = this;
    const types = (cell.profiles ?? []).map((usual, i) => ({ usual, name: cell.likely[i][0], color: app.colorOf(cell.likely[i][0]) }));
    const entry = (kind, background, text) => h("span", {}, h(`i.${kind}`, { css: { background } }), text);
    fill(this.key, entry("own", "#fff", "This cell"), entry("all", TISSUE_COLOR, "Tissue"), types.map(({ name, color }) => entry("usual", color, app.shortName(name))));
    const context = this.canvas.getContext("2d");
    const box = (color, ...place) => Object.assign(context, { fillStyle: color }).fillRect(...place);
    const along = (level) => ((width - 3) * level) / 100;
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    const kept = app.images.pinned.map((channel) => app.images.channelOf.indexOf(channel)).filter((marker) => marker >= 0);
    const placed = [...app.images.places.layout.fixed, ...kept, ...app.images.places.learnt];
    const order = arrange({ placed, kept, needed: cell.lead, rest: app.images.places.layout.others, room: Math.floor(this.height / rowHeight) || 0 });
    order.slice(0, PROFILED_MARKERS).forEach((marker, row) => {
      this.names[row].classList.toggle("ff-deciding", cell.deciding.includes(marker));
      const [top, height, bins] = [row * rowHeight + 2, rowHeight - 4, this.tissue[marker]];
      setText(this.names[row], (this.names[row].title = app.info.markers[marker]));
      context.beginPath();
      for (const [bin, share] of bins.entries()) context.lineTo((width * bin) / (bins.length - 1), top + (height - 1) * (1 - share));
      context.lineTo(width, top + height);
      context.lineTo(0, top + height);
      Object.assign(context, { fillStyle: TISSUE_COLOR }).fill();
      box("#fff", 0, top + height / 2 - 2, along(cell.levels[marker]) + 1.5, 4);
      for (const { usual, color } of types) box(color, along(usual[marker]), top + 1, 3, height - 2);
    });
  }
}

class Examples {
  element = h("section.examples");

  /** @param {App} app */
  constructor(app) {
    this.app = app;
  }

  show(cell) {
    const { app } = this;
    this.element.hidden = !cell.likely.length;
    const groups = cell.likely.slice(0, 2).map(([name]) => {
      const own = Object.hasOwn(app.state.examples, name) ? app.state.examples[name].filter(({ row }) => row !== cell.row) : [];
      const row = own.length ? own.map((example) => this.picture(example, app.images.mix(cell))) : h("span.hint", {}, "None labelled yet");
      return h(".group", {}, h(".name", {}, swatch(app.colorOf(name)), app.shortName(name)), h(".row", {}, row));
    });
    fill(this.element, h(".heading", {}, "Labelled examples"), groups);
  }

  picture(example, mix) {
    const { images, views } = this.app;
    const box = h("button.example", { title: example.name, onclick: () => views.label.visit(example.row) });
    images.patch(example, [...images.channels.keys()]).then((patch) => patch && fill(box, new Thumbnail().show(patch, example.row, mix)), () => {});
    return box;
  }
}

class Minimap {
  maps = new Map();
  dot = h("i.here");

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.element = h("button.minimap", { title: "Where the cell lies. Click for the overview", onclick: () => app.open("overview") });
  }

  show({ place, x, y }) {
    const { box } = this.app.info.places[place];
    this.element.hidden = x === null;
    if (x === null) return;
    const side = Math.max(box[2] - box[0], box[3] - box[1], 1e-9);
    const share = (at, axis) => 0.5 + (at - (box[axis] + box[axis + 2]) / 2) / side;
    if (!this.maps.has(place)) this.maps.set(place, this.map(place, share));
    setCss(this.dot, { left: `${100 * share(x, 0)}%`, top: `${100 * share(y, 1)}%` });
    if (!this.maps.get(place).isConnected) fill(this.element, h("div", {}, this.maps.get(place), this.dot));
  }

  map(place, share) {
    const canvas = h("canvas", { width: 160, height: 160 });
    const context = Object.assign(canvas.getContext("2d"), { fillStyle: "#9fb0c466" });
    const size = clamp(160 / Math.sqrt(this.app.info.places[place].cells), 2, 6);
    const draw = ({ x, y }) => {
      for (const i of x.keys()) context.fillRect(160 * share(x[i], 0) - size / 2, 160 * share(y[i], 1) - size / 2, size, size);
    };
    fetchPoints(this.app, { place, box: null, calls: false, most: 6000 }).then(draw, () => this.maps.delete(place));
    return canvas;
  }
}

// Which colour is which marker, on the image itself.
class Legend {
  chips = h("span.chips");

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.sets = h("select.input", { "aria-label": "Set of channels", title: "Set of channels: < and >", onchange: () => app.channels.setOption("set", this.sets.value) });
    this.element = h(".legend", {}, app.info.channels.length > 1 && !app.question && this.sets, this.chips);
  }

  render(mix) {
    const { images, channels } = this.app;
    setOptions(this.sets, [[DECIDING, "Deciding markers"], ...[...images.sets.keys()].map((name) => [name, name])], images.chosenSet);
    const chip = ([i, color]) => h("button.chip", { title: "Colour and contrast", onclick: () => channels.toggle(true, i) }, swatch(color), images.channels[i].name);
    if (`${mix}` !== this.shown) fill(this.chips, mix.map(chip));
    this.shown = `${mix}`;
  }
}
