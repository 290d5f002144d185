// The stain check in the Overview: a sample's doubtful markers, their evidence, and overruling a verdict.

const FLAGGED = ["failed", "weak"];
const VERDICT_MEANS = {
  ok: "The cells that should be positive stand out.",
  weak: "The cells that should be positive stand out only faintly.",
  failed: "The cells that should be positive do not stand out.",
  unclear: "Too few cells should be positive to tell a dead stain from an absent type.",
};
const [STAIN_CELLS_ACROSS, RING_COLOR] = [32, "#ff9a3c"];

class StainPanel {
  place = null;
  signature = null;
  stains = [];
  load = latestOnly(() => this.fetch().catch((error) => this.app.complain(error)));

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.flagged = h(".flagged");
    const onchange = () => this.open(this.others.value);
    this.others = h("select.input", { "aria-label": "Look at a stain", onchange });
    this.element = h(".field.stains", { hidden: true }, h(".heading", {}, "Stains"), this.flagged, this.others);
    this.pictures = [new StainPicture(app), new StainPicture(app)];
  }

  follow(place) {
    const signature = `${place} ${this.app.state.revision}`;
    if (signature === this.signature || this.app.question) return;
    if (place !== this.place) this.element.hidden = true;
    Object.assign(this, { place, signature });
    this.load();
  }

  async fetch() {
    const { place } = this;
    const stains = await this.app.link.request("stains", { place });
    if (place !== this.place) return;
    this.stains = stains;
    const text = ({ marker, verdict, decided }) => `${marker}: ${verdict}${decided ? ", you say" : ""}`;
    const flagged = stains.filter(({ verdict, decided }) => decided || FLAGGED.includes(verdict)).sort((a, b) => a.verdict.localeCompare(b.verdict));
    const chip = (stain) => button(h("span.name", {}, text(stain)), () => this.open(stain.marker), { "data-verdict": stain.verdict, title: text(stain) });
    fill(this.flagged, flagged.map(chip));
    const unclear = stains.filter(({ verdict }) => verdict === "unclear").length;
    const summary = [!flagged.length && "None failed", unclear && `${unclear} unclear`].filter(Boolean).join(", ") || "Other markers";
    setOptions(this.others, [["", `${summary}…`], ...stains.map((stain) => [stain.marker, text(stain)])], "");
    this.element.hidden = !stains.length;
  }

  async open(marker) {
    const { app, place } = this;
    const stain = this.stains.find((own) => own.marker === marker);
    this.others.value = "";
    const views = stain && (await app.link.request("stain_evidence", { place, marker }).catch((error) => app.complain(error)));
    if (!views) return;
    const sample = app.info.places[place].name;
    const decide = (verdict) => async () => {
      app.dialog.close();
      if (await app.act("set_stain", { place, marker, verdict })) app.toast(`${sample} is typed ${(verdict ?? stain.found) === "failed" ? "without" : "with"} ${marker}`);
    };
    const pictures = this.pictures.slice(0, views.length);
    openDialog(
      app,
      `${marker} in ${sample}: ${stain.verdict}`,
      h("p", {}, stain.decided && `That is your verdict; the check found it ${stain.found}. `, VERDICT_MEANS[stain.found], " A sample is typed without its failed markers."),
      h(".pair", {}, pictures.map(({ element }) => element), views.length < 2 && h("p", {}, `No other sample has a clearly good ${marker} to compare with.`)),
      h("p.hint", {}, `${marker} in white, at one contrast. Ringed: the cells likeliest to be positive, by their other markers. Drag and scroll to look around.`),
      h(".buttons", {}, button("Close", () => app.dialog.close()), !app.info.read_only && stain.decided && button("Leave it to the check", decide(null)), app.info.read_only ? [] : [button("It worked", decide("ok")), button("It failed", decide("failed"))]),
    ).classList.add("ff-wide");
    const values = Float32Array.from(views.flatMap(({ cells }) => cells.map(([, , value]) => value))).sort();
    const range = [values[0], values[Math.floor(0.995 * values.length)]];
    const channel = app.images.channels.findIndex(({ name }) => name === marker);
    const hasPixels = channel >= 0 && views.every((view) => app.info.places[view.place].image);
    for (const [i, picture] of pictures.entries()) picture.show(views[i], hasPixels ? channel : null, range, i ? ", where it worked" : "");
  }
}

// One marker in one sample: its pixels, or else a dot for each cell's value.
class StainPicture {
  view = null;
  channel = null;
  range = null;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.scene = new Scene(app, { decorate: (context) => this.decorate(context), onPick() {} });
    this.caption = h("b.name");
    this.element = h(".stain-picture", {}, this.caption, this.scene.element);
  }

  show(view, channel, range, remark) {
    const { scene, app } = this;
    Object.assign(this, { view, channel, range });
    this.caption.textContent = `${app.info.places[view.place].name}${remark}${view.centre ? "" : ": its cells have no positions"}`;
    Object.assign(scene, { place: view.place, window: null, backdrop: null, brightness: Number(channel !== null), mix: channel === null ? [] : app.images.mix(null, channel) });
    scene.measure();
    scene.look(view.centre && channel !== null ? { x: view.centre[0], y: view.centre[1], scale: scene.width / (STAIN_CELLS_ACROSS * app.info.diameter) } : scene.whole());
  }

  decorate(context) {
    const { scene, view } = this;
    const [low, high] = this.range;
    const size = this.app.info.diameter * scene.scale;
    const circle = (x, y, radius) => {
      context.beginPath();
      context.arc(...scene.toScreen(x + 0.5, y + 0.5), radius, 0, 2 * Math.PI);
    };
    for (const [x, y, value] of this.channel === null ? view.cells : []) {
      context.fillStyle = `hsl(0 0% ${12 + 88 * clamp((value - low) / (high - low || 1), 0, 1)}%)`;
      circle(x, y, Math.max(1.2, 0.45 * size));
      context.fill();
    }
    Object.assign(context, { strokeStyle: RING_COLOR, lineWidth: 1 });
    for (const [x, y] of view.likeliest) {
      circle(x, y, Math.max(3, 0.8 * size));
      context.stroke();
    }
  }
}
