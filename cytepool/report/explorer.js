// The table that can be searched and sorted. It reads what packing.py writes, and sets users' text only as text.

const PAGE_ROWS = 25, MOST_MARKED = 200;
const element = (id) => document.getElementById(id);
const description = JSON.parse(element("description").textContent);
const state = { table: null, column: null, descending: true, order: null, rows: null, page: 0 };

async function unpack(index) {
  const text = atob(document.querySelectorAll(".block")[index].textContent), packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer()), n = bytes.length / 4, numbers = new Int32Array(n);
  for (let i = 0; i < n; i++) numbers[i] = bytes[i] | (bytes[n + i] << 8) | (bytes[2 * n + i] << 16) | (bytes[3 * n + i] << 24);
  return numbers;
}

// Every column has a whole number for each row in `codes`: a place in its `labels`, or else its scaled `values`.
async function openTable(index) {
  const [allFeatures, numbers] = await Promise.all([unpack(0), unpack(index + 1)]);
  const { parts, columns } = description.tables[index], size = numbers.length / columns.length;
  const features = new Int32Array(size), partOf = new Int32Array(size);
  let row = 0, start = 0;
  description.parts.forEach((part, place) => {
    if (parts.includes(place)) {
      features.set(allFeatures.subarray(start, start + part.size), row);
      partOf.fill(place, row, (row += part.size));
    }
    start += part.size;
  });
  const own = columns.map((column, place) => {
    const codes = numbers.subarray(place * size, (place + 1) * size), unit = 10 ** column.decimals;
    const values = column.labels ? null : new Float64Array(codes).map((code) => (code === description.missing ? NaN : code / unit));
    return { ...column, codes, values };
  });
  const names = description.names.map((column) => ({ ...column, kind: "text", codes: features }));
  const cellType = { title: "cell type", kind: "text", labels: description.parts.map((part) => part.name), codes: partOf };
  const roles = Object.fromEntries(own.map((column) => [column.role, column]));
  return { size, features, partOf, roles, own, columns: [...names, ...(cellType.labels[0] === null ? [] : [cellType]), ...own] };
}

function cellText(column, row) {
  if (column.labels) return column.labels[column.codes[row]];
  const value = column.values[row];
  if (Number.isNaN(value)) return "";
  if (column.kind !== "p") return value.toFixed(Math.max(0, column.decimals));
  if (column.codes[row] === 2 ** 31 - 1) return "< 1e-300";
  if (value <= 3) return (10 ** -value).toPrecision(2);
  const [digits, carry] = (10 ** (Math.ceil(value) - value)).toExponential(1).split("e");
  return `${digits}e${Number(carry) - Math.ceil(value)}`;
}

// A row's rank and its number make one key, so that the browser's own numeric sort does the work.
function sortRows() {
  const { table: { size }, column, descending } = state;
  let rankOf = (code) => (column.kind === "p" ? -code : code);
  if (column.labels) {
    const { compare } = new Intl.Collator("en", { numeric: true }), ranks = [];
    [...column.labels.keys()].sort((a, b) => compare(column.labels[a], column.labels[b])).forEach((code, rank) => (ranks[code] = rank));
    rankOf = (code) => ranks[code];
  }
  const keys = new BigInt64Array(size), halves = new Int32Array(keys.buffer);
  column.codes.forEach((code, row) => {
    halves[2 * row] = row;
    halves[2 * row + 1] = code === description.missing ? 2 ** 31 - 1 : descending ? -rankOf(code) : rankOf(code);
  });
  keys.sort();
  state.order = new Int32Array(size).map((_, place) => halves[2 * place]);
}

// Whether each feature matches. A word is sought within the names, and in a list or in quotes it is a whole name.
function matches(query) {
  const words = query.split(",").map((word) => word.trim()), exact = new Set([...words, query.replace(/^"(.*)"$/, "$1")]);
  const test = (label) => label !== "" && (exact.has(label) || label.includes(query));
  return description.names[0].labels.map((_, feature) => description.names.some(({ labels }) => test(labels[feature].toLowerCase())));
}

function filterRows() {
  const { features, partOf, roles } = state.table, part = element("part").value, query = element("search").value.trim().toLowerCase();
  const callOf = (row) => roles.call.labels[roles.call.codes[row]] || "none", found = query ? matches(query) : null;
  const onlySignificant = roles.call && element("significant").checked, place = Number(part);
  const inPart = part === "" ? state.order : state.order.filter((row) => partOf[row] === place);
  state.rows = inPart.filter((row) => (!found || found[features[row]]) && (!onlySignificant || callOf(row) !== "none"));
  showPage(0);
  const marked = query && state.rows.length <= MOST_MARKED ? state.rows : [], picture = `${part} ${marked}`;
  if (picture !== state.table.picture) drawCharts(inPart, marked, callOf);
  state.table.picture = picture;
}

function drawCharts(rows, marked, callOf) {
  const { roles: { effect, mean, p }, columns, own } = state.table;
  const nameOf = (row) => columns.slice(0, -own.length).map((column) => cellText(column, row)).join("  ");
  const choose = (row) => {
    element("search").value = row === undefined ? "" : `"${cellText(columns[0], row)}"`;
    filterRows();
  };
  const points = { rows, marked, callOf, nameOf, choose };
  const charts = {
    volcano: effect && ((canvas) => scatter(canvas, effect, { ...p, title: "-log10 p-value" }, points)),
    difference: effect && ((canvas) => scatter(canvas, mean, effect, points)),
    histogram: p && ((canvas) => histogram(canvas, p.values, rows)),
  };
  for (const [id, draw] of Object.entries(charts)) {
    element(id).hidden = !draw;
    draw?.(element(id).firstChild);
  }
}

function showPage(page) {
  const { rows, table } = state, body = element("features").tBodies[0], first = page * PAGE_ROWS;
  const last = Math.min(rows.length, first + PAGE_ROWS), spell = (number) => number.toLocaleString("en");
  state.page = page;
  body.replaceChildren();
  for (const row of rows.subarray(first, last)) {
    const line = body.insertRow();
    for (const column of table.columns) Object.assign(line.insertCell(), { textContent: cellText(column, row), className: column.kind });
  }
  element("position").textContent = rows.length ? `${spell(first + 1)} to ${spell(last)} of ${spell(rows.length)}` : "No feature matches. It may have been left out: see below.";
  element("previous").disabled = page === 0;
  element("next").disabled = last === rows.length;
}

function sortBy(column) {
  state.descending = column === state.column ? !state.descending : column.kind === "number";
  state.column = column;
  [...element("features").tHead.rows[0].cells].forEach((cell, place) => {
    cell.ariaSort = state.table.columns[place] !== column ? "none" : state.descending ? "descending" : "ascending";
  });
  sortRows();
  filterRows();
}

async function showTable() {
  const index = element("test").selectedIndex;
  element("explorer").ariaBusy = "true";
  const table = await openTable(index);
  if (index !== element("test").selectedIndex) return;
  state.table = table;
  const headings = table.columns.map((column) => {
    const cell = Object.assign(document.createElement("th"), { scope: "col", className: column.kind });
    cell.append(Object.assign(document.createElement("button"), { textContent: column.title, onclick: () => sortBy(column) }));
    return cell;
  });
  element("features").tHead.rows[0].replaceChildren(...headings);
  element("significant").parentNode.hidden = !table.roles.call;
  description.parts.forEach((_, place) => (element("part").options[place + 1].disabled = !description.tables[index].parts.includes(place)));
  if (element("part").selectedOptions[0].disabled) element("part").value = "";
  sortBy(table.roles.p ?? table.own[0]);
  element("explorer").ariaBusy = "false";
}

description.tables.forEach((table) => element("test").add(new Option(table.title)));
description.parts.forEach((part, place) => element("part").add(new Option(part.name, place)));
element("part").parentNode.hidden = description.parts.length < 2;
element("test").onchange = showTable;
element("part").onchange = element("significant").onchange = element("search").oninput = () => state.table && filterRows();
element("previous").onclick = () => showPage(state.page - 1);
element("next").onclick = () => showPage(state.page + 1);
showTable();
