// The frame around the three views: it holds what Python last said, and sends what the person does.

class App {
  /** @type {Info} */
  info = null;
  /** @type {State} */
  state = null;
  view = null;
  unsaved = 0;
  failure = null;
  notices = [];
  dialog = null;

  constructor(parent, connect) {
    this.alerts = h(".alerts", { role: "alert" });
    this.toastBox = h(".toast", { role: "status" });
    this.root = h(".app", { tabindex: 0, role: "application", "aria-label": "Cell labelling", "data-lm-suppress-shortcuts": "true" });
    fill(this.root, this.alerts, h(".splash", {}, "Opening the tissue…"));
    this.root.onkeydown = (event) => handleKey(this, event);
    // After a click or a choice, the keys go back to labelling.
    const refocusOn = (type, isDone) => this.root.addEventListener(type, (event) => !this.dialog && isDone(event) && this.focus());
    refocusOn("click", ({ detail, target }) => detail && !target.closest("input, select, .ff-header .ff-button"));
    refocusOn("change", ({ target }) => target.matches("select, [type=range], [type=checkbox], [type=color]"));
    parent.append(this.root);
    this.link = new Link(connect, {
      onPush: ({ state, error }) => (error ? this.complain(new Error(error)) : this.update(state)),
      onStatus: (status, before) => this.connectionChanged(status, before),
    });
    this.link.ping();
    this.greet();
  }

  async greet() {
    try {
      const info = await this.link.request("hello");
      if (!this.info) this.build(info);
      this.update(info.state.serial > this.state.serial ? info.state : this.state);
      // After a dropped connection, what is on screen may lack its pictures or its label.
      if (this.view) this.view.undone(null);
      else this.start();
    } catch (error) {
      this.complain(error);
    }
  }

  build(info) {
    Object.assign(this, { info, state: this.state ?? info.state, notices: info.notices });
    this.images = new Images(this);
    this.header = new Header(this);
    this.types = new TypeList(this);
    this.channels = new ChannelPanel(this);
    this.views = { label: new LabelView(this), gallery: new GalleryView(this), overview: new Overview(this) };
    const views = Object.values(this.views).map((view) => view.element);
    const body = h(".body", {}, this.types.element, views, this.channels.element);
    const hint = !this.link.transport.isPage && h(".unfocused", {}, "Click here to use the keys");
    fill(this.root, this.header.element, this.alerts, body, this.toastBox, hint);
    this.showAlerts();
  }

  start() {
    this.open("label");
    // Code being typed in the notebook must not turn into labels, nor may a key reach a viewer that is out of sight.
    if (document.activeElement?.matches("[contenteditable]") && document.activeElement.textContent) return;
    this.root.scrollIntoView({ block: "nearest" });
    this.focus();
  }

  focus() {
    this.root.focus({ preventScroll: true });
  }

  update(state) {
    if (state.serial < this.state?.serial) return;
    const before = this.state;
    this.state = state;
    if (!this.info) return; // it overtook the greeting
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

  openCell(row) {
    this.open("label");
    this.views.label.visit(row);
  }

  colorOf(name) {
    return (this.state.types.find((type) => type.name === name) ?? this.state.unknown).color;
  }

  get canSave() {
    return this.link.status === "up";
  }

  // Resolves to { result } once the action is on disk, or to null after saying why it is not.
  async act(op, args = {}) {
    const earlier = this.failure;
    this.unsaved++;
    this.header.showSaving();
    try {
      const result = await this.link.request(op, args, PATIENCE_FOR_SAVING_MS);
      if (this.failure === earlier) this.failure = null;
      return { result };
    } catch (error) {
      if (error.disk || error.lost || op === "label") this.failure = error;
      else this.toast(error.message);
      return null;
    } finally {
      this.unsaved--;
      this.showAlerts();
    }
  }

  async undo() {
    const done = await this.act("undo");
    if (done) this.toast(done.result ? `Undid ${done.result.text}` : "Nothing to undo");
    if (done?.result) this.view.undone(done.result.row);
  }

  async finish() {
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
    if (!error.lost && !this.notices.includes(error.message)) this.notices = [...this.notices.slice(-2), error.message];
    this.showAlerts();
  }

  connectionChanged(status, before) {
    this.root.dataset.link = status;
    // The notebook gets its shortcuts back, to run the cell again.
    if (status === "down" || status === "closed") this.root.removeAttribute("data-lm-suppress-shortcuts");
    if (status === "up" && before === "down") this.greet();
    if (status === "closed" && this.info) {
      const saved = this.failure ? "Your last action was not saved. The others are in" : "Your labels are saved in";
      this.dialog?.close();
      fill(this.root, h(".splash", {}, h("h2", {}, "This viewer has closed"), h("p", {}, saved), h("code", {}, this.info.journal), h("p", {}, "Open the same journal again to go on.")));
      delete this.root.dataset.cell;
    }
    this.showAlerts();
  }

  showAlerts() {
    const isPage = this.link.transport.isPage;
    const trouble = {
      silent: isPage ? "Python is not answering. Labelling waits until it does." : "The kernel is busy, or has stopped. Labelling waits until it answers; after a restart, run the cell again.",
      down: `Connection lost. Labels shown as saved are safe in the journal. ${isPage ? "Check your SSH tunnel, or start the viewer again and open its new address." : "Run the cell again."}`,
      closed: "This viewer has closed.",
    }[this.link.status];
    const { failure } = this;
    const advice = failure?.disk ? ` Make sure that ${this.info.journal} can be written, then try again.` : "";
    const dismiss = (notice) => () => {
      this.notices = this.notices.filter((other) => other !== notice);
      this.showAlerts();
    };
    fill(
      this.alerts,
      trouble && h(".alert.bad", {}, trouble),
      failure && h(".alert.bad", {}, `Not saved: ${failure.message.replace(/\.?$/, ".")}${advice}`),
      this.notices.map((notice) => h(".alert", {}, h("span", {}, notice), button("Dismiss", dismiss(notice)))),
    );
    this.header?.showSaving();
  }
}
