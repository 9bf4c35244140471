// The page's data, as packing.py wrote it, and the helpers that every part uses.
// Text from the study only ever enters the page through `make` and `textContent`, so it is never read as markup.

const byId = (id) => document.getElementById(id);
const withCommas = (number) => number.toLocaleString("en");
const count = (number, noun) => `${withCommas(number)} ${noun}${number === 1 ? "" : "s"}`;
const upTo = (n, from = 0) => Array.from({ length: n }, (_, i) => from + i);
const shorten = (text, most) => (text.length > most ? `${text.slice(0, Math.max(1, most - 1))}…` : text);

function fill(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}
const make = (tag, properties = {}, ...children) => fill(document.createElement(tag), properties, children);
const show = (element, ...children) => element.replaceChildren(...children.flat().filter(Boolean));
const link = (text, onclick) => make("button", { class: "link", onclick }, text);

// Draws inside `root` again. The button that had the keyboard's focus gets it back.
function keepingFocus(root, draw) {
  const focused = root.contains(document.activeElement) && document.activeElement.textContent;
  draw();
  if (focused) [...root.querySelectorAll("button")].find((button) => button.textContent === focused)?.focus({ preventScroll: true });
}

// Some bytes, after a stream has compressed or decompressed them.
async function transformed(transform, parts) {
  return new Uint8Array(await new Response(new Blob(parts).stream().pipeThrough(transform)).arrayBuffer());
}

function decodeBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < letters.length; i++) bytes[i] = letters.charCodeAt(i);
  return bytes;
}

// An array of the Packer's: its `reals` (8 bytes wide), its `codes`, or its `numbers`, which have `decimals` and in which a code of zero is missing.
function unpacked(bytes, { width, offset, decimals }) {
  if (width === 8) return new Float64Array(bytes.buffer);
  const n = bytes.length / width;
  let codes = bytes;
  if (width > 1) {
    codes = new Uint32Array(n);
    for (let rank = 0; rank < width; rank++) for (let i = 0; i < n; i++) codes[i] |= bytes[rank * n + i] << (8 * rank);
  }
  if (decimals === undefined) return codes;
  const values = new Float32Array(n), unit = 10 ** decimals;
  for (let i = 0; i < n; i++) values[i] = codes[i] ? (codes[i] + offset) / unit : NaN;
  return Object.assign(values, { decimals });
}

async function readData() {
  const { textContent, dataset } = byId("data"), payload = decodeBase64(textContent), waiting = [];
  const inflate = (start, end) => transformed(new DecompressionStream("deflate"), [payload.subarray(start, end)]);
  const parse = (bytes, reviver) => JSON.parse(new TextDecoder().decode(bytes), reviver);
  const data = parse(await inflate(Number(dataset.start)), function (key, value) {
    if (value?.packed) waiting.push(inflate(...value.packed).then((bytes) => (this[key] = value.width ? unpacked(bytes, value) : parse(bytes))));
    return value;
  });
  await Promise.all(waiting);
  return data;
}

// Numbers are stored cut off after one more decimal than is shown, so a final 5 rounds outwards.
function numberText(value, decimals) {
  if (Number.isNaN(value)) return "";
  const shown = Math.max(0, decimals - 1);
  const size = Math.round(decimals > 0 ? Math.round(Math.abs(value) * 10 ** decimals) / 10 : Math.abs(value)) / 10 ** shown;
  return (value < 0 && size ? "-" : "") + size.toFixed(shown);
}

// A probability from minus its log10, which reaches below the smallest float.
function pText(minusLog, limit = Infinity) {
  if (Number.isNaN(minusLog)) return "";
  if (minusLog >= limit) return `<1e-${limit}`;
  if (minusLog <= 3) return (10 ** -minusLog).toPrecision(2);
  const power = Math.ceil(minusLog), [digits, carry] = (10 ** (power - minusLog)).toExponential(1).split("e");
  return `${digits}e${Number(carry) - power}`;
}

// What the reader has chosen. It is kept with the page's place in the history, and all else is drawn from it.
const state = { test: 0, part: -1, query: "", direction: "", level: "", size: "", plot: "volcano", gene: -1 };
const views = [];

// `draw` runs whenever one of these keys of the state has changed.
const view = (keys, draw) => views.push({ keys, draw });

function update(changes = {}) {
  Object.assign(state, changes);
  for (const each of views) {
    const seen = JSON.stringify(each.keys.map((key) => state[key]));
    if (seen !== each.seen) each.draw();
    each.seen = seen;
  }
  for (const control of document.querySelectorAll("[data-state]")) {
    const value = String(state[control.dataset.state] ?? "");
    if (control.value !== value && !control.validity.badInput) control.value = value;
  }
  history.replaceState({ ...state }, "");
}

// Fills the menus of one key of the state with [value, text] pairs, and hides them if there is no choice.
function menu(key, options) {
  for (const select of document.querySelectorAll(`select[data-state="${key}"]`)) {
    show(select, options.map(([value, text]) => new Option(text, value)));
    select.closest("label").hidden = options.length < 2;
  }
  if (!options.some(([value]) => value === state[key])) state[key] = options[0]?.[0];
}
