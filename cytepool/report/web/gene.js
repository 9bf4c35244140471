// One gene: its values by group, and its effect in every test and cell type.

const OPEN_EFFECTS = 24;

// A gene's row in each cell type, or undefined where it has none. A cell type's rows are in the order of the genes.
function rowsOfGene({ gene: geneOf, parts }, gene) {
  return parts.map(({ start, size }) => {
    let low = start, high = start + size;
    while (low < high) geneOf[(low + high) >> 1] < gene ? (low = ((low + high) >> 1) + 1) : (high = (low + high) >> 1);
    return low < start + size && geneOf[low] === gene ? low : undefined;
  });
}

// A row's value in each sample of its cell type, or undefined if the page does not hold them.
function valuesOf({ values, rows }, row) {
  if (!values?.isHeld[row]) return undefined;
  if (!values.starts) {
    [values.starts, values.places] = [new Uint32Array(rows.gene.length), new Uint32Array(rows.gene.length)];
    for (let each = 0, start = 0, place = 0; each < rows.gene.length; each++) {
      [values.starts[each], values.places[each]] = [start, place];
      if (values.isHeld[each]) [start, place] = [start + rows.parts[rows.part[each]].samples, place + 1];
    }
  }
  const start = values.starts[row], low = values.low[values.places[row]], high = values.high[values.places[row]];
  const steps = values.steps.subarray(start, start + rows.parts[rows.part[row]].samples);
  return Float32Array.from(steps, (step) => (step ? low + ((step - 1) * (high - low)) / 254 : NaN));
}

// The gene that the reader chose, or else the top one of the table. A search that excludes the choice overrides it.
function chosenGene({ rows, top, wanted }) {
  const isChosen = state.gene >= 0 && (wanted[state.gene] || state.queryWhenChosen === state.query);
  const gene = isChosen ? state.gene : rows.gene[top[0]];
  if (gene === undefined) return {};
  const own = rowsOfGene(rows, gene), part = !isChosen ? rows.part[top[0]] : state.part >= 0 && state.partWhenChosen !== state.part ? state.part : state.genePart;
  return { gene, own, part, row: own[part] };
}

const chooseGene = (gene, genePart) => update({ gene, genePart, queryWhenChosen: state.query, partWhenChosen: state.part });

function startGene(data) {
  const { genes, rows, tests, samples, noun } = data, isCube = rows.parts.length > 1;
  if (data.values) {
    const columns = samples.columns.map(({ title }, place) => [place, title]);
    menu("by", [[-1, "What the test compares"], ...columns]);
  }
  view(["test", "part", "query", "direction", "level", "size", "gene", "genePart", "partWhenChosen", "queryWhenChosen", "by", "width"], () => {
    const { gene, own, part, row } = chosenGene(data), test = tests[state.test];
    byId("gene-body").hidden = gene === undefined;
    byId("gene-name").textContent = gene === undefined ? `No ${noun} is chosen` : geneName(genes, gene) + (isCube ? ` in ${rows.parts[part].name}` : "");
    if (gene === undefined) return;
    const others = genes.columns.slice(1).filter(({ labels }) => labels[gene] && labels[gene] !== geneName(genes, gene));
    byId("gene-labels").textContent = others.map(({ title, labels }) => `${title}: ${labels[gene]}`).join(" · ");
    const values = valuesOf(data, row), root = byId("gene-values");
    if (values) {
      const [by, within] = (state.by >= 0 ? [state.by] : test.columns).map((place) => samples.columns[place]);
      const donor = samples.columns[samples.donor], isJoined = donor && donor !== by;
      const caption = `Each dot is a sample${by?.levels ? ", and each bar a median" : ""}.${isJoined ? ` Lines join the samples of one ${donor.title}.` : ""} The values are not adjusted for other variables.`;
      show(root, groupPlot(roomIn(root), 270, { samples, first: rows.parts[part].firstSample, values, by, within, yTitle: data.words.unit }), make("figcaption", {}, caption));
    } else {
      const why = row === undefined ? `It was left out of this cell type: ${whyLeftOut(data, gene, part)}.` : data.valuesHeld;
      show(root, make("p", { class: "note" }, why));
    }
    const effects = isCube ? tests.map((each) => effectsByCellType(data, each, gene, own, part))
      : effectTable(data, "test", tests.map((each, place) => ({ test: each, row, name: link(each.title, () => update({ test: place })), isCurrent: each === test })));
    keepingFocus(byId("gene-effects"), () => show(byId("gene-effects"), effects));
  });
}

// Where there are many, a test's table is made only when it is opened.
function effectsByCellType(data, test, gene, own, chosenPart) {
  const table = () => effectTable(data, "cell type", data.rows.parts.map(({ name }, part) => ({
    test, row: own[part], name: link(name, () => chooseGene(gene, part)), isCurrent: part === chosenPart,
    why: own[part] === undefined && `left out: ${whyLeftOut(data, gene, part)}`,
  })));
  const open = test === data.tests[state.test] || data.tests.length * own.length <= OPEN_EFFECTS;
  const details = make("details", { open: open && "", ontoggle: () => details.children.length < 2 && details.append(table()) },
    make("summary", {}, test.title), open && table());
  return details;
}

// Estimates with their intervals. Those of one test share a scale, and so do those of a bulk study's tests.
function effectTable({ words, confidence }, kind, lines) {
  const [low, high] = extent([0, ...lines.flatMap(({ test, row }) => [-1, 1].map((sign) => test.effect[row] + sign * (test.margin?.[row] || 0)))]);
  const across = (value) => 2 + (86 * (value - low)) / (high - low);
  const line = ({ test, row, name, isCurrent, why }) => {
    const heading = make("th", { scope: "row" }, name), reason = why || test.whyUntested(row);
    if (reason) return make("tr", { "aria-current": `${isCurrent}` }, heading, make("td", { colspan: 3, class: "note" }, why || `not tested: ${reason}`));
    const effect = test.effect[row], margin = test.margin?.[row] || 0, style = callStyle(test, row), text = (value) => numberText(value, test.effect.decimals);
    const picture = canvas(90, 16, test.margin ? `${confidence} interval from about ${text(effect - margin)} to ${text(effect + margin)}` : "The largest estimate of a joint test");
    picture.append(shape("title", {}, picture.getAttribute("aria-label")), stroke(`M${across(0)} 0v16`, "axis"),
      stroke(`M${across(effect - margin)} 8H${across(effect + margin)}`, `interval ${style}`), dots(dot(across(effect), 8), style, 7));
    return make("tr", { "aria-current": `${isCurrent}` }, heading, make("td", { class: "interval" }, picture),
      make("td", { class: `n ${style}` }, text(effect), test.isJoint && make("small", {}, "largest")), make("td", { class: "n" }, test.byAdjusted.text(row)));
  };
  const heading = (text, style) => make("th", { scope: "col", class: style }, text);
  return make("table", { class: "effects" },
    make("thead", {}, make("tr", {}, heading(kind), heading(`${confidence} interval`, "interval"), heading(words.change, "n"), heading(lines[0].test.byAdjusted.title, "n"))),
    make("tbody", {}, lines.map(line)));
}
