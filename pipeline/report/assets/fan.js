// Draws one fan chart: on the page, with a legend that gives a date's values, and as an image to save.
// Users' text is only ever set as text. Colours are written out, as an image cannot read the page's style.

const [INK, MUTED, RULE, BLUE, GREEN, AMBER, ORANGE] =
  ["#1c2530", "#66707b", "#e3e7eb", "#0072b2", "#009e73", "#e69f00", "#d55e00"];
const FONT = "system-ui, Helvetica, Arial, sans-serif";
const MARGIN = { top: 34, right: 14, bottom: 38 };
const HEADROOM = 1.7; // how far the widest interval may stretch a linear axis before it is cut off
const THRESHOLD_REACH = 3; // a threshold further than this many times above everything else is named, but not drawn
const PRINTED = { width: 760, height: 330 };
const PAUSE_MS = 400; // a pointer that is still for this long has stopped on a date
const SVG = "http://www.w3.org/2000/svg";

function add(parent, tag, attributes = {}, text = "") {
  const inSvg = tag === "svg" || parent instanceof SVGElement;
  const element = inSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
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
/** A limit for a single date is drawn as a dash. */
const asLimit = (parent, points) =>
  asLine(ORANGE, 1.5)(parent, points.length === 1 ? [-8, 8].map((dx) => [points[0][0] + dx, points[0][1]]) : points);
const asBand = (opacity) => (parent, points) => add(parent, "polygon", { points, opacity, fill: BLUE });
const asRings = (r, fill = "#fff", stroke = INK) => (parent, points) =>
  points.forEach(([cx, cy]) => add(parent, "circle", { cx, cy, r, fill, stroke, "stroke-width": 1.3 }));
const asSquares = (r) => (parent, points) =>
  points.forEach(([x, y]) => add(parent, "rect", { x: x - r, y: y - r, width: 2 * r, height: 2 * r, fill: GREEN }));
/** The first half of the points are the bars' low ends, and the second half their high ends. */
const asBars = (width) => (parent, points) => {
  const highs = points.slice(points.length / 2);
  highs.forEach((high, at) => asLine(`${AMBER}66`, width)(parent, [points[at], high]));
};
const KEYS = {
  line: [[0, 6], [28, 6]], band: [[0, 0], [28, 0], [28, 12], [0, 12]], dot: [[14, 6]], bar: [[14, 12], [14, 0]],
};

/** In the legend's order. `values` holds one list of points, or two for an interval. */
function marksOf(target, forecast, days, radius, { wholeHistory, members }) {
  const { latest, reported, past, later } = forecast;
  const line = (width, depth, from = latest) => ({ points, color, dashes }) =>
    ({ outline: [...from, ...points], key: KEYS.line, depth, draw: asLine(color, width, dashes) });
  const band = (opacity) => ({ points, highs }) =>
    ({ outline: [...latest, ...highs, ...points.toReversed()], key: KEYS.band, depth: 0, draw: asBand(opacity) });
  const dots = (depth, draw) => () => ({ key: KEYS.dot, depth, draw });
  const chance = () => ({ outline: [], write: writeChance });
  const looks = {
    median: line(2.9, 3),
    band: band(0.26),
    widest: band(0.13),
    unedited: line(2.9, 3),
    limit: ({ points }) => {
      const outline = target.seasonal ? points : days.map((day) => [day, points[0][1]]);
      return { outline, values: [outline], key: KEYS.line, depth: 1, draw: asLimit, write: writeLimit };
    },
    chance,
    chance_by: chance,
    truth: dots(4, asRings(radius)),
    other: line(2, 2, reported),
    ...(members && { member: line(1.8, 2) }),
    history: line(1.5, 1, []),
    known: dots(2, asSquares(0.8 * radius)),
    nowcast: dots(3, asRings(0.8 * radius, AMBER, AMBER)),
    "nowcast band": ({ points, highs }) => ({ outline: [...points, ...highs], key: KEYS.bar, depth: 0, draw: asBars(2.4 * radius) }),
    ...(wholeHistory && later.length > 1 && { later: line(1.2, 1, []) }),
  };
  const layers = [
    ...forecast.layers,
    { role: "history", label: "History", points: past, color: INK },
    { role: "later", label: "Later reports", points: later, color: "#a9b1ba" },
  ];
  const write = (value) => writeAmount(target, value);
  return Object.entries(looks).flatMap(([role, look]) =>
    layers.filter((layer) => layer.role === role && layer.points.length).map((layer) => {
      const { label, points, highs } = layer;
      return { role, label, values: highs ? [points, highs] : [points], outline: points, write, ...look(layer) };
    }));
}

/** The dates shown, the marks, and the scale of values that fits them. */
function layOut(target, forecast, width, options) {
  const end = Math.max(target.days[forecast.start], ...forecast.layers.filter(({ color }) => color).map(({ points }) => points.at(-1)[0]));
  const recent = target.days[Math.max(0, forecast.start - target.recent)];
  const [first, last] = options.wholeHistory ? [forecast.past[0]?.[0] ?? recent, target.days.at(-1)] : [recent, end];
  const days = target.days.filter((day) => first <= day && day <= last);
  const marks = marksOf(target, forecast, days, Math.max(1.6, Math.min(3.6, (0.3 * width) / days.length)), options);
  for (const mark of marks) mark.outline = mark.outline.filter(([day]) => day >= first);

  const without = (...roles) =>
    marks.filter(({ role }) => !roles.includes(role)).flatMap(({ outline }) => outline.map(([, value]) => value));
  const all = without("limit");
  const core = Math.max(0, ...without("limit", "widest"));
  const low = Math.min(...all, options.log || target.cumulative ? core : 0);
  const reach = options.log ? 10 * (core + target.unit) : low + HEADROOM * Math.max(core - low, 5 * target.unit);
  const high = Math.min(Math.max(0, ...all), reach);
  const limits = forecast.pointsOf("limit").map(([, limit]) => limit).filter((limit) => limit <= THRESHOLD_REACH * high);
  const scale = valueScale(Math.min(low, ...limits), Math.max(high, ...limits), target.unit, options.log);
  return { first, last: Math.max(last, first + 1), end, days, marks, scale };
}

function drawMarks(parent, marks, x, y) {
  for (const mark of marks.filter(({ draw }) => draw).sort((one, other) => one.depth - other.depth)) {
    mark.draw(parent, mark.outline.map(([day, value]) => [x(day), y(value)]));
  }
}

/** Fills an SVG element with the axes and the marks. */
function drawPlot(svg, width, height, target, forecast, options) {
  const { first, last, end, days, marks, scale } = layOut(target, forecast, width, options);
  const left = 12 + 7 * Math.max(...scale.ticks.map((tick) => writeTick(tick).length), 1);
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const x = (day) => left + ((day - first) / (last - first)) * (right - left);
  const y = (value) => bottom - 6 - scale.share(value) * (bottom - MARGIN.top - 14);
  const start = target.days[forecast.start];

  svg.replaceChildren();
  const ahead = Math.max(left, x(start - target.step / 2));
  add(svg, "rect", { x: ahead, y: MARGIN.top, width: x(end) - ahead + 6, height: bottom - MARGIN.top, fill: "#f6f8fa" });
  const labels = add(svg, "g", { fill: MUTED, "font-size": 12 });
  add(labels, "text", { x: 0, y: MARGIN.top - 12 }, target.quantity + (options.log ? " (log scale)" : ""));
  for (const tick of scale.ticks) {
    asLine(RULE, 1)(svg, [[left, y(tick)], [right, y(tick)]]);
    add(labels, "text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, writeTick(tick));
  }
  asLine(MUTED, 1)(svg, [[left, bottom], [right, bottom]]);
  dateTicks(target.step, first, last, start, (right - left) / 62).forEach(({ at, label, year }, index, ticks) => {
    const place = { x: Math.min(x(at), width - 24), "text-anchor": "middle" };
    asLine(MUTED, 1)(svg, [[x(at), bottom], [x(at), bottom + 4]]);
    add(labels, "text", { ...place, y: bottom + 18 }, label);
    if (year !== ticks[index - 1]?.year) add(labels, "text", { ...place, y: bottom + 33 }, year);
  });
  add(add(svg, "clipPath", { id: "plot" }), "rect", { x: left - 4, y: MARGIN.top, width, height: bottom - MARGIN.top });
  drawMarks(add(svg, "g", { "clip-path": "url(#plot)" }), marks, x, y);
  const valued = new Set(marks.filter(({ role }) => role !== "limit").flatMap(({ values }) => values[0].map(([day]) => day)));
  return { x, bottom, end, marks, days: days.filter((day) => valued.has(day) || day === end) };
}

/** Returns the function that redraws the page's chart. The date that a reader chose outlasts every redrawing. */
function fanChart(figure) {
  const [svg, hint, release] = [":scope > svg", "#fan-hint", "#release"].map((part) => figure.querySelector(part));
  let plot, cursor, readout, shown, touched, step;
  let fixed = null; // by a click, a tap or a key
  let hovered = null;

  const nearest = (distance) => plot.days.reduce((best, day) => (distance(day) < distance(best) ? day : best));
  function showDate() {
    shown = nearest((day) => Math.abs(day - (fixed ?? hovered ?? plot.end)));
    cursor.setAttribute("points", [plot.x(shown), MARGIN.top, plot.x(shown), plot.bottom]);
    const mark = plot.marks.find((one) => ["median", "history"].includes(one.role) && valuesOn(shown, one));
    readout.textContent = writeShortDate(shown, step) + (mark ? `: ${mark.role === "median" ? "median" : "reported"} ${valuesOn(shown, mark)}` : "");
    readout.setAttribute("x", Math.max(plot.x(shown) - 6, 250));
    figure.querySelector("#fan-date").textContent = writeDate(shown, step);
    const values = drawLegend(figure, plot.marks, shown);
    const slider = { min: plot.days[0], max: plot.days.at(-1), now: shown, text: `${writeDate(shown, step)}. ${values}` };
    for (const [name, value] of Object.entries(slider)) svg.setAttribute(`aria-value${name}`, value);
    hint.textContent = fixed === null ? "Point at a date, and click or use the arrow keys to fix it." : "This date is fixed.";
    release.hidden = fixed === null;
  }
  function fix(day) {
    fixed = day;
    showDate();
  }
  function under(event) {
    const pixel = event.clientX - svg.getBoundingClientRect().left;
    return nearest((day) => Math.abs(plot.x(day) - pixel));
  }

  // The legend is below the chart, and the way there crosses other dates. So a pointer that leaves goes back to the
  // date at which its last unbroken descent began.
  let last, descent;
  function track(event) {
    if (!last || event.clientY < last.clientY || event.clientY <= descent.clientY) descent = event;
    else if (event.timeStamp - last.timeStamp > PAUSE_MS) descent = last;
    last = event;
  }
  svg.onpointerleave = (event) => {
    if (!last) return;
    const inside = descent;
    track(event);
    [hovered, last] = [under(descent === event ? inside : descent), null];
    showDate();
  };
  svg.onpointerdown = (event) => (touched = event);
  svg.onpointermove = (event) => {
    if (event.pointerType !== "touch") {
      track(event);
      hovered = under(event);
      return showDate();
    }
    // A finger that moves up or down is scrolling the page.
    const [across, down] = [event.clientX - touched.clientX, event.clientY - touched.clientY].map(Math.abs);
    if (across > Math.max(16, 2 * down)) fix(under(event));
  };
  svg.onclick = (event) => fix(under(event) === fixed ? null : under(event));
  svg.onkeydown = (event) => {
    if (event.key === "Escape") return fix(null);
    const at = plot.days.indexOf(shown);
    const next = { ArrowLeft: at - 1, ArrowDown: at - 1, ArrowRight: at + 1, ArrowUp: at + 1, Home: 0, End: plot.days.length - 1 };
    if (!(event.key in next) || event.altKey || event.metaKey) return;
    event.preventDefault();
    fix(plot.days[next[event.key]] ?? shown);
  };
  release.onclick = () => {
    hovered = null;
    fix(null);
    svg.focus({ preventScroll: true });
  };

  let start;
  return (target, forecast, options, printing) => {
    if (start !== target.days[forecast.start]) fixed = hovered = null; // another round has other dates
    [start, step] = [target.days[forecast.start], target.step];
    const { width, height } = printing ? PRINTED : svg.getBoundingClientRect();
    svg.setAttribute("viewBox", [0, 0, width, height]);
    plot = drawPlot(svg, width, height, target, forecast, options);
    cursor = asLine(MUTED, 1, [2, 3])(svg, []);
    readout = add(svg, "text", { id: "readout", y: MARGIN.top + 12, "text-anchor": "end" });
    showDate();
  };
}

const valuesOn = (day, { values, write }) =>
  values.flatMap((points) => points.filter(([at]) => at === day)).map(([, value]) => write(value)).join(" to ");

/** Returns the same values as a sentence, for a screen reader. */
function drawLegend(figure, marks, day) {
  const legend = figure.querySelector("#legend");
  legend.replaceChildren();
  for (const mark of marks) {
    const item = add(legend, "li");
    const key = add(item, "svg", { width: 28, height: 12 });
    mark.draw?.(key, mark.key);
    add(item, "span", {}, mark.label);
    add(item, "b", {}, valuesOn(day, mark));
  }
  return marks.filter((mark) => valuesOn(day, mark)).map((mark) => `${mark.label}: ${valuesOn(day, mark)}`).join(". ");
}

/** Downloads the chart with its title and legend, at a slide's size whatever the screen's. */
async function saveImage(title, subtitle, target, forecast, options) {
  const [width, height, edge] = [960, 540, 28];
  const pen = Object.assign(document.createElement("canvas"), { width: 2 * width, height: 2 * height }).getContext("2d");
  pen.font = `13px ${FONT}`;
  const svg = add(new DocumentFragment(), "svg", { width, height, "font-family": FONT, fill: INK });
  add(svg, "rect", { width, height, fill: "#fff" });
  add(svg, "text", { x: edge, y: 44, "font-size": Math.min(24, 1500 / title.length), "font-weight": "bold" }, title);
  add(svg, "text", { x: edge, y: 68, "font-size": 14, fill: MUTED }, subtitle);

  const legend = add(svg, "g", { "font-size": 13 });
  let [x, y] = [0, 0];
  for (const mark of layOut(target, forecast, width, options).marks.filter(({ draw }) => draw)) {
    const length = 56 + pen.measureText(mark.label).width;
    if (x && x + length > width - 2 * edge) [x, y] = [0, y + 22];
    const item = add(legend, "g", { transform: `translate(${x} ${y})` });
    mark.draw(item, mark.key);
    add(item, "text", { x: 35, y: 10.5 }, mark.label);
    x += length;
  }
  const legendTop = height - 32 - y;
  legend.setAttribute("transform", `translate(${edge} ${legendTop})`);
  const plot = add(svg, "g", { transform: `translate(${edge} 72)` });
  drawPlot(plot, width - 2 * edge, legendTop - 84, target, forecast, options);

  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
  await image.decode();
  pen.drawImage(image, 0, 0, 2 * width, 2 * height);
  Object.assign(document.createElement("a"), { href: pen.canvas.toDataURL(), download: `${title}.png` }).click();
}
