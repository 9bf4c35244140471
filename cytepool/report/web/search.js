// Finds genes by name, and says what became of each: tested, left out and why, or not in the study.

// Case, quotes and the version of an Ensembl or RefSeq id do not matter.
const searchKey = (name) => name.trim().toLowerCase().replace(/^["'](.*)["']$/, "$1").replace(/^((?:ens[a-z]*|[nx][mrp]_)\d+)\.\d+$/, "$1");
const LIKE_A_DATE = /^(\d{1,2}[-/ ](jan|feb|mar|apr|sep|oct|nov|dec)|(mar|sep|oct|dec)-\d\d$|\d+[-/]\d+[-/]\d+$)/i;

function nameIndex(genes) {
  if (genes.index) return genes.index;
  genes.index = new Map();
  for (const { labels } of genes.columns) labels.forEach((name, gene) => {
    const key = searchKey(name), found = genes.index.get(key);
    if (key && found?.at(-1) !== gene) found ? found.push(gene) : genes.index.set(key, [gene]);
  });
  return genes.index;
}

// Each name of a query with its genes. A line or a cell is split further only if it is not itself a name.
// A word with a star, or a lone word that is no name, finds the names that contain it.
function findGenes(genes, query) {
  const index = nameIndex(genes), known = (text) => index.has(searchKey(text));
  let words = [query];
  for (const separator of [/[\r\n\t]/, /[,;]/]) words = words.flatMap((text) => (known(text) ? [text] : text.split(separator)));
  words = words.flatMap((text) => (known(text) || !text.split(/\s+/).some(known) ? [text] : text.split(/\s+/)));
  words = [...new Set(words.map((word) => word.trim()).filter(Boolean))];
  return words.map((name) => {
    if (known(name) || (words.length > 1 && !name.includes("*"))) return { name, genes: index.get(searchKey(name)) ?? [] };
    const piece = searchKey(name.replaceAll("*", "")), found = new Set();
    for (const [key, own] of index) if (key.includes(piece)) for (const gene of own) found.add(gene);
    return { name, genes: [...found], isPartial: found.size > 0 };
  });
}

function geneMask(genes, found) {
  const mask = new Uint8Array(genes.columns[0].labels.length).fill(found.length ? 0 : 1);
  for (const each of found) for (const gene of each.genes) mask[gene] = 1;
  return mask;
}

// Why a gene has no row in a cell type.
function whyLeftOut({ genes, rows }, gene, part) {
  return rows.reasons[rows.leftOut[part * genes.columns[0].labels.length + gene]];
}

// The lines that tell of each name. `whyUntested(row)` is empty for a row with a result.
function searchReport(study, found, { part, shown, whyUntested, clear }) {
  if (!found.length) return [];
  const { genes, rows, noun } = study, wanted = geneMask(genes, found), lines = new Map();
  const tested = new Uint8Array(wanted.length), visible = new Uint8Array(wanted.length), reasons = new Map();
  for (let row = 0; row < rows.gene.length; row++) {
    const gene = rows.gene[row];
    if (!wanted[gene]) continue;
    if (part >= 0 && rows.part[row] !== part) tested[gene] |= whyUntested(row) ? 0 : 2;
    else if (whyUntested(row)) reasons.set(gene, whyUntested(row));
    else tested[gene] |= 1;
  }
  for (const row of shown) visible[rows.gene[row]] = 1;
  const HIDDEN = "Tested, but hidden by the filters", parts = part >= 0 ? [part] : upTo(rows.parts.length);
  const fate = (gene) => {
    if (tested[gene] & 1) return visible[gene] ? "Tested" : HIDDEN;
    const where = tested[gene] ? ` in ${rows.parts[part].name}, though tested in other cell types` : "";
    if (reasons.has(gene)) return `Not tested${where}, ${reasons.get(gene)}`;
    return `Left out${where}, ${[...new Set(parts.map((each) => whyLeftOut(study, gene, each)))].join(", or ")}`;
  };
  const add = (text, name) => (lines.get(text) ?? lines.set(text, []).get(text)).push(name);
  for (const { name, genes: own, isPartial } of found) {
    if (!own.length) add(LIKE_A_DATE.test(name) ? "Not in the study, and perhaps turned into a date by a spreadsheet" : genes.unknown, name);
    const fates = new Map();
    for (const text of own.map(fate)) fates.set(text, (fates.get(text) ?? 0) + 1);
    if (isPartial && !name.includes("*")) add(`No ${noun} has exactly this name`, name);
    for (const [text, n] of fates) add(text, isPartial ? `${count(n, noun)} containing “${name.replaceAll("*", "")}”` : name);
  }
  return Array.from(lines, ([text, names]) =>
    make("li", {}, make("b", {}, `${text}: `), names.join(", "), text === HIDDEN && [" ", link("Clear the filters", clear)]));
}
