// The smaller parts of the page: gene sets, cell proportions, the variance partition, the samples and voom's trend.

const TOP_SETS = 20, MOST_PANELS = 30;
const partMenu = (key, parts) => menu(key, parts.map(({ name }, place) => [place, name ?? ""]));

function startGeneSets(data) {
  const tables = data.geneSets.map((sets) => {
    const p = pColumn("p-value", sets.p, 2, SMALLEST_P), style = (row) => (sets.isSignificant[row] ? CALLS[sets.direction.codes[row]] : "none");
    const columns = [textColumn("gene set", sets.names), ...(sets.cellTypes ? [textColumn("cell type", sets.cellTypes)] : []),
      numberColumn("genes", sets.sizes, 3), { ...textColumn("direction", sets.direction), style }, p,
      pColumn("FDR", sets.adjusted, 0, SMALLEST_P), textColumn("leading genes", sets.genes, 4)];
    return { ...sets, byP: p, columns, style };
  });
  Object.assign(state, { setQuery: "" });
  menu("sets", tables.map(({ title }, place) => [place, title]));
  const choose = (sets, row) => goTo("genes", {
    test: sets.test, query: sets.genes.labels[sets.genes.codes[row]], direction: "", level: "", size: "",
    part: data.rows.parts.length > 1 ? data.rows.parts.findIndex(({ name }) => name === sets.cellTypes?.labels[sets.cellTypes.codes[row]]) : -1,
  });
  view(["sets", "setQuery", "set-table", "width"], () => {
    const sets = tables[state.sets], plain = (text) => text.toLowerCase().replaceAll("_", " "), query = plain(state.setQuery.trim());
    const matches = sets.names.labels.map((name) => plain(name).includes(query)), keep = (row) => matches[sets.names.codes[row]];
    byId("set-text").textContent = sets.text;
    drawTable("set-table", { columns: sets.columns, keep, sortBy: sets.byP, subject: `${state.sets} ${query}`, noun: sets.cellTypes ? "row" : "set", pageRows: 10, choose: (row) => choose(sets, row) });
    const top = topRows(ordered(sets.byP), (row) => keep(row) && !Number.isNaN(sets.p[row]), sets.names.codes, TOP_SETS);
    show(byId("set-map"), top.length > 0 && drawSets(roomIn(byId("set-map")), sets, top, (place) => choose(sets, top[place])));
  });
}

// The top sets: in a bulk study as bars, and else as a heat map by cell type.
function drawSets(width, sets, top, choose) {
  const signed = (row) => (sets.direction.codes[row] === 1 ? -1 : 1) * sets.p[row], whole = top.map(sets.columns[0].text);
  const prefix = whole[0].match(/^[^_]+_(?=.)/)?.[0], isShared = prefix && whole.every((name) => name.startsWith(prefix));
  const names = whole.map((name) => (isShared ? name.slice(prefix.length) : name));
  const reach = Math.max(2, ...top.map((row) => sets.p[row])), unit = "-log10 p-value, negative if down";
  if (!sets.cellTypes) {
    const line = (row, place) => make("tr", {}, make("th", { scope: "row" }, link(names[place], () => choose(place))),
      make("td", { class: "tally" }, make("i", { class: sets.style(row), style: `width:${(100 * sets.p[row]) / reach}%` })), make("td", { class: "n note" }, sets.byP.text(row)));
    return [make("table", { class: "bars" }, make("tbody", {}, top.slice(0, 12).map(line))),
      legend([["", "The smaller the p-value, the longer the bar."], ["down", "down"], ["up", "up"], ["none", "not significant"]])];
  }
  const cells = new Map(top.map((row) => [sets.names.codes[row], []]));
  sets.names.codes.forEach((set, row) => cells.has(set) && (cells.get(set)[sets.cellTypes.codes[row]] = row));
  const grid = [...cells.values()];
  return [make("figcaption", {}, "The most significant sets, in every cell type. A dot marks a significant one."), ...heatMap(width, {
    rows: names, columns: sets.cellTypes.labels, valueAt: (set, part) => signed(grid[set][part]), reach, unit, choose,
    isMarked: (set, part) => sets.isSignificant[grid[set][part]],
  })];
}

function startProportions({ names, shares, samples, percentages, columns, tests, adjustedTitle }) {
  const cellTypes = textColumn("cell type", { labels: names, codes: upTo(names.length) }), share = numberColumn("mean share of cells (%)", shares);
  menu("shareTest", tests.map(({ title }, place) => [place, title]));
  view(["shareTest", "proportion-table", "width"], () => {
    const test = tests[state.shareTest], p = test && pColumn("p-value", test.p, adjustedTitle && 2);
    const own = test ? [changeColumn(test, "change in log-ratio"), p, ...(adjustedTitle ? [adjustedColumn(adjustedTitle, test)] : []), callColumn(test)] : [];
    byId("share-text").textContent = test?.text ?? "";
    const order = drawTable("proportion-table", { columns: [cellTypes, share, ...own], sortBy: p ?? share, noun: "cell type", pageRows: MOST_PANELS });
    if (!samples) return;
    const root = byId("proportion-plots"), n = samples.names.codes.length, [by, within] = (test?.columns ?? columns).map((place) => samples.columns[place]);
    const shown = [...order.subarray(0, MOST_PANELS)], figures = shown.map((type) => make("figure", {}, make("h4", {}, names[type])));
    show(root, figures);
    shown.forEach((type, place) => fill(figures[place], {}, groupPlot(roomIn(figures[place]), 200,
      { samples, first: 0, values: percentages.subarray(type * n, (type + 1) * n), by, within, yTitle: "% of cells" })));
  });
}

function startVariance({ genes, noun, variance: { rows, terms, status, quantiles } }) {
  const study = { genes, rows, noun }, shares = terms.map(({ title, values }, place) => numberColumn(`${title} (%)`, values, place > 1 && 1));
  const columns = [...nameColumns(study), ...shares, ...(status.labels.some(Boolean) ? [textColumn("note", status, 5)] : [])];
  Object.assign(state, { varianceQuery: "" });
  partMenu("variancePart", rows.parts);
  view(["variancePart", "width"], () => {
    const root = byId("variance-plot"), width = Math.min(760, roomIn(root)), most = Math.min(width / 3, widest(...terms.map(({ title }) => title))), line = 30;
    const left = most + 12, bottom = line * terms.length;
    const svg = canvas(width, bottom + 40, "The share of the variance that each term explains"), across = (share) => left + (share * (width - left - 14)) / 100;
    for (const tick of [0, 25, 50, 75, 100]) svg.append(stroke(`M${across(tick)} 0V${bottom}`, "grid"), label(across(tick), bottom + 14, tick));
    terms.forEach(({ title }, term) => {
      const own = quantiles[state.variancePart][term], y = line * (term + 0.5);
      svg.append(label(left - 8, y + 4, fitted(title, most), "end", { class: "name" }));
      if (!own) return svg.append(label(left + 6, y + 4, "not in this cell type's model", "start"));
      const [least, lower, middle, upper, greatest] = own.map(across);
      svg.append(stroke(`M${least} ${y}H${greatest}`, "axis"), stroke(`M${lower} ${y - 9}H${upper}v18H${lower}z`, `cells ${title === "Residuals" ? "none" : colorOf(term)}`), stroke(`M${middle} ${y - 11}v22`, "median"));
    });
    show(root, fill(svg, {}, [label(across(50), bottom + 34, "share of the variance (%)", "middle", { class: "title" })]));
  });
  view(["variancePart", "varianceQuery", "variance-table", "width"], () => {
    const found = findGenes(genes, state.varianceQuery), wanted = geneMask(genes, found), part = state.variancePart;
    const keep = (row) => rows.part[row] === part && wanted[rows.gene[row]];
    const shown = drawTable("variance-table", { columns, keep, sortBy: shares[0], subject: `${part} ${state.varianceQuery}`, noun, pageRows: 10 });
    const whyUntested = (row) => (Number.isNaN(terms.at(-1).values[row]) ? status.labels[status.codes[row]] : "");
    show(byId("variance-fates"), searchReport(study, found, { part, shown, whyUntested }));
  });
}

function startSamples({ samples, inspection: { parts, ...each } }) {
  partMenu("samplePart", parts);
  view(["samplePart"], () => {
    const { lines, components, associations } = parts[state.samplePart], heading = (text) => make("th", { scope: "col", class: "n" }, text);
    show(byId("sample-facts"), lines.flatMap(([title, text]) => [make("dt", {}, title), make("dd", {}, text)]));
    const cell = (share) => make("td", { class: "n", style: `background:color-mix(in srgb,var(--accent) ${Math.round(55 * (share ?? 0))}%,transparent)` }, share?.toFixed(2));
    byId("associations").parentNode.hidden = !associations.length;
    show(byId("associations"), make("table", {}, make("thead", {}, make("tr", {}, make("td"), components.map(heading))),
      make("tbody", {}, associations.map(([title, shares]) => make("tr", {}, make("th", { scope: "row" }, title), shares.map(cell))))));
  });
  if (!samples) return;
  const names = textColumn("sample", samples.names), sizes = each.sizes ? Object.assign(each.sizes, { decimals: 0 }) : each.medians, sizeTitle = each.sizes ? "library size" : "median value";
  const columns = [names, ...samples.columns.map((column) => {
    const text = (row) => sampleValue(column, column.values[row]);
    return column.levels || column.isDate ? { title: column.title, dropRank: 2, text, labels: upTo(column.values.length).map(text), codes: upTo(column.values.length) }
      : { title: column.title, dropRank: 2, text, values: column.values };
  }), numberColumn(sizeTitle, sizes), textColumn("note", each.flags, 1)];
  state.color = each.color;
  menu("color", samples.columns.map(({ title }, place) => [place, title]));
  const ownRows = () => upTo(parts[state.samplePart].samples, parts[state.samplePart].firstSample);
  view(["samplePart", "color", "width"], () => {
    const rows = ownRows(), { components } = parts[state.samplePart], colors = coloring(samples.columns[state.color]), [x, y] = each.scores;
    const isFlagged = (row) => each.flags.labels[each.flags.codes[row]];
    const map = frame(roomIn(byId("components")), 300, { range: extent(x, rows), title: components[0] }, { range: extent(y, rows), title: components[1] ?? "" });
    pointAt(map.svg, scatter(map, x, y, rows, colors.styleOf), names.text);
    nameDots(map, rows.filter(isFlagged).slice(0, TOP_NAMED).map((row) => ({ x: map.across(x[row]), y: map.up(y[row]), name: names.text(row) })));
    show(byId("components"), map.svg, legend(colors.entries));
    if (!each.sizes) return;
    const order = [...rows].sort((a, b) => sizes[a] - sizes[b]), heights = order.map((row) => sizes[row]);
    const libraries = bars(roomIn(byId("libraries")), heights, (place) => colors.styleOf(order[place]), { title: "samples", ticks: [] }, sizeTitle, median(heights));
    pointAt(libraries.svg, libraries.points, (place) => `${names.text(order[place])}: ${tickText(Number(heights[place].toPrecision(3)))}`);
    show(byId("libraries"), libraries.svg, legend(colors.entries));
  });
  byId("each-sample").ontoggle = () => update({ samplesOpen: byId("each-sample").open });
  view(["samplePart", "sample-table", "samplesOpen", "width"], () => {
    const { firstSample, samples: n } = parts[state.samplePart];
    byId("each-sample").open = Boolean(state.samplesOpen);
    if (state.samplesOpen) drawTable("sample-table", { columns, keep: (row) => row >= firstSample && row < firstSample + n, sortBy: names, subject: state.samplePart, noun: "sample" });
  });
}

function startTrends({ trends: { parts, x, y } }) {
  partMenu("trendPart", parts);
  view(["trendPart", "width"], () => {
    const { start, size, curve } = parts[state.trendPart], rows = upTo(size, start), root = byId("trend");
    const plot = frame(roomIn(root), 300, { range: extent(x, rows), title: "mean log2 count" }, { range: extent(y, rows), title: "√ residual standard deviation" });
    scatter(plot, x, y, rows, () => "none", 3);
    plot.svg.append(stroke(curve.map(([a, b], i) => `${i ? "L" : "M"}${plot.across(a)} ${plot.up(b)}`).join(""), "interval up"));
    show(root, plot.svg);
  });
}
