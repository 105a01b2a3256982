// Reads what packing.py wrote.

/** One region's row of values, with NaN for those that are missing. */
async function unpackRow(target, position) {
  const chunk = Math.floor(position / target.rowsPerChunk);
  const packed = Uint8Array.from(atob(target.chunks[chunk]), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const rows = Math.min(target.rowsPerChunk, target.regions.length - chunk * target.rowsPerChunk);
  const plane = rows * target.rowLength;
  const first = (position % target.rowsPerChunk) * target.rowLength;
  let value = 0;
  return Array.from({ length: target.rowLength }, (_, column) => {
    let code = 0;
    for (let at = bytes.length - plane + first + column; at >= 0; at -= plane) code = code * 256 + bytes[at];
    if (code === 0) return NaN;
    value += code % 2 ? (code - 1) / 2 : -code / 2;
    return value / 10 ** target.decimals[position];
  });
}

/** What one round's chart draws. Points are [position among the target's dates, value]. */
function pointsOfRound(target, row, round) {
  const { start } = target.rounds[round];
  const present = (values, first) => values.map((value, at) => [first + at, value]).filter(([, value]) => !isNaN(value));
  const read = ({ offset, steps }, first = start) =>
    present(row.slice(offset + round * steps, offset + (round + 1) * steps), first);
  const history = present(row.slice(0, target.dates), 0);
  return {
    start,
    past: history.filter(([at]) => at < start),
    later: history.filter(([at]) => at >= start - 1),
    known: target.known ? read(target.known, start - target.known.steps) : [],
    truth: read(target.truth),
    bands: target.bands.map(({ label, low, high }) => ({ label, low: read(low), high: read(high) })),
    lines: target.lines.map((line) => ({ ...line, points: read(line) })).filter(({ points }) => points.length),
  };
}
