// The tests: the overview of cell types, and the plots, the filters and the table of genes.

const CALLS = ["", "down", "up", "changed"], TOP_LISTED = 5, TOP_NAMED = 10, TOP_MAPPED = 30;
const geneName = ({ columns }, gene) => columns[0].labels[gene] || columns[1]?.labels[gene] || "";
const callStyle = (test, row) => CALLS[test.call[row]] || "none";
const changeTitle = (test, change) => (test.isJoint ? `largest ${change}` : change);
const changeColumn = (test, change) => ({ ...numberColumn(changeTitle(test, change), test.effect), style: (row) => `n ${callStyle(test, row)}` });
const callColumn = (test) => ({ ...textColumn("significant", { labels: CALLS, codes: test.call }, 1), style: (row) => callStyle(test, row) });

// The columns that say whose row it is. `rows` gets each row's cell type.
function nameColumns({ genes, rows }) {
  rows.part = new Uint16Array(rows.gene.length);
  rows.parts.forEach(({ start, size }, place) => rows.part.fill(place, start, start + size));
  const names = genes.columns.map(({ title, labels }, place) =>
    textColumn(title, { labels: place ? labels : labels.map((_, gene) => geneName(genes, gene)), codes: rows.gene }, place && 5 + place));
  const cellTypes = textColumn("cell type", { labels: rows.parts.map(({ name }) => name), codes: rows.part });
  return rows.parts[0].name === null ? names : [...names, cellTypes];
}

function prepareTests(data) {
  const names = nameColumns(data), mean = numberColumn(data.words.mean, data.rows.mean, 4);
  for (const test of data.tests) {
    const { effect, margin, status } = test;
    const limit = (sign) => Object.assign(effect.map((value, row) => value + sign * margin[row]), { decimals: effect.decimals });
    test.byP = pColumn("p-value", test.p, data.words.adjusted && 3);
    test.byAdjusted = data.words.adjusted ? adjustedColumn(data.words.adjusted, test) : test.byP;
    test.table = [...new Set([
      ...names,
      changeColumn(test, data.words.change),
      ...test.estimates.map(({ title: own, values }) => numberColumn(own, values, 2)),
      ...(data.showsLimits && margin ? [-1, 1].map((sign) => numberColumn(`${data.confidence} ${sign < 0 ? "lower" : "upper"} limit`, limit(sign), 2)) : []),
      mean, test.byP, test.byAdjusted, callColumn(test),
      ...(status.labels.some(Boolean) ? [textColumn("note", status, 5)] : []),
    ])];
    test.whyUntested = (row) => (Number.isNaN(test.p[row]) ? status.labels[status.codes[row]] || "no p-value" : "");
  }
  menu("test", data.tests.map(({ title }, place) => [place, title]));
  menu("part", data.rows.parts.length > 1 ? [[-1, "All cell types"], ...data.rows.parts.map(({ name }, place) => [place, name])] : [[-1, ""]]);
  const wording = data.words.adjusted ?? "p-value";
  menu("level", [["", `All ${data.noun}s`], ["called", "Significant"], ...data.levels.map((level, place) => [`${place + 1}`, `${wording} ≤ ${level}`])]);
  for (const button of document.querySelectorAll("[data-test]")) {
    const place = Number(button.dataset.test), test = data.tests[place], { gene, part } = data.rows;
    button.onclick = () => goTo(byId("cell-types") ? "cell-types" : "genes", { test: place });
    const top = topRows(test.counts.significant.some(Boolean) ? ordered(test.byP) : [], (row) => test.call[row], gene, TOP_LISTED);
    const open = (row) => () => [goTo("genes", { test: place, part: -1 }), chooseGene(gene[row], part[row])];
    if (top.length) button.parentNode.append(make("p", {}, "Top: ", top.flatMap((row, i) => [i ? ", " : "", link(geneName(data.genes, gene[row]), open(row))])));
  }
  view(["test"], () => {
    for (const each of document.querySelectorAll(".comparison")) each.textContent = data.tests[state.test].text;
  });
}

function goTo(section, changes) {
  update(changes);
  byId(section).scrollIntoView();
  byId(section).focus({ preventScroll: true });
}

function startOverview({ tests, rows, noun }) {
  view(["test", "overview-table", "width"], () => {
    const test = tests[state.test], whole = (values) => Object.assign(Float32Array.from(values), { decimals: 0 });
    const tally = (title, values, dropRank) => numberColumn(title, whole(values.map((value) => value ?? NaN)), dropRank);
    const names = textColumn("cell type", { labels: rows.parts.map(({ name }) => name), codes: upTo(rows.parts.length) });
    const significant = tally("significant", test.counts.significant), sides = test.isJoint ? [] : ["down", "up"];
    const notes = { labels: rows.parts.map((_, part) => test.skipped[part] ? `Not tested: ${test.skipped[part]}` : ""), codes: names.codes };
    drawTable("overview-table", {
      columns: [names, tally("samples", rows.parts.map((part) => part.samples), 2), tally(`${noun}s tested`, test.counts.tested, 1), significant,
        ...sides.map((side) => ({ ...tally(side, test.counts[side]), style: () => `n ${side}` })),
        ...(notes.labels.some(Boolean) ? [textColumn("note", notes)] : [])],
      sortBy: significant, noun: "cell type", pageRows: 30, choose: (part) => goTo("genes", { part }),
    });
    const most = Math.max(1, ...test.counts.significant), table = byId("overview-table").firstChild;
    table.rows[0].append(make("td", { class: "tally" }));
    for (const line of table.tBodies[0].rows) {
      const bar = (side, style = side) => make("i", { class: style, style: `width:${(100 * test.counts[side][line.dataset.row]) / most}%` });
      line.append(make("td", { class: "tally" }, test.isJoint ? bar("significant", "changed") : sides.map((side) => bar(side))));
    }
  });
}

function startExplorer(data) {
  const { rows, genes, tests, noun } = data, FILTERS = ["test", "part", "query", "direction", "level", "size"];
  const inPart = (row) => state.part < 0 || rows.part[row] === state.part;
  const choose = (row) => {
    chooseGene(rows.gene[row], rows.part[row]);
    const { top, bottom } = byId("gene").getBoundingClientRect();
    if (top > innerHeight - 100 || bottom < 100) byId("gene").scrollIntoView();
  };
  let found = [], keep, plot, toName;

  view(["part"], () => { // The parts that show one cell type at a time follow the one that is chosen here.
    const name = rows.parts[state.part]?.name, place = data.variance?.rows.parts.findIndex((each) => each.name === name);
    if (name) Object.assign(state, { samplePart: state.part, trendPart: state.part }, place >= 0 && { variancePart: place });
  });
  view(["query"], () => {
    found = findGenes(genes, state.query);
    data.wanted = geneMask(genes, found);
  });
  view([...FILTERS, "gene-table", "width"], () => {
    const test = tests[state.test], { wanted } = data, { effect, call, passed } = test;
    const sign = test.isJoint ? 0 : Number(state.direction), size = Math.fround(Math.abs(state.size) || 0), level = Number(state.level);
    const onlyCalled = state.level === "called", { part } = state, rowGene = rows.gene, rowPart = rows.part;
    keep = (row) => wanted[rowGene[row]] && (part < 0 || rowPart[row] === part) && (!sign || sign * effect[row] > 0) &&
      (!size || Math.abs(effect[row]) >= size) && (onlyCalled ? call[row] : !level || passed[row] >= level);
    menu("direction", test.isJoint ? [[state.direction, ""]] : [["", "Up or down"], ["1", `Up: ${test.positive || "positive"}`], ["-1", `Down: ${test.negative || "negative"}`]]);
    const subject = JSON.stringify(FILTERS.map((key) => state[key]));
    const shown = drawTable("gene-table", { columns: test.table, keep, sortBy: test.byP, subject, noun: rows.parts.length > 1 && part < 0 ? "row" : noun, choose });
    const clear = () => update({ direction: "", level: "", size: "" });
    show(byId("fates"), searchReport(data, found, { part, shown, whyUntested: test.whyUntested, clear }));
    byId("skipped").textContent = test.skipped[part] ? `${rows.parts[part].name} has no such test: ${test.skipped[part]}.` : "";
  });
  view([...FILTERS, "width"], () => {
    const { effect, p, byP, isJoint } = tests[state.test], top = (passes, most) => topRows(ordered(byP), (row) => passes(row) && keep(row) && p[row] >= 0, rows.gene, most);
    data.top = top(() => true, TOP_MAPPED);
    toName = found.length ? data.top : [1, -1].flatMap((sign) => (!isJoint && sign === -state.direction ? [] : top((row) => sign * effect[row] > 0, TOP_NAMED / 2)));
    drawTopGenes(data, choose);
  });
  view(["test", "part", "plot", "width"], () => (plot = drawVolcano(data, choose)));
  view([...FILTERS, "plot", "gene", "genePart", "partWhenChosen", "queryWhenChosen", "gene-table", "width"], () => {
    const { row } = chosenGene(data), at = (each) => ({ x: plot.across(plot.x[each]), y: plot.up(plot.y[each]) });
    const isDrawn = (each) => each !== undefined && inPart(each) && !Number.isNaN(plot.x[each] + plot.y[each]);
    const named = [...new Set([row, ...toName])].filter(isDrawn);
    show(plot.marks, named.map((each) => shape("circle", { cx: at(each).x, cy: at(each).y, r: each === row ? 6 : 2.5, class: each === row ? "ring chosen" : "ring" })));
    nameDots({ ...plot, svg: plot.marks }, named.map((each) => ({ ...at(each), name: geneName(genes, rows.gene[each]) })));
    for (const line of byId("gene-table").querySelectorAll("tbody tr")) line.setAttribute("aria-current", Number(line.dataset.row) === row);
  });
  view(["test", "part", "width"], () => drawPValues(data));
}

// The first rows that pass, one for each gene.
function topRows(order, passes, geneOf, most) {
  const top = new Map();
  for (let i = 0; i < order.length && top.size < most; i++) {
    if (passes(order[i]) && !top.has(geneOf[order[i]])) top.set(geneOf[order[i]], order[i]);
  }
  return [...top.values()];
}

// Where the rows of the chosen cell type, or of all, start and end.
function chosenRange({ parts, gene }) {
  return state.part < 0 ? [0, gene.length] : [parts[state.part].start, parts[state.part].start + parts[state.part].size];
}

// The volcano, or the change against the mean.
function drawVolcano({ tests, rows, genes, words }, choose) {
  const test = tests[state.test], root = byId("cloud"), isVolcano = state.plot === "volcano", [start, end] = chosenRange(rows);
  const range = (values) => extent(values.subarray(start, end)), reach = Math.max(...range(test.effect).map(Math.abs));
  const change = { values: test.effect, range: [-reach, reach], title: changeTitle(test, words.change) };
  const [x, y] = isVolcano ? [change, { values: test.p, range: [0, 1.02 * range(test.p)[1]], title: "-log10 p-value" }]
    : [{ values: rows.mean, range: range(rows.mean), title: words.mean }, change];
  const plot = frame(roomIn(root), 340, x, y);
  plot.svg.append(stroke(isVolcano ? `M${plot.across(0)} ${plot.top}V${plot.bottom}` : `M${plot.left} ${plot.up(0)}H${plot.right}`, "axis dashed"));
  const points = scatter(plot, x.values, y.values, thinned(plot, x.values, y.values, start, end, test.p), (row) => callStyle(test, row));
  const tell = (row) => [geneName(genes, rows.gene[row]), rows.parts[rows.part[row]].name,
    `${change.title} ${numberText(test.effect[row], test.effect.decimals)}`, `${test.byAdjusted.title} ${test.byAdjusted.text(row)}`].filter(Boolean).join("\n");
  pointAt(plot.svg, points, tell, choose);
  const tally = (name) => test.counts[name].reduce((sum, each, part) => sum + (state.part < 0 || part === state.part ? each : 0), 0);
  const side = (name, meaning) => [name, `${withCommas(tally(name))} ${name}${meaning ? `: ${meaning}` : ""}`];
  const sides = test.isJoint ? [["changed", `${withCommas(tally("significant"))} changed`]] : [side("down", test.negative), side("up", test.positive)];
  show(root, plot.svg, legend([...sides, ["none", `${withCommas(tally("tested") - tally("significant"))} not significant`]]));
  return { ...plot, x: x.values, y: y.values, marks: plot.svg.appendChild(shape("g")) };
}

function drawPValues({ tests, rows, noun }) {
  const { p, title } = tests[state.test], counts = new Array(20).fill(0), [start, end] = chosenRange(rows);
  const bins = Uint8Array.from(upTo(1400), (thousandths) => 20 * 10 ** (-(thousandths + 0.5) / 1000));
  for (let row = start; row < end; row++) if (p[row] >= 0) counts[bins[Math.min(1399, Math.round(1000 * p[row]))]]++;
  const level = counts.reduce((sum, each) => sum + each) / counts.length;
  show(byId("p-values"), bars(roomIn(byId("p-values")), counts, () => "c0", { title: `p-value of ${title}` }, `${noun}s`, level).svg);
}

// A heat map of the most significant genes of the table: by sample in one cell type, and else by cell type.
function drawTopGenes(data, choose) {
  const { rows, genes, tests, samples, noun } = data, test = tests[state.test], root = byId("heat-map");
  const part = rows.parts.length > 1 ? state.part : 0, bySample = part >= 0 && data.top.some((row) => valuesOf(data, row));
  const top = data.top.filter((row) => !bySample || valuesOf(data, row)).sort((a, b) => Math.sign(test.effect[b]) - Math.sign(test.effect[a]));
  const common = { rows: top.map((row) => geneName(genes, rows.gene[row])), choose: (place) => choose(top[place]) };
  const caption = (text) => make("figcaption", {}, `The ${top.length > 1 ? `${top.length} most significant ${noun}s` : `only ${noun}`} of the table above${text}`);
  if (!top.length) return show(root, make("figcaption", {}, `The table above has no tested ${noun} to draw.`));
  if (bySample) {
    const { firstSample, samples: n } = rows.parts[part], strips = test.columns.slice(0, 3).map((place) => samples.columns[place]);
    const order = upTo(n).sort((a, b) => strips.reduceRight((gap, { values }) => gap || values[firstSample + a] - values[firstSample + b], 0));
    const scaled = top.map((row) => standardized(valuesOf(data, row))), colors = strips.map(coloring);
    return show(root, caption(top.length < data.top.length ? " whose values this page holds." : ", with a column for each sample."), heatMap(roomIn(root), {
      ...common, columns: order, valueAt: (row, column) => scaled[row][order[column]], reach: 2.5, unit: `standard deviations from the ${noun}'s mean`,
      strips: strips.map(({ title }, place) => ({ title, styleOf: (column) => colors[place].styleOf(firstSample + order[column]) })),
    }), colors.map(({ entries }) => legend(entries)));
  }
  const isCube = rows.parts.length > 1, cells = top.map((row) => rowsOfGene(rows, rows.gene[row]));
  const at = (row, column) => (isCube ? [test, cells[row][column]] : [tests[column], top[row]]);
  const valueAt = (row, column) => at(row, column)[0].effect[at(row, column)[1]] ?? NaN;
  const columns = isCube ? rows.parts.map(({ name }) => name) : tests.map(({ title }) => title);
  const sizes = top.flatMap((_, row) => columns.map((_, column) => Math.abs(valueAt(row, column)))).filter(Boolean).sort((a, b) => a - b);
  show(root, caption(`, in every ${isCube ? "cell type" : "test"}. A dot marks a significant change.`), heatMap(roomIn(root), {
    ...common, columns, valueAt, reach: sizes[Math.floor(0.95 * sizes.length)] ?? 1, unit: changeTitle(test, data.words.change),
    isMarked: (row, column) => at(row, column)[0].call[at(row, column)[1]],
  }));
}

function standardized(values) {
  const known = values.filter((value) => !Number.isNaN(value)), mean = known.reduce((sum, value) => sum + value, 0) / known.length;
  const spread = Math.sqrt(known.reduce((sum, value) => sum + (value - mean) ** 2, 0) / (known.length - 1));
  return values.map((value) => (value - mean) / (spread || 1));
}
