// Copies and downloads of a table. A spreadsheet must make neither a date of SEPT2 nor a formula of =A1.

const SHEET_ROWS = 1048575;
const escapeMarkup = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const isNumber = (text) => text !== "" && Number.isFinite(Number(text));

// The heading and every row, as cells of {text, isName}.
function* cellsOf(columns, rows) {
  yield columns.map(({ title }) => ({ text: title, isName: true }));
  for (const row of rows) yield columns.map((column) => ({ text: column.text(row), isName: !column.values }));
}

// As cytepool writes its own tables: an apostrophe stands before what a spreadsheet would run.
function tabSeparated(lines) {
  const spellCell = ({ text, isName }) => {
    const safe = isName && /^'*(\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r])/.test(text) && !isNumber(text) && !/^[-+]$/.test(text) ? `'${text}` : text;
    return /["\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
  };
  return Array.from(lines, (cells) => `${cells.map(spellCell).join("\t")}\n`).join("");
}

// Spreadsheets paste the HTML form, in which names are marked as text.
function copy(lines) {
  const cell = ({ text, isName }) => `<td${isName ? ` style='mso-number-format:"\\@"'` : ""}>${escapeMarkup(text)}</td>`;
  document.oncopy = (event) => {
    event.clipboardData.setData("text/plain", tabSeparated(lines));
    event.clipboardData.setData("text/html", `<table>${lines.map((cells) => `<tr>${cells.map(cell).join("")}</tr>`).join("")}</table>`);
    event.preventDefault();
  };
  const isDone = document.execCommand("copy");
  document.oncopy = null;
  return isDone;
}

// A zip archive of texts by name. A gzip stream holds the deflated bytes, their checksum and their length.
async function zip(files) {
  const numbers = (...values) => new Uint16Array(values), wide = (value) => new Uint32Array([value]);
  const body = [], directory = [];
  for (const [name, parts] of Object.entries(files)) {
    const gzip = await transformed(new CompressionStream("gzip"), ['<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n', ...parts]);
    const data = gzip.subarray(10, -8), start = new Blob(body).size;
    const facts = [numbers(20, 0, 8, 0, 33), gzip.subarray(-8, -4), wide(data.length), gzip.subarray(-4), numbers(name.length, 0)];
    body.push("PK\x03\x04", ...facts, name, data);
    directory.push("PK\x01\x02", numbers(20), ...facts, numbers(0, 0, 0, 0, 0), wide(start), name);
  }
  const n = Object.keys(files).length, sizes = [directory, body].map((parts) => wide(new Blob(parts).size));
  return new Blob([...body, ...directory, "PK\x05\x06", numbers(0, 0, n, n), ...sizes, numbers(0)]);
}

// Text is in the shared table, since R's openxlsx garbles inline text.
function workbook(lines, width) {
  const SCHEMAS = "http://schemas.openxmlformats.org", MAIN = `xmlns="${SCHEMAS}/spreadsheetml/2006/main"`;
  const RELATION = `${SCHEMAS}/officeDocument/2006/relationships`, texts = new Map();
  const letters = (place) => (place >= 26 ? letters(Math.floor(place / 26) - 1) : "") + String.fromCharCode(65 + (place % 26));
  const rows = Array.from(lines, (cells, row) => `<row r="${row + 1}">${cells.map(({ text, isName }, place) => {
    const at = `r="${letters(place)}${row + 1}"`;
    if (text === "") return "";
    if (!isName && isNumber(text)) return `<c ${at}><v>${Number(text)}</v></c>`;
    if (!texts.has(text)) texts.set(text, texts.size);
    return `<c ${at} s="1" t="s"><v>${texts.get(text)}</v></c>`;
  }).join("")}</row>`);
  const code = (letter) => `_x${letter.charCodeAt(0).toString(16).padStart(4, "0").toUpperCase()}_`;
  const item = (text) => `<si><t xml:space="preserve">${escapeMarkup(text).replace(/[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[\da-f]{4}_)/gi, code)}</t></si>`;
  const relations = (...targets) => [`<Relationships xmlns="${SCHEMAS}/package/2006/relationships">`,
    ...targets.map(([type, target], i) => `<Relationship Id="rId${i + 1}" Type="${RELATION}/${type}" Target="${target}"/>`), "</Relationships>"];
  const parts = [["worksheet", "worksheets/sheet1.xml"], ["styles", "styles.xml"], ["sharedStrings", "sharedStrings.xml"]];
  const format = (id) => `<xf numFmtId="${id}" fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"/>`;
  return zip({
    "[Content_Types].xml": [`<Types xmlns="${SCHEMAS}/package/2006/content-types">`,
      '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/><Default Extension="xml" ContentType="application/xml"/>',
      ...[["sheet.main", "workbook.xml"], ...parts].map(([type, name]) =>
        `<Override PartName="/xl/${name}" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.${type}+xml"/>`), "</Types>"],
    "_rels/.rels": relations(["officeDocument", "xl/workbook.xml"]),
    "xl/_rels/workbook.xml.rels": relations(...parts),
    "xl/workbook.xml": [`<workbook ${MAIN} xmlns:r="${RELATION}"><sheets><sheet name="Table" sheetId="1" r:id="rId1"/></sheets></workbook>`],
    "xl/worksheets/sheet1.xml": [`<worksheet ${MAIN}><cols><col min="1" max="${width}" width="18" customWidth="1"/></cols><sheetData>`, rows.join(""), "</sheetData></worksheet>"],
    "xl/styles.xml": [`<styleSheet ${MAIN}><fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>`,
      '<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>',
      '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>',
      '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>',
      `<cellXfs count="2">${format(0)}${format(49)}</cellXfs>`,
      '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'],
    "xl/sharedStrings.xml": [`<sst ${MAIN} uniqueCount="${texts.size}">`, Array.from(texts.keys(), item).join(""), "</sst>"],
  });
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// Each acts on all of `rows`, and not only on the page of them that is in sight.
function exportButtons(name, columns, rows) {
  const said = make("span", { class: "note", role: "status" }), lines = () => cellsOf(columns, rows);
  const copied = (cells, what) => (said.textContent = copy(cells) ? `Copied ${what}.` : "This browser refused to copy.");
  const actions = {
    "Copy names": () => {
      const names = [...new Set(Array.from(rows, columns[0].text))];
      copied(names.map((text) => [{ text, isName: true }]), count(names.length, "name"));
    },
    "Copy table": () => copied([...lines()], count(rows.length, "row")),
    "Excel": async () => {
      if (rows.length > SHEET_ROWS) said.textContent = `A sheet holds ${withCommas(SHEET_ROWS)} rows. Show fewer, or download the text.`;
      else download(`${name}.xlsx`, await workbook(lines(), columns.length));
    },
    "TSV": () => download(`${name}.tsv`, new Blob([tabSeparated(lines())])),
  };
  const button = ([text, onclick]) => make("button", { onclick, class: text.startsWith("Copy") ? undefined : "download" }, text);
  return make("span", { class: "exports" }, said, Object.entries(actions).map(button));
}
