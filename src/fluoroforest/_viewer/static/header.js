// The top bar: the views, progress, the model's own estimate, and whether everything is saved.

const VIEW_NAMES = { label: "Label", gallery: "Gallery", overview: "Overview" };

/** @param {App} app */
function toggleFullScreen(app) {
  if (document.fullscreenElement) document.exitFullscreen();
  else app.root.requestFullscreen();
  app.focus();
}

class Header {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.tabs = Object.entries(VIEW_NAMES).map(([name, text]) => h("button.tab", { role: "tab", "data-view": name, onclick: () => app.open(name) }, app.question && name === "gallery" ? "Rows" : text));
    this.figures = h(".figures");
    this.saved = h(".saved", { title: app.info.journal });
    this.element = h(
      "header.header",
      {},
      h(".brand", {}, "fluoroforest"),
      h(".tabs", { role: "tablist" }, this.tabs),
      this.figures,
      this.saved,
      app.info.channels.length > 0 && button(["Channels", kbd("/")], () => app.channels.toggle()),
      button(["Keys", kbd("?")], () => showKeys(app)),
      app.link.transport.isPage ? button("Finish", () => askToFinish(app)) : document.fullscreenEnabled && button("Full screen", () => toggleFullScreen(app)),
    );
    this.showSaving();
  }

  render() {
    const { counted, mode, model, audit, question, gate } = this.app.state;
    for (const tab of this.tabs) tab.setAttribute("aria-selected", tab.dataset.view === this.app.root.dataset.view);
    const figure = (name, value, text, title) => h(".figure", { title, "data-figure": name }, h("b", {}, value), " ", text);
    fill(
      this.figures,
      figure("labelled", count(counted), READER_QUEUES[mode]?.counted ?? "labelled"),
      gate && figure("share", ...positiveShare(question, gate, model)),
      audit.result ? figure("audited", ...auditedAccuracy(audit.result)) : !question && figure("accuracy", ...expectedAccuracy(model)),
      audit.labelled < audit.drawn && figure("audit", `${count(audit.labelled)}/${count(audit.drawn)}`, "audit"),
      model.problem && h(".figure.problem", { title: model.problem }, `Retraining failed: ${model.problem}`),
    );
  }

  showSaving() {
    const { unsaved, failures, link, info } = this.app;
    const failed = failures.length || (unsaved && link.status === "down");
    const [status, text] = failed ? ["failed", "Not saved"] : unsaved ? ["saving", "Saving…"] : link.status === "up" ? ["saved", info.read_only ? "Read-only" : "Saved"] : ["failed", "Offline"];
    this.app.root.dataset.saved = status;
    setText(this.saved, text);
  }
}

/** @returns {[string, string, string]} a figure, its name, and what it means */
function expectedAccuracy({ accuracy, labels }) {
  if (accuracy === null) return ["–", "expected accuracy", "Shown once the model has learned from some 30 labels of two types or more."];
  const caveat = "The model's own estimate over all cells. It cannot see a type that nobody has labelled; only an audit measures accuracy.";
  return [percent(accuracy), "expected accuracy", `${caveat} From ${plural(labels, "label")}.`];
}

/** @returns {[string, string, string]} */
function auditedAccuracy({ accuracy, low, high, cells, text }) {
  const [value, from, to] = [accuracy, low, high].map((share) => Math.round(100 * share));
  return [`${value}%`, `audited accuracy (${from}–${to}%, ${plural(cells, "cell")})`, text];
}
