// The panel of channels. Their limits hold for every cell, and go into the journal.

const HEADROOM = 4;

class ChannelPanel {
  selected = null;
  unsaved = null; // only what this page changed, since another may have changed the rest
  list = h(".channel-list");

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.search = h("input.input", { type: "search", placeholder: "Search; Enter shows or hides", "aria-label": "Search channels", oninput: () => this.render() });
    this.search.onkeydown = ({ key }) => {
      const [first] = this.matches();
      if (key !== "Enter" || !this.search.value || first === undefined) return;
      this.search.value = "";
      this.selected = first;
      this.change(first, { on: !app.images.channels[first].on });
    };
    const onchange = ({ target }) => this.setOption("smooth", target.checked);
    this.element = h(
      "aside.channels",
      { hidden: true },
      h(".heading", {}, h("span", {}, "Channels"), button(["Close", kbd("Esc")], () => this.toggle(false))),
      this.search,
      this.list,
      app.info.blur > 0 && h("label.check", {}, h("input", { type: "checkbox", checked: app.images.smooth, onchange }), "Smooth sparse counts"),
    );
  }

  toggle(open = this.element.hidden, selected = null) {
    if (!this.app.info.channels.length) return;
    this.element.hidden = !open;
    this.search.value = "";
    this.selected = selected;
    this.order = this.app.views.label.strip.usual.toSorted((a, b) => Number(this.app.images.channels[b].on) - Number(this.app.images.channels[a].on));
    this.render();
    (open && selected === null ? this.search : this.app.root).focus({ preventScroll: true });
  }

  matches() {
    const [typed, { channels }] = [plain(this.search.value), this.app.images];
    const isExact = (i) => plain(channels[i].name) === typed;
    return this.order.filter((i) => plain(channels[i].name).includes(typed)).sort((a, b) => Number(isExact(b)) - Number(isExact(a)));
  }

  render() {
    if (!this.element.hidden) fill(this.list, this.matches().map((i) => this.row(i)));
  }

  row(i) {
    const { name, on, color, pinned } = this.app.images.channels[i];
    const select = () => {
      this.selected = this.selected === i ? null : i;
      this.render();
    };
    const line = h(
      ".line",
      {},
      h("input", { type: "checkbox", checked: on, "aria-label": `Show ${name}`, title: "Show it for every cell", onchange: () => this.change(i, { on: !on }) }),
      h("button.name", { onclick: select, "aria-expanded": `${i === this.selected}` }, name),
      on && h("input", { type: "color", value: color, "aria-label": `Colour of ${name}`, oninput: ({ target }) => this.change(i, { color: target.value }, false) }),
      h("button.pin", { "aria-label": `Pin ${name}`, "aria-pressed": `${Boolean(pinned)}`, title: "Keep it among the single markers", onclick: () => this.change(i, { pinned: !pinned }) }, "Pin"),
    );
    return h(".channel", { "data-channel": name }, line, i === this.selected && this.limits(i));
  }

  limits(i) {
    const channel = this.app.images.channels[i];
    const { low, high } = channel.default;
    const least = Math.min(0, low);
    const span = HEADROOM * (high - least);
    const slider = (limit, text) => {
      const set = (value) => {
        const gap = span * 1e-5;
        if (Number.isFinite(value)) this.change(i, { [limit]: limit === "low" ? Math.min(value, channel.high - gap) : Math.max(value, channel.low + gap) }, false);
        sync();
      };
      // On a square-root scale, since most adjusting happens near the background.
      const range = h("input", { type: "range", min: 0, max: 1, step: 0.002, "aria-label": `${text} of ${channel.name}`, oninput: () => set(least + span * range.value ** 2) });
      const number = h("input.input", { type: "number", step: "any", "aria-label": `${text} value of ${channel.name}`, onchange: () => set(number.valueAsNumber) });
      number.onkeydown = (event) => {
        if (event.key !== "Enter") return;
        event.stopPropagation();
        this.app.focus();
      };
      const sync = () => {
        range.value = Math.sqrt(Math.max(0, channel[limit] - least) / span);
        number.value = Number(channel[limit].toPrecision(3));
      };
      sync();
      return h(".limit", {}, h("span", {}, text), range, number);
    };
    return h(".limits", {}, slider("low", "Black"), slider("high", "White"), button("Reset", () => this.change(i, { low, high })));
  }

  // Into the composite or out of it: of the chosen set, or else for every cell.
  flip(i) {
    const { chosenSet, sets, channels } = this.app.images;
    if (!chosenSet || channels[i].on || channels[i].counterstain) return this.change(i, { on: !channels[i].on });
    const own = sets.get(chosenSet);
    this.setOption(`set ${chosenSet}`, (own.includes(i) ? own.filter((other) => other !== i) : [...own, i]).map((channel) => channels[channel].name));
  }

  stepSet(by) {
    const names = [DECIDING, ...this.app.images.sets.keys()];
    this.setOption("set", names.at((names.indexOf(this.app.images.chosenSet) + by) % names.length));
  }

  setOption(name, value) {
    this.app.info.options[name] = value;
    this.app.displayChanged();
    this.remember({ options: { [name]: value } });
  }

  change(i, settings, rebuild = true) {
    const { app } = this;
    const channel = app.images.channels[i];
    if (settings.on) {
      const taken = app.images.composite.map((other) => app.images.channels[other].color);
      const free = [channel.color, ...app.info.colors.slice(APART_COLORS), ...app.info.colors].find((color) => color && !taken.includes(color));
      settings.color = free ?? channel.color ?? "#ffffff";
    }
    Object.assign(channel, settings);
    app.displayChanged();
    if (rebuild) this.render();
    // The limits go together, or black from one page could lie above white from another.
    const limits = "low" in settings || "high" in settings ? { low: channel.low, high: channel.high } : {};
    this.remember({ channels: { [channel.name]: { ...this.unsaved?.channels[channel.name], ...settings, ...limits } } });
  }

  remember({ channels = {}, options = {} }) {
    this.unsaved = { channels: { ...this.unsaved?.channels, ...channels }, options: { ...this.unsaved?.options, ...options } };
    clearTimeout(this.saving);
    this.saving = setTimeout(() => this.save(), 300);
  }

  async save() {
    const changes = this.unsaved;
    this.unsaved = null;
    if (changes) await this.app.act("set_display", changes, "the channels' settings");
  }
}
