export const percentile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1) + 0.5)];

/** Takes each measurement in turn, `runs` times over, and resolves to the median of each figure of each. */
export async function sideBySide(runs, measurements) {
  const taken = {};
  for (let run = 1; run <= runs; run++) {
    for (const [name, measure] of Object.entries(measurements)) {
      const figures = await measure();
      (taken[name] ??= []).push(figures);
      console.error(`${name}, run ${run}:`, JSON.stringify(figures, rounded));
    }
  }
  const medians = (all) =>
    Object.keys(all[0]).map((key) => [
      key,
      percentile(
        all.map((figures) => figures[key]),
        0.5,
      ),
    ]);
  return Object.fromEntries(Object.entries(taken).map(([name, all]) => [name, Object.fromEntries(medians(all))]));
}

/** For JSON.stringify. */
export const rounded = (_, value) => (typeof value === 'number' ? Number(value.toPrecision(3)) : value);

export async function timed(work) {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}
