// Axes: where values and dates go, and how they are written. A date is a number of days since 1970.

const DAY = 86400000;
const MONTHS = "January February March April May June July August September October November December".split(" ");

const [WHOLE, THREE_DIGITS, FOUR_DIGITS, ALL_DIGITS] = [
  { maximumFractionDigits: 0 }, { maximumSignificantDigits: 3 }, { maximumSignificantDigits: 4 }, { maximumSignificantDigits: 12 },
].map((digits) => new Intl.NumberFormat("en", digits));
const writeNumber = (value) => (Math.abs(value) >= 100 ? WHOLE : THREE_DIGITS).format(value);
const writeLimit = (value) => (Math.abs(value) >= 1000 ? WHOLE : FOUR_DIGITS).format(value);
const writeTick = ALL_DIGITS.format;
const writeChance = (share) => (share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : `${Math.round(100 * share)}%`);
const writeAmount = (target, value) => (target.isCount ? WHOLE.format(value) : writeNumber(value));
const { compare: compareText } = new Intl.Collator("en", { numeric: true });
const dayOf = (text) => Date.parse(text) / DAY;
/** Given the data's step, a month goes by its name and not by its last day. */
function writeDate(day, step) {
  const date = new Date(day * DAY);
  return `${step > 7 ? "" : `${date.getUTCDate()} `}${MONTHS[date.getUTCMonth()]} ${date.getUTCFullYear()}`;
}
const writeShortDate = (day, step) => writeDate(day, step).replace(/([A-Z]\w\w)\w*/, "$1");

/** Evenly spaced ticks within the range or, if `enclosing`, out to the next on each side. */
function roundTicks(low, high, least, enclosing) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 8));
  const step = Math.max(least, [1, 2, 5, 10].map((times) => times * power).find((size) => (high - low) / size <= 8));
  const [first, last] = enclosing ? [Math.floor(low / step), Math.ceil(high / step)] : [Math.ceil(low / step), Math.floor(high / step)];
  return Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step + 0);
}

/** Ticks of 1, 2 and 5, or fewer, in each power of ten, from the one below `low` to the one above `high`. */
function logTicks(low, high, least, decades) {
  const multiples = decades < 2.3 ? [1, 2, 5] : decades < 4 ? [1, 3] : [1];
  const ticks = [0];
  for (let power = least; ticks.at(-1) < high; power *= decades > 9 ? 100 : 10) {
    ticks.push(...multiples.map((times) => times * power));
  }
  return ticks.slice(ticks.findLastIndex((tick) => tick <= low), ticks.findIndex((tick) => tick >= high) + 1);
}

/** `share` maps a value to 0..1. The log scale adds one count, so that zeros show, and its ticks enclose the values. */
function valueScale(low, high, unit, log) {
  const least = 10 ** Math.floor(Math.log10(unit));
  [low, high] = log ? [Math.max(low, 0), Math.max(high, 0)] : [low, high];
  high = Math.max(high, low + 2 * least);
  let ticks = roundTicks(low, high, least, log);
  if (log) {
    const decades = Math.log10((high + unit) / (low + unit));
    if (decades >= 0.7) ticks = logTicks(low, high, least, decades);
    [low, high] = [ticks[0], ticks.at(-1)];
  }
  const scaled = (value) => (log ? Math.log(Math.max(value, 0) + unit) : value);
  return { ticks, share: (value) => (scaled(value) - scaled(low)) / (scaled(high) - scaled(low)) };
}

/** At most `most` labelled dates: days or weeks counted from the forecast's start, or else the firsts of months. */
function dateTicks(step, first, last, start, most) {
  const apart = [1, 2, 7, 14, 28].find((length) => length >= step && (last - first) / length <= most);
  const months = [1, 2, 3, 6, 12, 24, 60, 120, 240].find((length) => (last - first) / (30.4 * length) <= most);
  const ticks = [];
  for (let at = first; at <= last; at++) {
    // A month's value is dated by its last day, and so is its tick.
    const [date, turn] = [new Date(at * DAY), new Date((at + (step > 7)) * DAY).getUTCDate() === 1];
    const [year, month] = [date.getUTCFullYear(), MONTHS[date.getUTCMonth()].slice(0, 3)];
    if (apart ? (at - start) % apart === 0 : turn && (year * 12 + date.getUTCMonth()) % months === 0) {
      ticks.push({ at, label: apart ? `${date.getUTCDate()} ${month}` : month, year });
    }
  }
  return ticks;
}
