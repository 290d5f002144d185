// The frame around the three views: it holds what Python last said, and sends what the person does.

class App {
  /** @type {Info} */
  info = null;
  /** @type {State} */
  state = null;
  view = null;
  unsaved = 0;
  undoing = 0;
  failures = []; // each stays until the same thing is saved, or it is dismissed
  notices = [];
  dialog = null;
  inSight = true;

  constructor(parent, connect) {
    this.alerts = h(".alerts", { role: "alert" });
    this.toastBox = h(".toast", { role: "status" });
    this.root = h(".app", { tabindex: 0, role: "application", "aria-label": "Cell labelling", "data-lm-suppress-shortcuts": "true" });
    fill(this.root, this.alerts, h(".splash", {}, "Opening the tissue…"));
    this.root.onkeydown = (event) => handleKey(this, event);
    ignoreRepeats(this);
    // After a click or a choice, the keys go back to labelling.
    const refocusOn = (type, isDone) => this.root.addEventListener(type, (event) => !this.dialog && isDone(event) && this.focus(), true);
    refocusOn("click", ({ detail, target }) => detail && !target.closest("input, select, .ff-header .ff-button"));
    refocusOn("change", ({ target }) => target.matches("select, [type=checkbox], [type=color]"));
    parent.append(this.root);
    this.link = new Link(connect, {
      onPush: ({ state, error }) => (error ? this.complain(new Error(error)) : this.update(state)),
      onStatus: (status) => this.connectionChanged(status),
    });
    this.link.ping();
    this.greet().catch((error) => this.complain(error));
  }

  async greet() {
    const info = await this.link.request("hello");
    this.build(info);
    this.update(info.state.serial > this.state.serial ? info.state : this.state);
    this.open(this.question && this.state.mode === "useful" && !info.read_only ? "gallery" : "label");
    // A widget waits for a click: what is typed in the notebook must not turn into labels.
    if (this.link.transport.isPage) this.focus();
  }

  build(info) {
    Object.assign(this, { info, state: this.state ?? info.state, notices: info.notices });
    this.root.toggleAttribute("data-read-only", info.read_only);
    this.root.toggleAttribute("data-state", Boolean(this.question));
    this.images = new Images(this);
    if (this.question) showOnlyMarker(this);
    this.header = new Header(this);
    this.types = new TypeList(this);
    this.channels = new ChannelPanel(this);
    this.views = { label: new LabelView(this), gallery: new (this.question ? StateView : GalleryView)(this), overview: new Overview(this) };
    const views = Object.values(this.views).map((view) => view.element);
    const body = h(".body", {}, this.types.element, views, this.channels.element);
    const hint = !this.link.transport.isPage && h(".unfocused", {}, "Click here to use the keys");
    const middle = h(".middle");
    new IntersectionObserver((entries) => (this.inSight = entries.at(-1).isIntersecting)).observe(middle);
    fill(this.root, this.header.element, this.alerts, body, this.toastBox, hint, middle);
    this.showAlerts();
  }

  // The state that is asked about; null for the types.
  get question() {
    return this.state.question;
  }

  focus() {
    this.root.focus({ preventScroll: true });
  }

  update(state) {
    if (state.serial < this.state?.serial) return;
    const before = this.state;
    this.state = state;
    if (!this.info) return; // it overtook the greeting
    this.root.toggleAttribute("data-choosing", state.choosing && !state.queue.length);
    this.header.render();
    this.types.render();
    this.view?.update(before);
  }

  open(name) {
    this.view = this.views[name];
    this.root.dataset.view = name;
    for (const view of Object.values(this.views)) view.element.hidden = view !== this.view;
    this.header.render();
    this.view.enter();
    this.types.render();
  }

  // The types, then the answers that are always on offer.
  get answers() {
    return [...this.state.types, this.state.not_a_cell, this.state.unknown].filter(Boolean);
  }

  openCell(row) {
    this.open("label");
    this.views.label.visit(row);
  }

  // A type and all that are under it.
  subtypes(name) {
    return this.answers.filter(({ lineage }) => lineage.includes(name)).map((type) => type.name);
  }

  colorOf(name) {
    return (this.answers.find((type) => type.name === name) ?? this.state.unknown).color;
  }

  // A long name, less the beginning that it shares with another, for where there is room for only a few words.
  shortName(name) {
    const words = name.split(/(?<=[\s_,])/);
    const isShared = (n) => this.state.types.some((type) => type.name !== name && type.name.startsWith(words.slice(0, n).join("")));
    let shared = 0;
    while (shared < words.length - 1 && isShared(shared + 1)) shared++;
    return name.length > 14 && words.slice(0, shared).join("").length > 7 ? `…${words.slice(shared).join("")}` : name;
  }

  // Not while undoing: the key was meant for the cell that is about to come back.
  get canSave() {
    return this.link.status === "up" && !this.undoing;
  }

  // Resolves to { result } once the action is on disk, or to null after saying why it is not. `what` names it for that.
  async act(op, args = {}, what = null) {
    const about = args.rows ?? [args.row ?? op];
    this.unsaved++;
    this.header.showSaving();
    try {
      const result = await this.link.request(op, args, PATIENCE_FOR_SAVING_MS);
      this.forgive(about);
      return { result };
    } catch (error) {
      this.forgive(about);
      if (error.disk || error.closed || op === "label") this.failures.push(Object.assign(error, { about, what }));
      else this.toast(error.message);
      return null;
    } finally {
      this.unsaved--;
      this.showAlerts();
    }
  }

  forgive(about) {
    this.failures = this.failures.filter((failure) => !failure.about.some((part) => about.includes(part)));
  }

  async undo() {
    if (this.link.status !== "up") return;
    this.undoing++;
    const done = await this.act("undo");
    this.undoing--;
    if (done) this.toast(done.result ? `Undid ${done.result.text}` : "Nothing to undo");
    if (done?.result) this.view.undone(done.result.rows);
  }

  async finish() {
    await this.channels.save();
    await this.link.request("finish").catch((error) => this.complain(error));
  }

  displayChanged() {
    this.images.version++;
    this.view.repaint();
  }

  toast(...content) {
    fill(this.toastBox, ...content).classList.add("ff-shown");
    clearTimeout(this.toastTimer);
    this.toastTimer = setTimeout(() => this.toastBox.classList.remove("ff-shown"), 3500);
  }

  complain(error) {
    if (!error.closed && !this.notices.includes(error.message)) this.notices = [...this.notices.slice(-2), error.message];
    this.showAlerts();
  }

  connectionChanged(status) {
    this.root.dataset.link = status;
    // Whatever Python said meanwhile may have been lost.
    if (status === "up" && this.info) this.link.request("state").then((state) => this.update(state), (error) => this.complain(error));
    if (status === "closed" && this.info) {
      const saved = this.unsaved || this.failures.length ? "Your last action was not saved. The others are in" : "Your labels are saved in";
      const next = this.link.farewell ?? "Open the same journal again to go on.";
      this.dialog?.close();
      fill(this.root, h(".splash", {}, h("h2", {}, "This viewer has closed"), h("p", {}, saved), h("code", {}, this.info.journal), h("p", {}, next)));
      delete this.root.dataset.cell;
      delete this.root.dataset.choosing;
    }
    this.showAlerts();
  }

  showAlerts() {
    const isPage = this.link.transport.isPage;
    const waiting = this.unsaved && isPage ? `${plural(this.unsaved, "action")} will be saved when it is back, if this page stays open. ` : "";
    const trouble = {
      silent: isPage ? "Python is not answering. Labelling waits until it does." : "The kernel is busy, or has stopped. Labelling waits until it answers; after a restart, run the cell again.",
      down: `Connection lost. Labels shown as saved are safe in the journal. ${waiting}${isPage ? "Check your SSH tunnel, or start the viewer again and open its new address." : "Run the cell again."}`,
      closed: "This viewer has closed.",
    }[this.link.status];
    const dismiss = (item) =>
      button("Dismiss", () => {
        this.notices = this.notices.filter((other) => other !== item);
        this.failures = this.failures.filter((other) => other !== item);
        this.showAlerts();
      });
    const explain = ({ what, message, disk }) =>
      `Not saved: ${what ? `${what}. ` : ""}${message.replace(/\.?$/, ".")}${disk ? ` Make sure that ${this.info.journal} can be written, then try again.` : ""}`;
    fill(
      this.alerts,
      trouble && h(".alert.bad", {}, trouble),
      this.failures.slice(-3).map((failure) => h(".alert.bad", {}, h("span", {}, explain(failure)), dismiss(failure))),
      this.notices.map((notice) => h(".alert", {}, h("span", {}, notice), dismiss(notice))),
    );
    this.header?.showSaving();
  }
}
