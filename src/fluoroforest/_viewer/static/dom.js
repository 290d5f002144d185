// Building elements. Text only ever enters as text nodes, so no name from the data can become markup.

function h(spec, props = {}, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.map((name) => `ff-${name}`));
  for (const [name, value] of Object.entries(props)) {
    if (name === "css") setCss(element, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "value") element.value = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child || child === 0));
  return element;
}

// Setting the same text again would have it laid out again.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function setCss(element, values) {
  for (const [name, value] of Object.entries(values)) element.style.setProperty(name, value);
}

const button = (label, onclick, props = {}) => h("button.button", { type: "button", onclick, ...props }, label);
const kbd = (key) => h("kbd.key", {}, key);
const swatch = (color) => h("span.swatch", { css: { background: color } });
const count = new Intl.NumberFormat("en").format;
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share) => (share > 0.99 ? ">99%" : `${Math.round(100 * share)}%`);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const rgb = (color) => [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));
const plain = (name) => name.toLowerCase().replace(/[\s_-]/g, "");

// `options` are [value, text] pairs.
function setOptions(select, options, value) {
  const signature = JSON.stringify(options);
  // Rebuilding would close the menu under the person's pointer.
  if (select.signature !== signature) fill(select, options.map(([value, text]) => h("option", { value }, text)));
  select.signature = signature;
  select.value = value;
  return select;
}

// Runs `work` one at a time; calls made meanwhile become one more run.
function latestOnly(work) {
  let running = false;
  let again = false;
  return async function run() {
    again = running;
    if (running) return;
    running = true;
    try {
      await work();
    } finally {
      running = false;
      if (again) run();
    }
  };
}
