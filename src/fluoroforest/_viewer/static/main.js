// The two ways in: as an anywidget, and as a page of its own.

export default {
  render({ model, el }) {
    const app = new App(el, widgetTransport(model, el));
    return () => app.link.transport.close();
  },
};

export function startPage() {
  const app = new App(document.body, socketTransport);
  addEventListener("beforeunload", (event) => (app.unsaved || app.channels?.unsaved) && event.preventDefault());
  // The page has nothing else that could want the keys.
  addEventListener("keydown", (event) => event.target === document.body && handleKey(app, event));
}
