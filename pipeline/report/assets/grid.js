// The grid of small charts, and the orders in which it can list the regions.

const TILE = { width: 160, height: 64 };
const CUSHION = 10; // counts added to both sides of a ratio, so that a rise from 1 to 3 does not head the list

function sortedBy(items, key) {
  const keys = new Map(items.map((item) => [item, key(item)]));
  return items.toSorted((one, other) => keys.get(one) - keys.get(other));
}

/** The end of the median over the latest value. Daily counts are taken over a week, which evens out the weekdays. */
function growth(target, { past, latest, median }) {
  const steps = target.step === 1 && !target.cumulative ? 7 : 1;
  const level = (points) => points.slice(-steps).reduce((sum, [, value]) => sum + value / steps, CUSHION * target.unit);
  const before = [...past.slice(-2 * steps).filter(([day]) => day < latest[0][0]), ...latest];
  return level([...before, ...median]) / level(before);
}

const chanceOf = ({ threshold }) => threshold?.by.at(-1)?.[1];

/** `regions` come largest first, and ties stay in that order. */
async function inOrder(order, regions, target, round, names) {
  if (order === "size") return regions;
  if (order === "name") {
    const { compare } = new Intl.Collator("en", { numeric: true });
    return regions.toSorted((one, other) => compare(names[one], names[other]));
  }
  if (order === "review") {
    const noted = [...target.reasons, ...target.edits].map(([region]) => region);
    return sortedBy(regions, (region) => (noted.includes(region) ? noted.indexOf(region) : noted.length));
  }
  const key = {
    rise: (forecast) => -growth(target, forecast),
    fall: (forecast) => growth(target, forecast),
    chance: (forecast) => -(chanceOf(forecast) ?? -1),
  }[order];
  const keyed = async (region) => [region, key(await unpackForecast(target, region, round))];
  const keys = new Map(await Promise.all(regions.map(keyed)));
  return sortedBy(regions, (region) => keys.get(region));
}

function drawTile(tile, target, forecast, log) {
  // A tile has room for one history, so it shows what the forecast was made from.
  const past = [...new Map([...forecast.past, ...forecast.known, ...forecast.nowcast.median])].sort(([one], [other]) => one - other);
  const lines = forecast.lines.filter(({ role }) => role === "median");
  const plain = { ...forecast, past, lines, known: [], nowcast: { median: [], low: [], high: [] } };
  const { first, last, marks, scale } = layOut(target, plain, TILE.width, { log });
  const svg = tile.querySelector("svg");
  const x = (day) => 1 + ((day - first) / (last - first)) * (TILE.width - 5);
  drawMarks(svg, marks, x, (value) => TILE.height - 2 - scale.share(value) * (TILE.height - 5));
  const write = target.isCount ? WHOLE.format : writeNumber;
  const ends = [...forecast.latest, ...forecast.median.slice(-1)].map(([, value]) => write(value)).join(" → ");
  const chance = chanceOf(forecast) === undefined ? "" : ` · ${writeChance(chanceOf(forecast))}`;
  tile.querySelector("small").textContent = forecast.median.length ? ends + chance : "not forecast";
}

/** Returns the function that fills the grid. A tile is a link to its chart, and is drawn when it comes near the screen. */
function regionGrid(grid, { names, ids }) {
  let watcher;
  return (regions, target, round, log) => {
    watcher?.disconnect();
    const regionOf = new Map();
    watcher = new IntersectionObserver(async (entries, self) => {
      const near = entries.filter(({ isIntersecting }) => isIntersecting).map(({ target: tile }) => tile);
      near.forEach((tile) => self.unobserve(tile));
      for (const tile of near) drawTile(tile, target, await unpackForecast(target, regionOf.get(tile), round), log);
    }, { rootMargin: "150% 0px" });
    const tags = new Map([
      ...target.edits.map(([region]) => [region, "edited"]),
      ...(round === target.rounds.length - 1 ? target.reasons : []).map(([region]) => [region, "review"]),
    ]);
    grid.replaceChildren();
    for (const region of regions) {
      const tile = add(grid, "a", { "data-region": ids[region], title: names[region] });
      add(tile, "b", {}, names[region]);
      add(tile, "small");
      add(tile, "svg", { viewBox: `0 0 ${TILE.width} ${TILE.height}`, preserveAspectRatio: "none", "aria-hidden": true });
      if (tags.has(region)) add(tile, "i", { class: `tag ${tags.get(region)}` }, tags.get(region));
      regionOf.set(tile, region);
      watcher.observe(tile);
    }
  };
}
