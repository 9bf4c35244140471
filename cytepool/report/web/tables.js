// A table to sort, page through, copy and download.
// A column has a `title`, a `text` for each row, and `values` or else `labels` and `codes` to sort by.
// Where room is short, those with the highest `dropRank` are hidden first: a number is shown whole or not at all.

const SMALLEST_P = 300;
const textColumn = (title, { labels, codes }, dropRank) => ({ title, labels, codes, dropRank, text: (row) => labels[codes[row]] });
const numberColumn = (title, values, dropRank) => ({ title, values, dropRank, text: (row) => numberText(values[row], values.decimals) });
const pColumn = (title, values, dropRank, limit) => ({ title, values, dropRank, isP: true, text: (row) => pText(values[row], limit) });

// Adjusted p-values rise with the p-values, so a test has them as a table to look up, and sorts them as those.
function adjustedColumn(title, { p, adjusted }) {
  const at = new Map(Array.from(adjusted.p, (value, place) => [value, adjusted.values[place]]));
  return { ...pColumn(title, p), text: (row) => pText(at.get(p[row]) ?? NaN, SMALLEST_P) };
}

// Counts have commas on the page, and none in a download.
const readable = ({ values, text }, row) => (values?.decimals === 0 && text(row) ? withCommas(Math.round(values[row])) : text(row));

const breakable = (name) => name.split(/(?<=_)/).flatMap((piece) => [piece, piece.endsWith("_") && make("wbr")]);

function sortKeys({ labels, codes, values, isP }) {
  if (values instanceof Float64Array) { // Their ranks, since 32 bits cannot tell them all apart.
    const ranks = new Map(Array.from(values.slice().sort(), (value, rank) => [value, Number.isNaN(value) ? NaN : rank]));
    return Float32Array.from(values, (value) => ranks.get(value));
  }
  if (values) return isP ? values.map((value) => -value) : values;
  const { compare } = new Intl.Collator("en", { numeric: true }), ranks = new Float32Array(labels.length);
  upTo(labels.length).sort((a, b) => compare(labels[a], labels[b])).forEach((code, rank) => (ranks[code] = labels[code] ? rank : NaN));
  return new Float32Array(codes.length).map((_, row) => ranks[codes[row]]);
}

// The rows in order, with missing values last: a radix sort of the floats' bits, for half a million rows.
function ordered(column, descending = false) {
  const name = descending ? "falling" : "rising";
  if (column[name]) return column[name];
  const floats = sortKeys(column), n = floats.length, bits = new Uint32Array(floats.buffer), keys = new Uint32Array(n);
  let order = new Int32Array(n), next = new Int32Array(n);
  for (let row = 0; row < n; row++) {
    const key = bits[row] >>> 31 ? ~bits[row] : bits[row] | 0x80000000;
    keys[row] = Number.isNaN(floats[row]) ? 0xffffffff : descending ? ~key : key;
    order[row] = row;
  }
  for (const shift of [0, 16]) {
    const starts = new Int32Array(65537);
    for (let row = 0; row < n; row++) starts[((keys[row] >>> shift) & 0xffff) + 1]++;
    for (let digit = 1; digit < 65537; digit++) starts[digit] += starts[digit - 1];
    for (let i = 0; i < n; i++) next[starts[(keys[order[i]] >>> shift) & 0xffff]++] = order[i];
    [order, next] = [next, order];
  }
  return (column[name] = order);
}

function kept(rows, keep) {
  const found = new Int32Array(rows.length);
  let n = 0;
  for (let i = 0; i < rows.length; i++) if (keep(rows[i])) found[n++] = rows[i];
  return found.subarray(0, n);
}

// Draws the table in the element of this id, and returns the rows that it holds, in their order.
// The state's key of that id has the order and the page. Another `subject` starts on the first page again.
function drawTable(id, { columns, keep = () => true, sortBy, subject, noun, choose, pageRows = 15 }) {
  const root = byId(id), saved = state[id] ?? {};
  const named = columns.find((column) => column.title === saved.sort), sorted = named ?? sortBy;
  const descending = named ? saved.descending : Boolean(sorted.values && !sorted.isP);
  const rows = kept(ordered(sorted, descending), keep), page = saved.subject === subject ? (saved.page ?? 0) : 0;
  const first = page * pageRows, shown = [...rows.subarray(first, first + pageRows)];
  const change = (changes) => update({ [id]: { ...saved, subject, page: 0, ...changes } });
  const style = (column) => (column.values ? "n" : undefined);
  const heading = (column) => make("th",
    { scope: "col", class: column.isP ? "n p" : style(column), "aria-sort": column === sorted && (descending ? "descending" : "ascending") },
    make("button", { onclick: () => change({ sort: column.title, descending: column === sorted ? !descending : Boolean(column.values && !column.isP) }) }, column.title));
  const cell = (row, column, place) => make("td", { class: column.style?.(row) ?? style(column), "data-title": column.title },
    choose && !place ? make("button", { class: "link" }, breakable(column.text(row))) : readable(column, row));
  const line = (row) => make("tr", { "data-row": row, onclick: choose && (() => choose(row)) }, columns.map((column, place) => cell(row, column, place)));
  const table = make("table", { class: choose && "choices" }, make("thead", {}, make("tr", {}, columns.map(heading))), make("tbody", {}, shown.map(line)));
  const position = (rows.length > pageRows ? `${withCommas(first + 1)} to ${withCommas(first + shown.length)} of ` : "") + count(rows.length, noun);
  const turn = (text, step, isLast) => make("button", { onclick: () => isLast || change({ page: page + step }), "aria-disabled": `${isLast}` }, text);
  keepingFocus(root, () => {
    show(root, table, make("div", { class: "pager" },
      make("span", { class: "position", role: "status" }, position),
      rows.length > pageRows && [turn("Previous", -1, !page), turn("Next", 1, first + pageRows >= rows.length)],
      rows.length > 0 && exportButtons(id, columns, rows)));
    hideWhatDoesNotFit(table, columns);
  });
  return rows;
}

function hideWhatDoesNotFit(table, columns) {
  const isWide = () => table.offsetWidth > table.parentNode.clientWidth + 1;
  const droppable = upTo(columns.length).filter((place) => columns[place].dropRank).sort((a, b) => columns[b].dropRank - columns[a].dropRank || b - a);
  for (const place of droppable) if (isWide()) for (const line of table.rows) line.cells[place].hidden = true;
  if (isWide()) table.classList.add("stacked");
  const hidden = droppable.filter((place) => table.rows[0].cells[place].hidden).map((place) => columns[place].title);
  if (hidden.length) table.after(make("p", { class: "note" }, `No room here for ${hidden.reverse().join(", ")}. Copies and downloads have every column.`));
}

// The arrow keys move among the rows of a table, and choose them.
addEventListener("keydown", (event) => {
  const { key, target } = event;
  const line = target.closest?.(".choices tbody tr"), next = line && { ArrowDown: line.nextSibling, ArrowUp: line.previousSibling }[key];
  const button = next?.querySelector("button");
  if (!button) return;
  event.preventDefault();
  button.focus();
  if (line.closest("#gene-table")) button.click();
});
