// What is shown beside the cell: single markers, its profile, labelled examples and its place in the sample.

class Strip {
  constructor(app, onAlone) {
    Object.assign(this, { app, onAlone, order: [], alone: null, element: h(".strip") });
    const { channels } = app.images;
    this.channelOf = app.images.channelOf;
    const byName = new Intl.Collator("en", { numeric: true }).compare;
    const isMarker = (i) => this.channelOf.includes(i);
    this.usual = [...channels.keys()].sort((a, b) => isMarker(b) - isMarker(a) || byName(channels[a].name, channels[b].name));
    this.element.onscroll = () => this.extend(Infinity);
  }

  show(cell, patch, isNew = true) {
    const markers = this.app.images.markersFor(cell).map((marker) => this.channelOf[marker]);
    const has = (channel) => patch?.ranges[channel];
    Object.assign(this, { cell, patch, order: [...new Set([...markers, ...this.usual])].filter(has) });
    const shown = isNew ? 0 : this.element.children.length;
    const scrolled = isNew ? 0 : this.element.scrollTop;
    if (isNew) this.alone = null;
    fill(this.element, !patch && h("p.hint", {}, "This cell has no image."));
    // The rest are out of sight until the strip is scrolled.
    this.extend(Math.max(shown, 27));
    this.element.scrollTop = scrolled;
  }

  extend(n) {
    if (this.patch) this.element.append(...this.order.slice(this.element.children.length, n).map((channel) => this.tile(channel)));
  }

  tile(index) {
    const { name, on, color } = this.app.images.channels[index];
    const level = this.cell.levels[this.channelOf.indexOf(index)] ?? 0;
    const props = {
      "data-channel": name,
      "aria-pressed": `${on}`,
      title: `${name}: click to ${on ? "take it out of" : "add it to"} the composite`,
      css: { "--color": on ? color : "transparent", "--level": `${level}%` },
      onclick: () => (this.step(null), this.app.channels.change(index, { on: !on })),
      // Not on entering: a pointer left resting here would hide the composite of every later cell.
      onpointermove: (event) => (event.movementX || event.movementY) && this.setAlone(index),
      onpointerleave: () => this.setAlone(null),
    };
    return h("button.tile", props, thumbnail(this.patch, this.cell.row, this.app.images.mix(null, index)), h("span.caption", {}, name));
  }

  setAlone(channel) {
    if (channel === this.alone) return;
    this.alone = channel;
    [...this.element.children].forEach((tile, i) => tile.classList.toggle("ff-marked", this.order[i] === channel));
    this.onAlone(channel);
  }

  // Show the next or the last marker alone; null for the composite.
  step(by) {
    const at = by === null ? -1 : this.order.indexOf(this.alone) + by;
    if (at >= 0) this.extend(Infinity);
    this.setAlone(this.order[at] ?? null);
    const tile = this.element.children[at];
    if (tile) this.element.scrollTop = tile.offsetTop - this.element.firstChild.offsetTop;
  }
}

class Profile {
  constructor(app) {
    this.app = app;
    this.rows = app.info.markers.map((name, i) => {
      const bins = app.info.histograms[i].map(Math.sqrt);
      const heights = bins.map((bin, at) => `L${at + 0.5} ${1 - bin / Math.max(...bins)}`);
      const tissue = svg(`0 0 ${bins.length} 1`, `M0 1${heights.join("")}L${bins.length} 1`);
      return h(".marker", {}, h("span.name", { title: name }, name), h(".track", {}, tissue, h("i.first"), h("i.second"), h("i.own")));
    });
    [this.key, this.list] = [h(".profile-key"), h(".markers")];
    this.element = h("section.profile", {}, h(".heading", {}, "Marker profile"), this.key, this.list);
  }

  show(cell) {
    const { levels, likely, profiles = [] } = cell;
    const types = likely.slice(0, profiles.length).map(([name]) => name);
    const [first, second] = [0, 1].map((i) => (types[i] === undefined ? "transparent" : this.app.colorOf(types[i])));
    setCss(this.element, { "--first": first, "--second": second });
    const entry = (kind, text) => h("span", {}, h(`i.${kind}`), text);
    fill(this.key, entry("own", "This cell"), entry("all", "Tissue"), types.map((name, i) => entry(i ? "second" : "first", name)));
    this.rows.forEach((row, i) => setCss(row, { "--own": levels[i], "--a": profiles[0]?.[i] ?? 0, "--b": profiles[1]?.[i] ?? 0 }));
    fill(this.list, this.app.images.markersFor(cell).map((i) => this.rows[i]));
  }
}

class Examples {
  constructor(app) {
    Object.assign(this, { app, element: h("section.examples") });
  }

  show(cell) {
    const { app } = this;
    const groups = cell.likely.slice(0, 2).map(([name]) => {
      const own = Object.hasOwn(app.state.examples, name) ? app.state.examples[name].filter(({ row }) => row !== cell.row) : [];
      const row = own.length ? own.map((example) => this.picture(example, app.images.mix(cell))) : h("span.hint", {}, "None labelled yet");
      return h(".group", {}, h(".name", {}, swatch(app.colorOf(name)), name), h(".row", {}, row));
    });
    const none = cell.audit ? "Hidden for audit cells, since they would hint at a type." : "Your own labels of the likely types will appear here.";
    fill(this.element, h(".heading", {}, "Labelled examples"), groups.length ? groups : h("p.hint", {}, none));
  }

  picture(example, mix) {
    const { images, views } = this.app;
    const box = h("button.example", { title: example.name, onclick: () => views.label.visit(example.row) });
    images.patch(example, [...images.channels.keys()]).then((patch) => patch && fill(box, thumbnail(patch, example.row, mix)), () => {});
    return box;
  }
}

class Minimap {
  constructor(app) {
    Object.assign(this, { app, maps: new Map(), dot: h("i.here") });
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
    fill(this.element, h("div", {}, this.maps.get(place), this.dot));
  }

  map(place, share) {
    const canvas = h("canvas", { width: 160, height: 160 });
    const context = Object.assign(canvas.getContext("2d"), { fillStyle: "#9fb0c466" });
    const draw = ({ x, y }) => x.forEach((_, i) => context.fillRect(160 * share(x[i], 0) - 1, 160 * share(y[i], 1) - 1, 2, 2));
    fetchPoints(this.app, { place, box: null, calls: false, most: 6000 }).then(draw, () => this.maps.delete(place));
    return canvas;
  }
}

// Which colour is which marker, on the image itself.
class Legend {
  constructor(app) {
    Object.assign(this, { app, element: h(".legend") });
  }

  render(mix) {
    const { images, channels } = this.app;
    const chip = ([i, color]) => h("button.chip", { title: "Colour and contrast", onclick: () => channels.toggle(true, i) }, swatch(color), images.channels[i].name);
    fill(this.element, mix.map(chip));
  }
}
