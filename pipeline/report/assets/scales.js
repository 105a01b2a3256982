// Axes: where values and dates go, and how they are written.

const DAY = 86400000;
const MONTHS = "January February March April May June July August September October November December".split(" ");

const writeNumber = (value) =>
  value.toLocaleString("en", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
const writeTick = (value) => value.toLocaleString("en", { maximumSignificantDigits: 12 });
const writeDate = (date) => `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]} ${date.getUTCFullYear()}`;
const dateAt = (target, position) => new Date(Date.parse(target.firstDate) + Math.round(position * target.step) * DAY);

function roundTicks(low, high, least) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 8));
  const step = Math.max(least, [1, 2, 5, 10].map((times) => times * power).find((size) => (high - low) / size <= 8));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step + 0);
}

/** `share` maps a value to 0..1. The log scale adds one count, so that zeros show. */
function valueScale(low, high, unit, log) {
  const least = 10 ** Math.floor(Math.log10(unit));
  [low, high] = log ? [Math.max(low, 0), Math.max(high, 0)] : [low, high];
  high = Math.max(high, low + 2 * least);
  const bent = (value) => (log ? Math.log(Math.max(value, 0) + unit) : value);
  const share = (value) => (bent(value) - bent(low)) / (bent(high) - bent(low));
  const decades = Math.log10((high + unit) / (low + unit));
  if (!log || decades < 1) return { share, ticks: roundTicks(low, high, least) };
  const ticks = [0];
  for (let power = least; power <= high; power *= decades > 9 ? 100 : 10) {
    ticks.push(...(decades > 2.5 ? [1] : [1, 2, 5]).map((times) => times * power));
  }
  return { share, ticks: ticks.filter((tick) => low <= tick && tick <= high) };
}

/** At most `most` labelled dates: days or weeks counted from the forecast's start, or else the firsts of months. */
function dateTicks(target, first, last, start, most) {
  const days = (last - first) * target.step;
  const apart = [1, 2, 7, 14, 28].find((length) => length >= target.step && days / length <= most);
  const months = [1, 2, 3, 6, 12, 24, 60, 120].find((length) => days / (30.4 * length) <= most);
  const ticks = [];
  for (let day = first * target.step; day <= last * target.step; day++) {
    const date = dateAt(target, day / target.step);
    const [year, month] = [date.getUTCFullYear(), MONTHS[date.getUTCMonth()].slice(0, 3)];
    const firstOfMonth = date.getUTCDate() === 1 && (year * 12 + date.getUTCMonth()) % months === 0;
    if (apart ? (day - start * target.step) % apart === 0 : firstOfMonth) {
      ticks.push({ at: day / target.step, label: apart ? `${date.getUTCDate()} ${month}` : month, year });
    }
  }
  return ticks;
}
