// Joins the controls, the picker and the tables' links to the fan chart.

const byId = (id) => document.getElementById(id);
const fans = JSON.parse(byId("fans").textContent);
const [targetList, roundSlider] = [byId("target"), byId("round")];
const shown = { region: null, origin: null };
const shownTarget = () => fans.targets[targetList.selectedIndex];
const chosen = (name) => document.querySelector(`[name=${name}]:checked`).value;
let latestRequest = 0;

async function show(change = {}) {
  Object.assign(shown, change);
  const target = shownTarget();
  const position = Math.max(0, target.regions.indexOf(shown.region));
  const request = ++latestRequest;
  const row = await unpackRow(target, position);
  if (request !== latestRequest) return;

  const later = target.rounds.findIndex(({ origin }) => origin >= shown.origin);
  const round = later < 0 ? target.rounds.length - 1 : later;
  const points = pointsOfRound(target, row, round);
  const made = writeDate(new Date(target.rounds[round].origin));
  shown.region = target.regions[position];
  roundSlider.max = target.rounds.length - 1;
  roundSlider.value = round;
  roundSlider.setAttribute("aria-valuetext", made);
  byId("earlier").disabled = round === 0;
  byId("later").disabled = round === target.rounds.length - 1;
  byId("fan-region").textContent = fans.names[shown.region];
  byId("fan-round").textContent = `${points.lines.length ? "forecast" : "was not forecast"} on ${made}`;
  drawFan(byId("fan"), target, points, { log: chosen("scale") === "log", wholeHistory: chosen("history") === "all" });
}

function follow({ region, target, origin }) {
  targetList.selectedIndex = Math.max(0, fans.targets.findIndex(({ name }) => name === target));
  show({ region: fans.ids.indexOf(region), origin });
}

const showRound = (step) => show({ origin: shownTarget().rounds[roundSlider.valueAsNumber + step]?.origin });
roundSlider.oninput = () => showRound(0);
byId("earlier").onclick = () => showRound(-1);
byId("later").onclick = () => showRound(1);
for (const control of document.querySelectorAll("#target, fieldset")) control.onchange = () => show();
for (const link of document.querySelectorAll("a[data-region]")) link.onclick = () => follow(link.dataset);
regionPicker(byId("region"), byId("matches"), fans, () => shownTarget().regions, (region) => show({ region }));

// The page opens on an edit if there is one, and otherwise on the largest region, halfway through the rounds.
const { rounds } = shownTarget();
const edit = document.querySelector(".edits a");
edit ? follow(edit.dataset) : show({ origin: rounds[Math.floor(rounds.length / 2)].origin });
new ResizeObserver(() => show()).observe(byId("fan").querySelector("svg"));
