// Reads what packing.py wrote.

/** The rows of one chunk, end to end, with NaN for the values that are missing. */
async function unpackChunk(target, chunk) {
  const packed = Uint8Array.from(atob(target.chunks[chunk]), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const decimals = target.decimals.slice(chunk * target.rowsPerChunk, (chunk + 1) * target.rowsPerChunk);
  const values = new Float64Array(decimals.length * target.rowLength);
  decimals.forEach((places, row) => {
    const scale = 10 ** places;
    for (let cell = row * target.rowLength, value = 0; cell < (row + 1) * target.rowLength; cell++) {
      let code = 0;
      for (let at = bytes.length - values.length + cell; at >= 0; at -= values.length) code = code * 256 + bytes[at];
      value += code % 2 ? (code - 1) / 2 : -code / 2;
      values[cell] = code ? value / scale : NaN;
    }
  });
  return values;
}

/** What a region's chart draws for one round. Points are [days since 1970, value]. */
async function unpackForecast(target, region, round) {
  target.positions ??= new Map(target.regions.map((one, position) => [one, position]));
  target.unpacked ??= [];
  const position = target.positions.get(region);
  const chunk = Math.floor(position / target.rowsPerChunk);
  const values = await (target.unpacked[chunk] ??= unpackChunk(target, chunk));
  const row = values.subarray((position % target.rowsPerChunk) * target.rowLength);
  const { start } = target.rounds[round];
  function present(some, first) {
    const points = [];
    some.forEach((value, at) => isNaN(value + target.days[first + at]) || points.push([target.days[first + at], value]));
    return points;
  }
  const ofRound = ({ offset, steps }) => row.subarray(offset + round * steps, offset + (round + 1) * steps);
  const read = (place, first = start) => present(ofRound(place), first);
  const before = (place) => (place ? read(place, start - place.steps) : []);
  const readFine = (place) => read(place).map(([day, value]) => [day, value / target.fineScale]);

  const past = present(row.subarray(0, start), 0);
  const known = before(target.known);
  const nowcast = Object.fromEntries(["median", "low", "high"].map((part) => [part, before(target.nowcast?.[part])]));
  const lines = target.lines.map((line) => ({ ...line, points: read(line) })).filter(({ points }) => points.length);
  const limits = target.threshold ? readFine(target.threshold.limit) : [];
  return {
    start, past, known, nowcast, lines,
    // The median sets out from `latest`, which may be a nowcast. `reported` never is.
    latest: ([nowcast.median, known, past].find((points) => points.length) ?? []).slice(-1),
    reported: (known.length ? known : past).slice(-1),
    median: lines.find(({ role }) => role === "median")?.points ?? [],
    later: present(row.subarray(Math.max(start - 1, 0), target.days.length), Math.max(start - 1, 0)),
    truth: read(target.truth),
    bands: target.bands.map(({ label, low, high }) => ({ label, low: read(low), high: read(high) })),
    threshold: limits.length ? { limits, on: readFine(target.threshold.on), by: readFine(target.threshold.by) } : null,
    panels: target.panels.map((panel) => ({ ...panel, values: ofRound(panel) })).filter(({ values }) => values.some(isFinite)),
  };
}
