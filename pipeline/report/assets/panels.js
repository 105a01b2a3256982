// The small charts under the fan chart, from packing.py. Each bar has its value as a tooltip.

const PANEL = { width: 300, height: 160, left: 34, top: 8, bottom: 130 };
const CATEGORY_COLOURS = {
  3: [BLUE, "#d5dae0", ORANGE],
  5: [BLUE, "#a6d3ef", "#d5dae0", "#f5bf94", ORANGE],
};

function addBar(svg, [x, y, width, height], fill, words) {
  add(add(svg, "rect", { x, y, width, height, fill }), "title", {}, words);
}

/** An axis of chances up to `most`, with a column for each day. Returns where a column and a chance lie. */
function chanceAxes(svg, days, most, step) {
  const slot = (PANEL.width - PANEL.left) / days.length;
  const x = (column) => PANEL.left + column * slot;
  const y = (chance) => PANEL.bottom - (chance / most) * (PANEL.bottom - PANEL.top);
  for (const tick of [0, most / 2, most]) {
    asLine(RULE, 1)(svg, [[PANEL.left, y(tick)], [PANEL.width, y(tick)]]);
    add(svg, "text", { x: PANEL.left - 4, y: y(tick) + 4, "text-anchor": "end" }, `${Math.round(100 * tick)}%`);
  }
  let lastYear;
  days.forEach((day, column) => {
    if (column % Math.ceil(48 / slot) || x(column + 0.5) > PANEL.width - 18) return;
    const [, label, year] = writeShortDate(day, step).match(/(.*) (.*)/);
    const place = { x: x(column + 0.5), "text-anchor": "middle" };
    add(svg, "text", { ...place, y: PANEL.bottom + 15 }, label);
    if (year !== lastYear) add(svg, "text", { ...place, y: PANEL.bottom + 27 }, (lastYear = year));
  });
  return { x, y, slot };
}

/** A stacked bar for each date, with decreases at the bottom. */
function drawCategories(svg, caption, { keys, values }, target, start) {
  const chancesOn = (step) => [...values.subarray(step * keys.length, (step + 1) * keys.length)];
  const steps = Array.from({ length: values.length / keys.length }, (_, step) => step).filter((step) => chancesOn(step).every(isFinite));
  const days = steps.map((step) => target.days[start + step]);
  const colours = CATEGORY_COLOURS[keys.length];
  const { x, y, slot } = chanceAxes(svg, days, 1, target.step);
  steps.forEach((step, column) => {
    let below = 0;
    chancesOn(step).forEach((chance, at) => {
      const words = `${writeDate(days[column], target.step)}, ${keys[at]}: ${writeChance(chance)}`;
      addBar(svg, [x(column + 0.08), y(below + chance), 0.84 * slot, y(0) - y(chance)], colours[at], words);
      const fill = [BLUE, ORANGE].includes(colours[at]) ? "#fff" : INK;
      const place = { x: x(column + 0.5), y: y(below + chance / 2) + 4, "text-anchor": "middle", "pointer-events": "none" };
      if (slot > 32 && chance >= 0.1) add(svg, "text", { ...place, fill }, writeChance(chance));
      below += chance;
    });
  });
  keys.forEach((key, at) => add(add(caption, "span"), "i", { style: `background: ${colours[at]}` }).after(key));
}

function drawWeeks(svg, caption, { keys, values }) {
  const weeks = keys.map((day, at) => [day, values[at]]).filter(([, chance]) => isFinite(chance));
  const [likeliest, highest] = weeks.reduce((best, week) => (week[1] > best[1] ? week : best));
  const { x, y, slot } = chanceAxes(svg, weeks.map(([day]) => day), Math.ceil(10 * highest) / 10);
  weeks.forEach(([day, chance], column) =>
    addBar(svg, [x(column + 0.1), y(chance), 0.8 * slot, y(0) - y(chance)], BLUE, `${writeDate(day)}: ${writeChance(chance)}`));
  caption.textContent = `The likeliest week is that of ${writeDate(likeliest)}, at ${writeChance(highest)}.`;
}

/** `values` are the median, then the two ends of each interval, the wider first. */
function drawQuantiles(svg, caption, { keys, values }, target) {
  const ticks = roundTicks(0, Math.max(...values.filter(isFinite), target.unit), 10 ** Math.floor(Math.log10(target.unit)), true);
  const x = (value) => 12 + (value / ticks.at(-1)) * (PANEL.width - 36);
  ticks.forEach((tick, at) => {
    asLine(RULE, 1)(svg, [[x(tick), PANEL.top], [x(tick), PANEL.bottom]]);
    if (ticks.length < 6 || at % 2 === 0) add(svg, "text", { x: x(tick), y: PANEL.bottom + 15, "text-anchor": "middle" }, writeTick(tick));
  });
  const write = (at) => writeAmount(target, values[at]);
  const words = [];
  for (let low = 1; low < keys.length; low += 2) {
    words.unshift(`${Math.round(100 - 200 * keys[low])}% interval: ${write(low)} to ${write(low + 1)}.`);
    addBar(svg, [x(values[low]), 45, x(values[low + 1]) - x(values[low]), 48], `${BLUE}38`, words[0]);
  }
  if (isFinite(values[0])) {
    words.unshift(`Median: ${write(0)}.`);
    addBar(svg, [x(values[0]) - 1.5, 39, 3, 60], BLUE, words[0]);
  }
  caption.textContent = words.join(" ");
}

/** The series' row of the outlook table, as a list. */
function copyOutlook(parent, target, id) {
  const links = [...document.querySelectorAll(".outlook a")];
  const row = links.find(({ dataset }) => dataset.region === id && dataset.target === target.name)?.closest("tr");
  if (!row) return;
  const [list, headings] = [add(parent, "dl"), row.closest("table").tHead.rows[0].cells];
  for (const cell of [...row.cells].slice(1).filter(({ textContent }) => textContent.trim())) {
    add(list, "dt", {}, headings[cell.cellIndex].textContent.trim());
    add(list, "dd", { class: cell.className }).append(...cell.cloneNode(true).childNodes);
  }
}

function drawPanels(parent, target, id, forecast) {
  parent.replaceChildren();
  copyOutlook(parent, target, id);
  const drawings = { categories: drawCategories, weeks: drawWeeks, quantiles: drawQuantiles };
  for (const panel of forecast.layers.filter(({ role }) => role in drawings)) {
    const figure = add(parent, "figure");
    const heading = add(figure, "figcaption");
    add(heading, "b", {}, panel.label);
    add(heading, "small", {}, panel.subtitle);
    const svg = add(figure, "svg", { viewBox: `0 0 ${PANEL.width} ${PANEL.height}` });
    drawings[panel.role](svg, add(figure, "p"), panel, target, forecast.start);
  }
}
