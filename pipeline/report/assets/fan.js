// Draws one fan chart, and a legend that gives the values under the pointer. Users' text is only ever set as text.

const MARGIN = { top: 34, right: 14, bottom: 38 };
const HEADROOM = 1.7; // how far the widest interval may stretch a linear axis before it is cut off

function add(parent, tag, attributes = {}, text = "") {
  const inSvg = tag === "svg" || parent instanceof SVGElement;
  const element = inSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// Each kind of mark draws pixel points, on the chart or as its own key in the legend.
const asLine = (stroke, width, dashes = []) => (parent, points) =>
  add(parent, "polyline", {
    points, stroke, fill: "none", "stroke-width": width, "stroke-linejoin": "round",
    "stroke-dasharray": dashes.map((length) => length * width).join(" "),
  });
const asBand = (opacity) => (parent, points) => add(parent, "polygon", { points, opacity, fill: "var(--blue)" });
const asRings = (r) => (parent, points) =>
  points.forEach(([cx, cy]) => add(parent, "circle", { cx, cy, r, fill: "#fff", stroke: "var(--ink)", "stroke-width": 1.3 }));
const asSquares = (r) => (parent, points) =>
  points.forEach(([x, y]) => add(parent, "rect", { x: x - r, y: y - r, width: 2 * r, height: 2 * r, fill: "var(--green)" }));
const KEYS = { line: [[0, 6], [28, 6]], band: [[0, 0], [28, 0], [28, 12], [0, 12]], dot: [[14, 6]] };

/** In the legend's order. `values` holds one list of points, or two for an interval. */
function marksOf(round, radius, wholeHistory) {
  const anchor = (round.known.length ? round.known : round.past).slice(-1);
  const [ours, ...others] = round.lines.map(({ label, points, colour, dashes }, at) => ({
    label, values: [points], outline: [...anchor, ...points], key: KEYS.line, layer: at ? 2 : 3,
    draw: asLine(colour, at ? 2 : 2.8, dashes),
  }));
  const bands = round.bands.map(({ label, low, high }, at) => ({
    label, values: [low, high], outline: [...anchor, ...high, ...low.toReversed()], key: KEYS.band, layer: 0,
    draw: asBand(at ? 0.26 : 0.13),
  }));
  const plain = (label, points, key, layer, draw) => ({ label, values: [points], outline: points, key, layer, draw });
  return [
    ours,
    ...bands.reverse(),
    plain("Came true", round.truth, KEYS.dot, 4, asRings(radius)),
    ...others,
    plain("History", round.past, KEYS.line, 1, asLine("var(--ink)", 1.5)),
    plain("As known then", round.known, KEYS.dot, 2, asSquares(0.8 * radius)),
    wholeHistory && round.later.length > 1 && plain("Later reports", round.later, KEYS.line, 1, asLine("#a9b1ba", 1.2)),
  ].filter((mark) => mark && mark.values[0].length);
}

function rangeOf(marks, first, target, log) {
  const values = (some) => some.flatMap((mark) => mark.outline).filter(([at]) => at >= first).map(([, value]) => value);
  const all = values(marks);
  const low = Math.min(...all, log || target.cumulative ? Infinity : 0);
  const widest = marks.findLast((mark) => mark.key === KEYS.band);
  const core = Math.max(...values(marks.filter((mark) => mark !== widest)));
  const limit = log ? 10 * (core + target.unit) : low + HEADROOM * Math.max(core - low, 5 * target.unit);
  return [low, Math.min(Math.max(...all), limit)];
}

function drawFan(figure, target, round, { log, wholeHistory }) {
  const svg = figure.querySelector(":scope > svg");
  const { width, height } = svg.getBoundingClientRect();
  const end = Math.max(round.start, ...round.lines.map(({ points }) => points.at(-1)[0]));
  const first = wholeHistory ? (round.past[0]?.[0] ?? 0) : Math.max(0, round.start - target.recent);
  const last = wholeHistory ? target.dates - 1 : end;
  const marks = marksOf(round, Math.max(1.6, Math.min(3.6, (0.4 * width) / (last - first))), wholeHistory);
  const scale = valueScale(...rangeOf(marks, first, target, log), target.unit, log);
  const left = 12 + 7 * Math.max(...scale.ticks.map((tick) => writeTick(tick).length), 1);
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const x = (at) => left + ((at - first) / (last - first)) * (right - left);
  const y = (value) => bottom - 6 - scale.share(value) * (bottom - MARGIN.top - 14);

  svg.replaceChildren();
  const ahead = x(round.start - 0.5);
  add(svg, "rect", { x: ahead, y: MARGIN.top, width: x(end) - ahead + 6, height: bottom - MARGIN.top, fill: "#f6f8fa" });
  add(svg, "text", { x: 0, y: MARGIN.top - 12 }, target.quantity + (log ? " (log scale)" : ""));
  for (const tick of scale.ticks) {
    asLine("var(--rule)", 1)(svg, [[left, y(tick)], [right, y(tick)]]);
    add(svg, "text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, writeTick(tick));
  }
  asLine("var(--muted)", 1)(svg, [[left, bottom], [right, bottom]]);
  dateTicks(target, first, last, round.start, (right - left) / 62).forEach(({ at, label, year }, index, ticks) => {
    const place = { x: Math.min(x(at), width - 24), "text-anchor": "middle" };
    asLine("var(--muted)", 1)(svg, [[x(at), bottom], [x(at), bottom + 4]]);
    add(svg, "text", { ...place, y: bottom + 18 }, label);
    if (year !== ticks[index - 1]?.year) add(svg, "text", { ...place, y: bottom + 33 }, year);
  });
  add(add(svg, "clipPath", { id: "plot" }), "rect", { x: left - 4, y: MARGIN.top, width, height: bottom - MARGIN.top });
  const plot = add(svg, "g", { "clip-path": "url(#plot)" });
  for (const mark of marks.toSorted((one, other) => one.layer - other.layer)) {
    mark.draw(plot, mark.outline.filter(([at]) => at >= first).map(([at, value]) => [x(at), y(value)]));
  }

  const cursor = asLine("var(--muted)", 1, [2, 3])(svg, []);
  const dates = marks.flatMap((mark) => mark.values[0]).map(([at]) => at).filter((at) => at >= first);
  const point = (at) => {
    cursor.setAttribute("points", [x(at), MARGIN.top, x(at), bottom]);
    drawLegend(figure, marks, at, dateAt(target, at));
  };
  svg.onpointerdown = svg.onpointermove = (event) => {
    const distance = (at) => Math.abs(x(at) + svg.getBoundingClientRect().left - event.clientX);
    point(dates.reduce((nearest, at) => (distance(at) < distance(nearest) ? at : nearest)));
  };
  point(end);
}

function drawLegend(figure, marks, position, date) {
  const legend = figure.querySelector("#legend");
  figure.querySelector("#fan-date").textContent = `Values on ${writeDate(date)}. Point at the chart for another date.`;
  legend.replaceChildren();
  for (const mark of marks) {
    const item = add(legend, "li");
    const values = mark.values.flatMap((points) => points.filter(([at]) => at === position));
    mark.draw(add(item, "svg", { width: 28, height: 12 }), mark.key);
    add(item, "span", {}, mark.label);
    add(item, "b", {}, values.map(([, value]) => writeNumber(value)).join(" to "));
  }
}
