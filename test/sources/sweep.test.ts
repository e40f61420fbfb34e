import fc from 'fast-check';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { DAY, HOUR } from '../../src/core/time.js';
import { sweepFrom } from '../../src/sources/sweep-cursor.js';
import { Sweep } from '../../src/sources/sweep.js';

const PAGE = 5;
const START = 1000 * DAY;
const kind = { table: 'toys', eventId: ({ id }) => String(id) };
const SWEPT = { source: 'toy', stream: 'all', keptSeconds: 365 * DAY, kind, schema: z.number(), identityOf: (id) => ({ id }) };

/** Polls a feed that has one entry a second at most. A poll's `steps` is how many steps of its sweep are saved before a crash. */
async function play(entries, polls) {
  const published = [];
  const database = {
    query: async (_, [ids]) => ids.filter((id) => published.includes(Number(id))).map((event_id) => ({ event_id })),
  };
  let [cursor, settled, now] = [sweepFrom(START), START, START];
  const visible = (from) =>
    entries
      .map(({ at, lateBy }) => ({ entry: START + at, second: START + at, lateBy }))
      .filter(({ second, lateBy }) => second >= from && second + lateBy < now)
      .sort((a, b) => a.second - b.second);
  async function read({ time }) {
    const found = visible(time);
    const page = found.slice(0, PAGE);
    const rawPage = (repeats) => page.filter((_, index) => !repeats.includes(index)).map(({ entry }) => entry);
    return { entries: page, next: found[PAGE] && { time: found[PAGE].second }, rawPage };
  }
  for (const { wait, steps } of polls) {
    now += wait;
    const sweep = new Sweep(SWEPT, { database, scope: async () => '' }, cursor, settled);
    const fresh = visible(settled);
    published.push(...fresh.map(({ entry }) => entry));
    sweep.follow(fresh, (settled = now), now);
    cursor = sweep.cursor;
    let left = steps;
    for await (const { pages } of sweep.run(read)) {
      if (left-- === 0) break;
      published.push(...pages.flat());
      cursor = JSON.parse(JSON.stringify(sweep.cursor));
    }
  }
  return published;
}

test('an entry that is up to a day late is published once, whenever the polls come and crash', async () => {
  const entry = fc.record({ at: fc.nat(2 * DAY), lateBy: fc.oneof(fc.constantFrom(0, DAY), fc.nat(DAY)) });
  const poll = fc.record({ wait: fc.oneof(fc.nat(HOUR), fc.nat(DAY)), steps: fc.oneof(fc.constant(Infinity), fc.nat(2)) });
  const property = fc.asyncProperty(
    fc.uniqueArray(entry, { selector: ({ at }) => at, maxLength: 80, size: 'max' }),
    fc.array(poll, { maxLength: 30, size: 'max' }),
    async (entries, polls) => {
      const published = await play(entries, [...polls, { wait: 4 * DAY, steps: Infinity }]);
      expect(published.sort()).toEqual(entries.map(({ at }) => START + at).sort());
    },
  );
  await fc.assert(property, { seed: 20261225, numRuns: 200 });
});
