// The grid of small charts, and the orders in which it can list the regions.

const TILE = { width: 160, height: 64 };
const PSEUDOCOUNT = 10; // counts added to both sides of a ratio, so that a rise from 1 to 3 does not head the list

function sortedBy(items, key) {
  const keys = new Map(items.map((item) => [item, key(item)]));
  return items.toSorted((one, other) => keys.get(one) - keys.get(other));
}

/** The relative change to the end of the median. Daily counts are taken over a week, which evens out the weekdays. */
function growth(target, { past, latest, median }) {
  const steps = target.step === 1 && !target.cumulative ? 7 : 1;
  const level = (points) => points.slice(-steps).reduce((sum, [, value]) => sum + value / steps, 0);
  const before = [...past.slice(-2 * steps).filter(([day]) => day < latest[0][0]), ...latest];
  return (level([...before, ...median]) - level(before)) / (Math.abs(level(before)) + PSEUDOCOUNT * target.unit);
}

const chanceOf = ({ pointsOf }) => pointsOf("chance_by").at(-1)?.[1];

/** The reasons for a look are those of the last round. Edits hold in every round. */
const notesOf = (target, round) => target.notes.filter(({ tag }) => tag === "edited" || round === target.rounds.length - 1);

/** Ties keep the order of `regions`. */
async function inOrder(order, regions, target, round, names) {
  if (order === "name") {
    return regions.toSorted((one, other) => compareText(names[one], names[other]));
  }
  if (order === "review") {
    const noted = target.notes.map(({ region }) => region);
    return sortedBy(regions, (region) => (noted.includes(region) ? noted.indexOf(region) : noted.length));
  }
  const key = {
    size: ({ reported }) => -(reported[0]?.[1] ?? -Number.MAX_VALUE),
    rise: (forecast) => -growth(target, forecast),
    fall: (forecast) => growth(target, forecast),
    chance: (forecast) => -(chanceOf(forecast) ?? -1),
  }[order];
  const keyed = async (region) => [region, key(await unpackForecast(target, region, round))];
  const keys = new Map(await Promise.all(regions.map(keyed)));
  return sortedBy(regions, (region) => keys.get(region));
}

/** Such as "360 (nowcast 401) → 520 · 45%". */
function tileCaption(target, forecast) {
  if (!forecast.median.length) return "not forecast";
  const [reported, latest, median] = [forecast.reported, forecast.latest, forecast.median].map((points) =>
    points.length ? writeAmount(target, points.at(-1)[1]) : "");
  const chance = chanceOf(forecast) === undefined ? "" : ` · ${writeChance(chanceOf(forecast))}`;
  return `${reported}${latest === reported ? "" : ` (nowcast\u00a0${latest})`} →\u00a0${median}${chance}`;
}

function drawTile(tile, target, forecast, log) {
  // A tile has room for one history, so it shows what the forecast was made from.
  const past = [...new Map([...forecast.past, ...["known", "nowcast"].flatMap(forecast.pointsOf)])].sort(([one], [other]) => one - other);
  const layers = forecast.layers.filter(({ role }) => ["median", "widest", "band", "limit", "truth"].includes(role));
  const { first, last, marks, scale } = layOut(target, { ...forecast, past, layers }, TILE.width, { log });
  const svg = tile.querySelector("svg");
  const x = (day) => 1 + ((day - first) / (last - first)) * (TILE.width - 5);
  drawMarks(svg, marks, x, (value) => TILE.height - 2 - scale.share(value) * (TILE.height - 5));
}

/** Returns the function that fills the grid. A tile is drawn when it comes near the screen, or before printing. */
function regionGrid(grid, { names, ids }) {
  const undrawn = new Map();
  function draw(tile) {
    undrawn.get(tile)?.();
    undrawn.delete(tile);
  }
  const watcher = new IntersectionObserver((entries) => {
    for (const { target: tile, isIntersecting } of entries) if (isIntersecting) draw(tile);
  }, { rootMargin: "150% 0px" });
  addEventListener("beforeprint", () => [...undrawn.keys()].forEach(draw));

  return async (regions, target, round, log) => {
    // Printing does not wait for a promise, so every tile's values are unpacked now.
    const forecasts = await Promise.all(regions.map((region) => unpackForecast(target, region, round)));
    watcher.disconnect();
    undrawn.clear();
    const tags = new Map(notesOf(target, round).reverse().map(({ region, tag }) => [region, tag]));
    grid.replaceChildren();
    for (const [at, region] of regions.entries()) {
      const tile = add(grid, "a", { "data-region": ids[region], title: names[region] });
      add(tile, "b", {}, names[region]);
      add(tile, "small", {}, tileCaption(target, forecasts[at]));
      add(tile, "svg", { viewBox: `0 0 ${TILE.width} ${TILE.height}`, preserveAspectRatio: "none", "aria-hidden": true });
      if (tags.has(region)) add(tile, "i", { class: `tag ${tags.get(region)}` }, tags.get(region));
      undrawn.set(tile, () => drawTile(tile, target, forecasts[at], log));
      watcher.observe(tile);
    }
  };
}
