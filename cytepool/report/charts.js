"use strict";
// A scatter plot and a histogram on a canvas, quick enough for half a million points.

const WIDTH = 380, HEIGHT = 300, LEFT = 50, RIGHT = 370, TOP = 10, BOTTOM = 258;
const COLORS = { none: "#b0b0b0", down: "#2b6cb0", up: "#d1495b", changed: "#d1495b" };

function ticks([low, high]) {
  const rough = (high - low) / 6, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough), found = [];
  for (let k = Math.ceil(low / step); k * step <= high; k++) found.push(Number((k * step).toPrecision(6)));
  return found;
}

// Clears the canvas and draws the axes. Returns the pen, and the maps from values to places.
function frame(canvas, xRange, yRange, xTitle, yTitle) {
  const ratio = Math.max(2, devicePixelRatio), pen = canvas.getContext("2d");
  [canvas.width, canvas.height] = [WIDTH * ratio, HEIGHT * ratio];
  pen.scale(ratio, ratio);
  const scale = ([low, high], from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);
  const across = scale(xRange, LEFT, RIGHT), up = scale(yRange, BOTTOM, TOP);
  Object.assign(pen, { font: "12px system-ui, sans-serif", fillStyle: "#333", textBaseline: "middle", textAlign: "right" });
  pen.fillRect(LEFT - 1, TOP, 1, BOTTOM - TOP);
  pen.fillRect(LEFT - 1, BOTTOM, RIGHT - LEFT, 1);
  for (const tick of ticks(yRange)) {
    pen.fillRect(LEFT - 4, up(tick), 3, 1);
    pen.fillText(tick, LEFT - 6, up(tick), 30);
  }
  pen.textAlign = "center";
  for (const tick of ticks(xRange)) {
    pen.fillRect(across(tick), BOTTOM, 1, 4);
    pen.fillText(tick, across(tick), BOTTOM + 13);
  }
  pen.fillText(xTitle, (LEFT + RIGHT) / 2, HEIGHT - 9);
  pen.rotate(-Math.PI / 2);
  pen.fillText(yTitle, -(TOP + BOTTOM) / 2, 7);
  pen.rotate(Math.PI / 2);
  return { pen, across, up };
}

function range(values, rows) {
  let low = Infinity, high = -Infinity;
  for (const row of rows) {
    if (values[row] < low) low = values[row];
    if (values[row] > high) high = values[row];
  }
  const margin = 0.04 * (high - low) || 1;
  return low <= high ? [low - margin, high + margin] : [0, 1];
}

// Each pixel is painted once, for its last significant row if it has one. `marked` rows are ringed.
function scatter(canvas, x, y, { rows, marked, callOf, nameOf, choose }) {
  const { pen, across, up } = frame(canvas, range(x.values, rows), range(y.values, rows), x.title, y.title);
  const owners = new Int32Array(WIDTH * HEIGHT).fill(-1), radius = rows.length > 2000 ? 1.2 : 2.2;
  for (const row of rows) {
    const pixel = Math.round(up(y.values[row])) * WIDTH + Math.round(across(x.values[row]));
    if (owners[pixel] === -1 || (pixel >= 0 && callOf(row) !== "none")) owners[pixel] = row;
  }
  const circle = (row, size) => {
    pen.beginPath();
    pen.arc(across(x.values[row]), up(y.values[row]), size, 0, 2 * Math.PI);
  };
  const painted = owners.filter((row) => row >= 0);
  for (const [call, color] of Object.entries(COLORS)) {
    pen.fillStyle = color;
    for (const row of painted.filter((each) => callOf(each) === call)) {
      circle(row, radius);
      pen.fill();
    }
  }
  for (const row of marked) {
    circle(row, 4);
    pen.stroke();
  }
  const nearest = ({ offsetX, offsetY }) => {
    let best, least = 8;
    for (const row of painted) {
      const distance = Math.hypot(across(x.values[row]) - offsetX, up(y.values[row]) - offsetY);
      if (distance < least) [best, least] = [row, distance];
    }
    return best;
  };
  canvas.onmousemove = (event) => {
    const row = nearest(event);
    canvas.title = row === undefined ? "" : nameOf(row);
  };
  canvas.onclick = (event) => choose(nearest(event));
}

function histogram(canvas, logP, rows) {
  const counts = new Array(20).fill(0);
  for (const row of rows) {
    if (logP[row] >= 0) counts[Math.min(counts.length - 1, Math.floor(counts.length * 10 ** -logP[row]))]++;
  }
  const { pen, across, up } = frame(canvas, [0, 1], [0, 1.04 * Math.max(1, ...counts)], "p-value", "features");
  pen.fillStyle = COLORS.down;
  counts.forEach((count, bin) => {
    pen.fillRect(across(bin / counts.length), up(count), (RIGHT - LEFT) / counts.length - 1, BOTTOM - up(count));
  });
}
