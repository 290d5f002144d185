// Requests and replies over either transport, and whether Python is still there.

const PATIENCE_MS = 3000;
const PATIENCE_FOR_SAVING_MS = 1500;

class Link {
  status = "up";
  waiting = new Map();
  serial = 0;

  // `status` is "up", "silent" (no answer yet), "down" or "closed".
  constructor(connect, { onPush, onStatus }) {
    this.onPush = onPush;
    this.onStatus = onStatus;
    this.prefix = Math.random().toString(36).slice(2); // the views of one widget all hear each reply
    this.transport = connect(this);
  }

  request(op, args = {}, patience = null) {
    if (this.status === "down" || this.status === "closed") return Promise.reject(lostConnection());
    const id = `${this.prefix}-${this.serial++}`;
    return new Promise((resolve, reject) => {
      const timer = patience && setTimeout(() => this.setStatus("silent"), patience);
      this.waiting.set(id, { resolve, reject, timer, op });
      this.transport.send({ id, op, args });
    });
  }

  ping() {
    if (![...this.waiting.values()].some(({ op }) => op === "ping")) this.request("ping", {}, PATIENCE_MS).catch(() => {});
  }

  receive(message, buffers) {
    if (message.closed) return this.setStatus("closed");
    if (!message.id) return this.onPush(message);
    const request = this.waiting.get(message.id);
    if (!request) return;
    this.waiting.delete(message.id);
    clearTimeout(request.timer);
    if (request.timer) this.setStatus("up");
    if (message.error) request.reject(Object.assign(new Error(message.error), { disk: message.disk }));
    else request.resolve(buffers.length ? { ...message.result, buffers } : message.result);
  }

  setStatus(status) {
    const before = this.status;
    if (status === before || before === "closed") return;
    this.status = status;
    if (status === "down" || status === "closed") {
      for (const request of this.waiting.values()) {
        clearTimeout(request.timer);
        request.reject(lostConnection());
      }
      this.waiting.clear();
    }
    this.onStatus(status, before);
  }
}

const lostConnection = () => Object.assign(new Error("The connection to Python was lost."), { lost: true });

function socketTransport(link) {
  let socket;
  const unsent = [];
  function open() {
    socket = new WebSocket(`ws://${location.host}/socket${location.search}`);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      for (const text of unsent.splice(0)) socket.send(text);
      link.setStatus("up");
    };
    socket.onclose = () => {
      unsent.length = 0;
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
  const send = (text) => (socket.readyState === WebSocket.OPEN ? socket.send(text) : unsent.push(text));
  return { send: (message) => send(JSON.stringify(message)), isPage: true };
}

function widgetTransport(model, element) {
  return (link) => {
    const own = (view) => view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength);
    const listener = (message, buffers) => link.receive(message, (buffers ?? []).map(own));
    model.on("msg:custom", listener);
    // Only while in use, since each message makes the kernel look busy.
    const timer = setInterval(() => element.matches(":focus-within") && link.ping(), 2000);
    return {
      send(message) {
        try {
          model.send(message);
        } catch {
          link.setStatus("down");
        }
      },
      close() {
        clearInterval(timer);
        model.off("msg:custom", listener);
      },
    };
  };
}
