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
  const layers = target.layers.map((layer) => {
    const { offset, ends, steps, scale, lead } = layer;
    const runs = Array.from({ length: ends }, (_, end) => offset + (end * target.rounds.length + round) * steps)
      .map((first) => row.subarray(first, first + steps).map((value) => value / scale));
    const [points, highs] = runs.map((run) => present(run, start - lead));
    return { ...layer, values: runs[0], points, highs };
  }).filter(({ values }) => values.some(isFinite));
  const pointsOf = (role) => layers.find((layer) => layer.role === role)?.points ?? [];

  const [past, known] = [present(row.subarray(0, start), 0), pointsOf("known")];
  return {
    start, past, layers, pointsOf,
    // The median sets out from `latest`, which may be a nowcast. `reported` never is.
    latest: ([pointsOf("nowcast"), known, past].find((points) => points.length) ?? []).slice(-1),
    reported: (known.length ? known : past).slice(-1),
    median: pointsOf("median"),
    later: present(row.subarray(Math.max(start - 1, 0), target.days.length), Math.max(start - 1, 0)),
  };
}
