// Requests and replies over either transport, and whether Python is still there.
// A request waits until it is answered, and is sent again when a lost link is back. Python does each action only once.

const PATIENCE_MS = 3000;
const PATIENCE_FOR_SAVING_MS = 1500;

class Link {
  status = "up"; // or "silent" (no answer yet), "down" or "closed"
  farewell = null; // why Python closed the viewer
  page = Math.random().toString(36).slice(2);
  waiting = new Map();
  serial = 0;

  constructor(connect, { onPush, onStatus }) {
    this.onPush = onPush;
    this.onStatus = onStatus;
    this.transport = connect(this);
  }

  request(op, args = {}, patience = null) {
    if (this.status === "closed") return Promise.reject(closedError());
    return new Promise((resolve, reject) => {
      const request = { message: { page: this.page, id: ++this.serial, op, args }, resolve, reject, patience };
      this.waiting.set(this.serial, request);
      this.send(request);
    });
  }

  send(request) {
    clearTimeout(request.timer);
    request.timer = request.patience && setTimeout(() => this.status === "up" && this.setStatus("silent"), request.patience);
    request.sent = performance.now();
    this.transport.send(request.message);
  }

  sendAgain() {
    for (const request of this.waiting.values()) this.send(request);
  }

  ping() {
    const last = [...this.waiting.values()].find(({ message }) => message.op === "ping");
    if (!last) this.request("ping", {}, PATIENCE_MS).catch(() => {});
    else if (performance.now() - last.sent > PATIENCE_MS) this.send(last);
  }

  receive(message, buffers) {
    if (message.closed) {
      this.farewell ??= message.why;
      return this.setStatus("closed");
    }
    if (message.page !== this.page) return; // the views of one widget all hear each message
    if (!message.id) return this.onPush(message);
    const request = this.waiting.get(message.id);
    if (!request) return;
    this.waiting.delete(message.id);
    clearTimeout(request.timer);
    if (request.patience) this.setStatus("up");
    if (message.error) request.reject(Object.assign(new Error(message.error), { disk: message.disk }));
    else request.resolve(buffers.length ? { ...message.result, buffers } : message.result);
  }

  setStatus(status) {
    if (status === this.status || this.status === "closed") return;
    this.status = status;
    if (status === "up") this.sendAgain();
    if (status === "closed") {
      for (const request of this.waiting.values()) request.reject(closedError());
      this.waiting.clear();
    }
    this.onStatus(status);
  }
}

const closedError = () => Object.assign(new Error("The viewer has closed."), { closed: true });

/** @param {Link} link */
function socketTransport(link) {
  let socket;
  function open() {
    socket = new WebSocket(`ws://${location.host}/socket${location.search}`);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => (link.status === "up" ? link.sendAgain() : link.setStatus("up"));
    socket.onclose = () => {
      link.setStatus("down");
      if (link.status !== "closed") setTimeout(open, 1000);
    };
    socket.onmessage = ({ data }) => {
      let end = 4 + new DataView(data).getUint32(0, true);
      const message = JSON.parse(new TextDecoder().decode(new Uint8Array(data, 4, end - 4)));
      link.receive(message, message.sizes.map((size) => data.slice(end, (end += size))));
    };
  }
  open();
  setInterval(() => link.ping(), 1000);
  return { send: (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message)), isPage: true };
}

function widgetTransport(model, element) {
  return (link) => {
    const own = (view) => view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);
    const listener = (message, buffers) => link.receive(message, (buffers ?? []).map(own));
    model.on("msg:custom", listener);
    // Only while in use or waiting for something, since each message makes the kernel look busy.
    const timer = setInterval(() => element.matches(':focus-within, :has([data-choosing], [data-link="silent"])') && link.ping(), 2000);
    element.addEventListener("focusin", () => link.ping());
    return {
      send(message) {
        try {
          model.send(message);
        } catch {
          link.setStatus("down");
        }
      },
      close() {
        link.request("leave").catch(() => {});
        clearInterval(timer);
        model.off("msg:custom", listener);
      },
    };
  };
}
