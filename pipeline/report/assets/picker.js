// A search box over the regions. Every word typed must occur in the name, the id or another name for the region,
// whatever its case and accents.

const plainText = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

/** `offered()` gives the regions to search, as positions in `names` and `ids`. `choose` is called with one of them. */
function regionPicker(input, list, { names, ids, aliases }, offered, choose) {
  const searched = names.map((name, region) => plainText(`${name} ${ids[region]} ${aliases[region]}`));
  let matches = [];
  let active = 0;

  function search() {
    const query = plainText(input.value.trim());
    const words = query.split(/[\s,]+/);
    const closeness = (region) =>
      4 * [names, ids].some((texts) => plainText(texts[region]) === query) +
      2 * ` ${plainText(aliases[region]).replaceAll(";", "")} `.includes(` ${query} `) +
      searched[region].startsWith(query);
    matches = offered().filter((region) => words.every((word) => searched[region].includes(word)));
    if (query) matches = sortedBy(matches, (region) => -closeness(region));
    list.replaceChildren();
    for (const region of matches) {
      const option = add(list, "li", { role: "option", id: `match-${region}` }, names[region]);
      if (!names[region].includes(ids[region])) add(option, "small", {}, ids[region]);
      option.onclick = () => pick(region);
    }
    if (!matches.length) add(list, "li", {}, "No region matches.");
    show(true);
    activate(0);
  }

  function show(open) {
    list.hidden = !open;
    input.setAttribute("aria-expanded", open);
  }

  function activate(index) {
    if (!matches.length) return;
    list.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    active = (index + matches.length) % matches.length;
    list.children[active].setAttribute("aria-selected", true);
    list.children[active].scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", list.children[active].id);
  }

  function pick(region) {
    input.value = "";
    show(false);
    if (matchMedia("(pointer: coarse)").matches) input.blur(); // a phone's keyboard would cover the chart
    choose(region);
  }

  input.oninput = input.onclick = search;
  input.onblur = () => show(false);
  list.onmousedown = (event) => event.preventDefault(); // keeps the focus, and so the list, until the click lands
  input.onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move) {
      event.preventDefault();
      list.hidden ? search() : activate(active + move);
    }
    if (event.key === "Enter" && !list.hidden && matches.length) pick(matches[active]);
    if (event.key === "Escape") show(false);
  };
}
