// Joins the controls, the search, the grid and the tables' links to the fan chart.
// What is shown is all in the address, after the #, so that a link, a reload and Back each bring the same chart.

const FIRST_TILES = 60;
const byId = (id) => document.getElementById(id);
const fans = JSON.parse(byId("fans").textContent);
const redrawFan = fanChart(byId("fan"));
const fillGrid = regionGrid(byId("grid"), fans);

// The page opens on the most unusual series, or an edit, or else the grid's first region, halfway through the rounds.
const opening = document.querySelector("#unusual a, .edits a")?.dataset;
const [{ name: firstTarget, rounds: firstRounds }] = fans.targets;
const DEFAULTS = {
  region: opening?.region ?? "",
  target: opening?.target ?? firstTarget,
  round: opening?.round ?? firstRounds[Math.floor(firstRounds.length / 2)].origin,
  scale: "linear", history: "recent", members: "", group: "", order: "review", tiles: "",
};
let state; // by the keys of DEFAULTS
let shown; // the state, resolved: the target, the round, the regions in order, the region and its forecast
let gridKey;
let drawing = Promise.resolve();

function address(change = {}) {
  const named = ([name, value]) => ["region", "target", "round"].includes(name) || value !== DEFAULTS[name];
  return `#${new URLSearchParams(Object.entries({ ...state, ...change }).filter(named))}`;
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  state = Object.fromEntries(Object.entries(DEFAULTS).map(([name, value]) => [name, given.get(name) ?? value]));
}

/** Each entry of the history holds the focus, as a position among these, so that Back and Forward restore it. */
const focusable = () => [...document.querySelectorAll("a[href], button, input, select, [tabindex]")];
const record = (method, url) => history[method]({ focus: focusable().indexOf(document.activeElement) }, "", url);

/** Changes are taken one at a time, and `change` may be a function, so that each builds on the one before. */
function show(change, method) {
  drawing = drawing.then(async () => {
    Object.assign(state, typeof change === "function" ? change() : change);
    await draw();
    if (method) record(method, address());
  }).catch(reportError);
  return drawing;
}
const adjust = (change) => show(change, "replaceState");

async function draw() {
  const target = fans.targets.find(({ name }) => name === state.target) ?? fans.targets[0];
  const later = target.rounds.findIndex(({ origin }) => origin >= state.round);
  const round = later < 0 ? target.rounds.length - 1 : later;
  const asked = fans.ids.indexOf(state.region);
  const absence = state.region && (asked < 0 ? `This report has no region “${state.region}”` : `${fans.names[asked]} has no forecast of ${target.name}`);
  if (state.group && asked >= 0) state.group = fans.groups[asked];
  if (![...byId("order").options].some(({ value }) => value === state.order)) state.order = DEFAULTS.order;
  const log = state.scale === "log";

  const key = JSON.stringify([target.name, round, log, state.history, state.group, state.order, state.tiles]);
  const inGroup = target.regions.filter((region) => fans.groups[region] === state.group);
  const listed = state.group && inGroup.length ? inGroup : target.regions;
  const regions = key === gridKey ? shown.regions : await inOrder(state.order, listed, target, round, fans.names);
  const region = regions.includes(asked) ? asked : regions[0];
  const forecast = await unpackForecast(target, region, round);
  Object.assign(state, { region: fans.ids[region], target: target.name, round: target.rounds[round].origin });

  const remarks = notesOf(target, round).filter((note) => note.region === region);
  const members = state.members ? state.members === "show" : remarks.some(({ tag }) => tag === "review");
  const stays = asked === shown?.region && target === shown.target;
  const lacking = absence && asked !== region ? absence : stays ? shown.lacking : null;
  shown = { target, round, regions, region, lacking, forecast, options: { log, members, wholeHistory: state.history === "all" } };
  if (key !== gridKey) {
    await fillGrid(state.tiles ? regions : regions.slice(0, FIRST_TILES), target, round, log);
    for (const link of document.querySelectorAll("a[data-region]")) link.href = address({ ...link.dataset, members: "" });
  }
  gridKey = key;
  setControls();
  setCaption(remarks);
  redrawFan(target, forecast, shown.options);
  drawPanels(byId("panels"), target, state.region, forecast);
}

function setControls() {
  const { target, round, regions, region, options } = shown;
  for (const name of ["target", "group", "order"]) byId(name).value = state[name];
  for (const input of document.querySelectorAll("fieldset input")) {
    input.checked = input.value === (input.name === "members" ? ["hide", "show"][+options.members] : state[input.name]);
  }
  byId("members").hidden = !target.layers.some(({ role }) => role === "member");
  Object.assign(byId("round"), { max: target.rounds.length - 1, value: round });
  byId("round").setAttribute("aria-valuetext", writeDate(dayOf(state.round)));
  byId("earlier").disabled = round === 0;
  byId("later").disabled = round === target.rounds.length - 1;
  byId("place").textContent = `${writeTick(regions.indexOf(region) + 1)} of ${writeTick(regions.length)}`;
  byId("more").hidden = Boolean(state.tiles) || regions.length <= FIRST_TILES;
  byId("more").textContent = `Show all ${writeTick(regions.length)}`;
  byId("omitted").textContent = byId("more").hidden ? "" : `These are the first ${FIRST_TILES} of ${writeTick(regions.length)}.`;
  byId("grid-target").textContent = target.name;
  byId("grid-date").textContent = shown.forecast.median.length ? writeDate(shown.forecast.median.at(-1)[0], target.step) : "the last date";
  byId("grid").querySelector("[aria-current]")?.removeAttribute("aria-current");
  byId("grid").children[regions.indexOf(region)]?.setAttribute("aria-current", true);
}

function thresholdInWords(target, { pointsOf }) {
  if (!pointsOf("chance_by").length) return "";
  const [day, chance] = pointsOf("chance_by").at(-1);
  const limit = target.seasonal ? "what is usual for the season" : writeLimit(pointsOf("limit")[0][1]);
  return `The chance of passing ${limit} by ${writeDate(day, target.step)} is ${writeChance(chance)}.`;
}

function setCaption(remarks) {
  const { target, region, lacking, forecast } = shown;
  byId("fan-region").textContent = fans.names[region];
  byId("fan-target").textContent = `${target.name},`;
  byId("fan-round").textContent = `${forecast.median.length ? "" : "was not "}forecast on ${writeDate(dayOf(state.round))}`;
  byId("fan-notes").replaceChildren();
  const notes = [
    ["notice", lacking === null ? "" : `${lacking}, so this is ${fans.names[region]}.`],
    ...remarks.map(({ tag, words }) => [tag, `${words[0].toUpperCase()}${words.slice(1)}.`]),
    ["threshold", thresholdInWords(target, forecast)],
  ];
  for (const [tag, words] of notes.filter(([, words]) => words)) {
    add(add(byId("fan-notes"), "li"), "i", { class: `tag ${tag}` }, tag).after(` ${words}`);
  }
}

/** Moves the view and the focus together. */
function goTo(seen, focused = seen) {
  seen.scrollIntoView();
  focused.focus({ preventScroll: true });
  record("replaceState");
}
const goToChart = () => goTo(byId("fan"), byId("fan").querySelector(":scope > svg"));

function stepRegion(step) {
  const { regions, region } = shown;
  return { region: fans.ids[regions.at((regions.indexOf(region) + step) % regions.length)] };
}

/** The same place in another group, if the region has one. */
function inGroup(group) {
  const place = (region) => fans.ids[region].slice(0, -fans.groups[region].length);
  const same = shown.target.regions.find((one) => fans.groups[one] === group && place(one) === place(shown.region));
  return { group, region: group ? (fans.ids[same] ?? "") : state.region };
}

const toRound = (round) => ({ round: shown.target.rounds[round]?.origin ?? state.round });
byId("round").oninput = ({ target: { valueAsNumber } }) => adjust(() => toRound(valueAsNumber));
byId("earlier").onclick = () => adjust(() => toRound(shown.round - 1));
byId("later").onclick = () => adjust(() => toRound(shown.round + 1));
byId("previous").onclick = () => adjust(() => stepRegion(-1));
byId("next").onclick = () => adjust(() => stepRegion(1));
byId("more").onclick = () => adjust({ tiles: "all" });
byId("group").onchange = ({ target: { value } }) => adjust(() => inGroup(value));
for (const control of document.querySelectorAll("#target, #order, fieldset")) {
  control.onchange = ({ target: { name, value } }) => adjust({ [name]: value });
}
byId("save").onclick = () => {
  const { target, region, forecast, options } = shown;
  const subtitle = `Forecast of ${writeDate(dayOf(state.round))}. ${thresholdInWords(target, forecast)}`;
  saveImage(`${fans.names[region]}: ${target.name}`, subtitle, target, forecast, options);
};
function pick(region) {
  record("replaceState");
  show({ region: fans.ids[region] }, "pushState");
}
regionPicker(byId("region"), byId("matches"), fans, () => shown.target.regions, pick);

// A link adds an entry to the history before anything moves, so that Back returns to the list that it was in.
document.onclick = (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  link.focus({ preventScroll: true });
  record("replaceState");
  record("pushState");
  if (link.dataset.region === undefined) goTo(byId(link.hash.slice(1)));
  else adjust({ ...link.dataset, members: "" }).then(goToChart);
};

/** An address with no history state is a shared link, which opens on its chart. */
async function followAddress() {
  readAddress();
  const fromOutside = history.state === null && location.hash.includes("region=");
  await show({}, fromOutside && "replaceState");
  if (fromOutside) goToChart();
  else focusable()[history.state?.focus]?.focus({ preventScroll: true });
}
onpopstate = followAddress;
followAddress();

let printing = false;
const redraw = () => shown && redrawFan(shown.target, shown.forecast, shown.options, printing);
onbeforeprint = onafterprint = ({ type }) => {
  printing = type === "beforeprint";
  redraw();
};
new ResizeObserver(redraw).observe(byId("fan").querySelector(":scope > svg"));
document.querySelectorAll("table:has(thead)").forEach(makeSortable);
