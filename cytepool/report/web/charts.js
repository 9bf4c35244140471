// Charts as SVG. Their colours are classes of the stylesheet, so dark mode and print need no new drawing.

const COLORS = 10, SHADES = 5, SLANTED = 240;
const shape = (tag, properties = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
const label = (x, y, text, anchor = "middle", more = {}) => shape("text", { x, y, "text-anchor": anchor, ...more }, String(text));
const stroke = (d, style) => shape("path", { d, class: style });
const roomIn = (element) => Math.max(220, element.clientWidth);
const ruler = Object.assign(make("canvas").getContext("2d"), { font: `12px ${getComputedStyle(document.body).fontFamily}` });
const widest = (...texts) => Math.ceil(Math.max(0, ...texts.map((text) => ruler.measureText(text).width)));
const fitted = (text, room) => (widest(text) > room ? shorten(text, Math.floor((text.length * room) / widest(text)) - 1) : text);
const colorOf = (level) => (Number.isNaN(level) ? "none" : `c${level % COLORS}`);
const dot = (x, y) => `M${x.toFixed(1)} ${y.toFixed(1)}h.01`;
const dots = (d, style, size) => shape("path", { d, class: `dots ${style}`, "stroke-width": size });
const legend = (entries) =>
  make("div", { class: "legend" }, entries.map(([style, text]) => make("span", {}, style && make("i", { class: style }), text)));

function canvas(width, height, title) {
  return shape("svg", { viewBox: `0 0 ${width} ${height}`, width, height, role: "img", "aria-label": title });
}

function extent(values, rows, margin = 0.05) {
  let low = Infinity, high = -Infinity;
  for (let i = 0; i < (rows ?? values).length; i++) {
    const value = values[rows ? rows[i] : i];
    if (value < low) low = value;
    if (value > high) high = value;
  }
  const pad = margin * (high - low) || (high > low ? 0 : Math.abs(high) / 10 || 1);
  return low <= high ? [low - pad, high + pad] : [0, 1];
}

function ticks([low, high], most) {
  const rough = (high - low) / Math.max(3, most), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough), first = Math.ceil(low / step);
  return upTo(Math.floor(high / step + 1e-9) - first + 1, first).map((k) => Number((k * step).toPrecision(10)));
}

const tickText = (value) => (Math.abs(value) >= 1e6 ? `${value / 1e6}M` : Math.abs(value) >= 1e4 ? `${value / 1e3}k` : `${value}`);

// Axes, each {range, title} and, if it has names or nothing in place of numbers, `ticks: []`.
// Returns the drawing, its edges, and the maps from values to places.
function frame(width, height, x, y, below = 42) {
  const yTicks = y.ticks ?? ticks(y.range, height / 55), svg = canvas(width, height, `${y.title} against ${x.title}`);
  const left = 28 + widest("00", ...yTicks.map(tickText));
  const right = width - 14, top = 10, bottom = height - below;
  const scale = ([low, high], from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);
  const across = scale(x.range, left, right), up = scale(y.range, bottom, top);
  for (const tick of yTicks) svg.append(stroke(`M${left} ${up(tick)}H${right}`, "grid"), label(left - 6, up(tick) + 4, tickText(tick), "end"));
  for (const tick of x.ticks ?? ticks(x.range, width / (x.text ? 130 : 70))) {
    svg.append(stroke(`M${across(tick)} ${bottom}v4`, "axis"), label(across(tick), bottom + 17, (x.text ?? tickText)(tick)));
  }
  svg.append(
    stroke(`M${left} ${bottom}H${right}`, "axis"),
    label((left + right) / 2, height - 6, fitted(x.title, right - left + 20), "middle", { class: "title" }),
    label(-(top + bottom) / 2, 12, y.title, "middle", { class: "title", transform: "rotate(-90)" }),
  );
  return { svg, across, up, left, right, top, bottom };
}

// Names beside points, the first in the best places. A name without room is left out.
function nameDots({ svg, left, right, top, bottom }, points) {
  const taken = points.map(({ x, y }) => [x - 4, y - 4, x + 4, y + 4]);
  for (const { x, y, name } of points) {
    const text = shorten(name, 20), width = widest(text) + 3, outwards = x > (left + right) / 2 ? 1 : -1;
    const boxes = [0, -1, 1, -2, 2, -3, 3].flatMap((line) => [outwards, -outwards].map((side) => {
      const start = side > 0 ? x + 8 : x - 8 - width;
      return [start, y + 13 * line - 6, start + width, y + 13 * line + 6];
    }));
    const isFree = ([a, b, c, d]) => a > left && c < right + 10 && b > top - 8 && d < bottom &&
      !taken.some(([e, f, g, h]) => a < g && e < c && b < h && f < d);
    const box = boxes.find(isFree);
    if (!box) continue;
    taken.push(box);
    const isRight = box[0] > x, edge = isRight ? box[0] : box[2];
    svg.append(stroke(`M${x} ${y}L${edge} ${box[1] + 6}`, "leader"), label(edge, box[1] + 10, text, isRight ? "start" : "end", { class: "name" }));
  }
}

// Tells of the dot nearest to the pointer, and chooses it on a click.
function pointAt(svg, points, tell, choose) {
  const tip = byId("tip"), nearest = (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    let best, least = 12;
    for (const point of points) {
      const distance = Math.hypot(point.x - at.x, point.y - at.y);
      if (distance < least) [best, least] = [point, distance];
    }
    return best;
  };
  svg.onpointermove = (event) => {
    const point = nearest(event);
    tip.hidden = !point;
    svg.style.cursor = point && choose ? "pointer" : "";
    if (!point) return;
    tip.textContent = tell(point.row);
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${event.clientY + 14}px`;
  };
  svg.onpointerleave = () => (tip.hidden = true);
  svg.onclick = (event) => {
    const point = nearest(event);
    tip.hidden = true;
    if (point) choose?.(point.row);
  };
}

// Of the rows from `start` to `end` in each small square, the one with the most `weight`: so half a million are quick.
function thinned({ across, up, right, bottom }, x, y, start, end, weight) {
  const grain = end - start > 50000 ? 2.5 : 1.5, columns = Math.ceil(right / grain) + 1;
  const owners = new Int32Array(columns * Math.ceil(bottom / grain + 1)).fill(-1);
  const line = (map) => [map(0) / grain, (map(1) - map(0)) / grain], [left, wide] = line(across), [top, high] = line(up);
  for (let row = start; row < end; row++) {
    const square = Math.floor(top + high * y[row]) * columns + Math.floor(left + wide * x[row]);
    if (square >= 0 && (owners[square] < 0 || weight[row] > weight[owners[square]])) owners[square] = row;
  }
  return owners.filter((row) => row >= 0);
}

function scatter({ across, up, svg }, x, y, rows, styleOf, size) {
  const points = Array.from(rows, (row) => ({ x: across(x[row]), y: up(y[row]), row })), paths = new Map([["none", ""]]);
  for (const point of points) paths.set(styleOf(point.row), (paths.get(styleOf(point.row)) ?? "") + dot(point.x, point.y));
  for (const [style, d] of paths) svg.append(dots(d, style, size ?? (rows.length > 800 ? 3.5 : rows.length > 200 ? 5 : 8)));
  return points;
}

// Bars side by side from zero to one along the x axis, with a dashed line at `level`.
function bars(width, heights, styleOf, x, yTitle, level) {
  const plot = frame(width, 300, { range: [0, 1], ...x }, { range: [0, 1.05 * Math.max(1, ...heights)], title: yTitle });
  const step = (plot.right - plot.left) / heights.length, thickness = step > 4 ? step - 1.5 : step;
  const points = heights.map((height, row) => ({ x: plot.left + step * (row + 0.5), y: plot.up(height), row }));
  for (const { x: middle, y, row } of points) {
    plot.svg.append(shape("rect", { x: middle - thickness / 2, y, width: thickness, height: plot.bottom - y, class: styleOf(row) }));
  }
  plot.svg.append(stroke(`M${plot.left} ${plot.up(level)}H${plot.right}`, "axis dashed"));
  return { ...plot, points };
}

// A grid of values from -reach to reach. `strips` are bands of colour above it, and `isMarked` cells get a dot.
function heatMap(width, { rows, columns, valueAt, reach, unit, isMarked, strips = [], choose }) {
  const most = Math.min(0.45 * width, Math.max(70, widest(...rows, ...strips.map((strip) => strip.title)))), left = most + 10, line = 16;
  const step = Math.min(80, (width - left - 4) / columns.length), top = strips.length * line + 4;
  const isNamed = step >= 11 && !strips.length, bottom = top + rows.length * line;
  const below = isNamed ? 18 + 0.71 * Math.min(SLANTED, widest(...columns)) : 4;
  const svg = canvas(Math.ceil(left + step * columns.length + 4), bottom + below, `Heat map of ${unit}`), paths = new Map();
  const paint = (style, column, y, height) =>
    paths.set(style, `${paths.get(style) ?? ""}M${(left + step * column).toFixed(2)} ${y}h${step.toFixed(2)}v${height}h${-step.toFixed(2)}z`);
  let marks = "", gaps = "";
  rows.forEach((name, row) => {
    const y = top + row * line;
    columns.forEach((_, column) => {
      const value = valueAt(row, column), shade = Math.round(SHADES * Math.max(-1, Math.min(1, value / reach)));
      if (Number.isNaN(value)) gaps += `M${left + step * (column + 0.3)} ${y + line / 2}h${0.4 * step}`;
      else paint(`shade${shade}`, column, y, line - 1);
      if (isMarked?.(row, column)) marks += dot(left + step * (column + 0.5), y + line / 2 - 0.5);
    });
    const text = label(left - 6, y + 12, fitted(name, most), "end", { class: "name choice", onclick: () => choose(row) });
    svg.append(fill(text, {}, [shape("title", {}, name)]));
  });
  strips.forEach(({ title, styleOf }, place) => {
    columns.forEach((_, column) => paint(styleOf(column), column, place * line, line - 4));
    svg.append(label(left - 6, place * line + 10, fitted(title, most), "end"));
  });
  for (const [style, d] of paths) svg.append(stroke(d, `cells ${style}`));
  svg.append(stroke(gaps, "joins"), dots(marks, "halo", Math.min(step, 7)), dots(marks, "ink", Math.min(step / 2, 4)));
  if (isNamed) columns.forEach((name, column) => {
    const x = left + step * (column + 0.5) + 3;
    svg.append(label(x, bottom + 11, fitted(name, Math.min(SLANTED, 1.4 * x)), "end", { transform: `rotate(-45 ${x} ${bottom + 11})` }));
  });
  const end = Number(reach.toPrecision(2)), shades = upTo(2 * SHADES + 1, -SHADES).map((shade) => make("i", { class: `shade${shade}` }));
  const scale = [make("span", {}, `${unit}:`), make("span", { class: "scale" }, `${-end} `, shades, ` ${end}`)];
  return [svg, make("div", { class: "legend" }, scale, gaps && make("span", { class: "note" }, "A dash: no value"))];
}

// How a column of the sample table colours samples: each one's class, and the entries of a legend.
function coloring(column) {
  if (!column) return { styleOf: () => "c0", entries: [] };
  const { title, levels, values, firstColor } = column, [low, high] = extent(values, undefined, 0);
  if (levels) {
    const entries = levels.length > COLORS ? [["", `${levels.length} levels, whose colours repeat`]] : levels.map((level, code) => [colorOf(firstColor + code), level]);
    return { styleOf: (sample) => colorOf(firstColor + values[sample]), entries: [["", `${title}:`], ...entries] };
  }
  const styleOf = (sample) => (Number.isNaN(values[sample]) ? "none" : `ramp${Math.round((4 * (values[sample] - low)) / (high - low))}`);
  return { styleOf, entries: [["", `${title}:`], ...upTo(5).map((step) => [`ramp${step}`, sampleValue(column, low + (step * (high - low)) / 4, 3)])] };
}

function sampleValue({ levels, isDate }, value, digits = 15) {
  if (Number.isNaN(value)) return "";
  return levels ? levels[value] : isDate ? new Date(value * 864e5).toISOString().slice(0, 10) : `${Number(value.toPrecision(digits))}`;
}

const median = (values) => {
  const sorted = Float64Array.from(values).sort();
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
};

// Values by a column of the sample table, within the levels of another, with each donor's samples joined.
// `values` are those of the samples from `first` on.
function groupPlot(width, height, { samples, first, values, by, within, yTitle }) {
  const donor = samples.columns[samples.donor], of = (column, i) => (column ? column.values[first + i] : 0);
  within = within?.levels && within !== by ? within : undefined;
  const rows = upTo(values.length).filter((i) => !Number.isNaN(values[i] + of(by, i) + of(within, i)));
  const isNumeric = by && !by.levels, size = by?.levels?.length ?? 1, groupOf = (i) => of(within, i) * size + of(by, i);
  const groups = isNumeric ? [] : [...new Set(rows.map(groupOf))].sort((a, b) => a - b);
  const places = values.map((_, i) =>
    isNumeric ? of(by, i) : groups.indexOf(groupOf(i)) + 0.4 * ((((donor ? of(donor, i) || 0 : i) * 0.618034) % 1) - 0.5));
  const names = groups.map((group) => shorten(by?.levels[group % size] ?? "", 18)), room = (width - 60) / groups.length;
  const longest = widest(...names) + 6, slant = longest > room && room >= 11 ? 0.7 * longest : 0;
  const title = by ? by.title + (within && !isNumeric ? `, within ${within.title}` : "") : "";
  const x = isNumeric ? { range: extent(places, rows), title, text: by.isDate && ((day) => sampleValue(by, day)) || undefined }
    : { range: [-0.5, groups.length - 0.5], title, ticks: [] };
  const plot = frame(width, height + slant, x, { range: extent(values, rows, 0.07), title: yTitle }, 42 + slant + (within && !isNumeric ? 18 : 0));
  const { svg, across, up, bottom } = plot, points = rows.map((row) => ({ x: across(places[row]), y: up(values[row]), row }));
  if (donor && donor !== by) {
    const order = [...points].sort((a, b) => of(donor, a.row) - of(donor, b.row) || a.x - b.x);
    const continues = (i) => i && of(donor, order[i - 1].row) === of(donor, order[i].row);
    svg.append(stroke(order.map((point, i) => `${continues(i) ? "L" : "M"}${point.x.toFixed(1)} ${point.y.toFixed(1)}`).join(""), rows.length > 200 ? "joins faint" : "joins"));
  }
  const colors = coloring(isNumeric ? within : by);
  scatter(plot, places, values, rows, (i) => colors.styleOf(first + i), rows.length > 200 ? 4 : 7);
  groups.forEach((group, place) => {
    const middle = median(rows.filter((i) => groupOf(i) === group).map((i) => values[i])), at = across(place);
    svg.append(stroke(`M${across(place - 0.3)} ${up(middle)}H${across(place + 0.3)}`, "median"));
    if (slant) svg.append(label(at + 3, bottom + 13, names[place], "end", { transform: `rotate(-45 ${at + 3} ${bottom + 13})` }));
    else if (longest <= room) svg.append(label(at, bottom + 16, names[place]));
  });
  if (!isNumeric) within?.levels.forEach((level, code) => {
    const own = upTo(groups.length).filter((place) => Math.floor(groups[place] / size) === code);
    if (!own.length) return;
    const from = across(own[0] - 0.4), to = across(own.at(-1) + 0.4), y = bottom + slant + 23;
    svg.append(stroke(`M${from} ${y}H${to}`, "axis"), label((from + to) / 2, y + 13, fitted(level, to - from + 8)));
  });
  pointAt(svg, points, (i) => `${samples.names.labels[samples.names.codes[first + i]]}: about ${Number(values[i].toPrecision(3))}`);
  return [svg, isNumeric && within && legend(colors.entries)];
}
