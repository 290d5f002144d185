// Where each marker stands among the single markers and in the profile. The eye finds it there for every cell.

const SPARE_PLACES = 3;

class MarkerPlaces {
  learnt = [];
  refresh = latestOnly(() => this.refreshNow());

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.take(app.info.layout);
  }

  // A place is never taken back while the page is open, whatever the next model thinks.
  take(layout) {
    const fixed = [...new Set([...(this.layout?.fixed ?? []), ...layout.fixed])];
    this.layout = { ...layout, fixed };
    this.learnt = [...new Set([...this.learnt, ...layout.learnt])];
  }

  follow({ model, types }) {
    const signature = `${model.version} ${types.map(({ name }) => name)}`;
    if (signature !== this.signature) this.refresh();
    this.signature = signature;
  }

  async refreshNow() {
    await this.app.link.request("layout").then((layout) => this.take(layout), () => {});
  }

  get markers() {
    return [...new Set([...this.layout.fixed, ...this.learnt])];
  }
}

// Everything in order, with all that is `needed` among the first `room`. The `placed` keep their places, but for the
// last few, which give way if a cell needs more than the spare ones. Nothing that is `kept` gives way.
function arrange({ placed, kept = [], needed, rest, room }) {
  const usual = [...new Set([...placed, ...rest])];
  if ([...needed, ...kept].every((item) => usual.indexOf(item) < room)) return usual;
  const first = [...new Set(placed)];
  while (first.length > Math.max(room - SPARE_PLACES, 0) && first.some((item) => !kept.includes(item))) first.splice(first.findLastIndex((item) => !kept.includes(item)), 1);
  // In the usual order, or the first would hint at the suggestion.
  for (const item of usual.filter((own) => needed.includes(own) && !first.includes(own))) {
    const at = first.length < room ? -1 : first.findLastIndex((other) => !needed.includes(other) && !kept.includes(other));
    first[at < 0 ? first.length : at] = item;
  }
  return [...new Set([...first, ...usual])];
}
