import fc from 'fast-check';
import { expect, test } from 'vitest';
import { buildPage, READINGS } from '../../../src/simulator/family-feeds.js';
import { Family } from '../../../src/simulator/feed-entries.js';
import { advance, OVERLAP, startingAt } from '../../../src/sources/family-feed/feed-cursor.js';

const PAGE = 5;
const START = 10_000;
const SPAN = 900;

const scenario = (maxBurst) =>
  fc.record({
    reading: fc.constantFrom(...READINGS),
    bursts: fc.array(
      fc.record({ at: fc.oneof(fc.nat(SPAN), fc.nat(20)), count: fc.integer({ min: 1, max: maxBurst }), lateBy: fc.nat(60) }),
      { maxLength: 60, size: 'max' },
    ),
    /** `steps` is how many steps of the poll are saved before a crash. */
    polls: fc.array(
      fc.record({ wait: fc.nat(200), steps: fc.oneof(fc.constant(Infinity), fc.nat(4)), secondsPerRequest: fc.nat(3) }),
      { maxLength: 20 },
    ),
  });

/** Polls as the source does, with a last poll once everything shows. */
function play({ reading, bursts, polls }) {
  const family = new Family('any', 1);
  for (const { at, count, lateBy } of bursts) family.add(START + at, { count, lateBy });
  const [published, gaps] = [[], []];
  let [cursor, now] = [startingAt(START), START + OVERLAP];
  for (const { wait, steps, secondsPerRequest } of [...polls, { wait: SPAN + 300, steps: Infinity, secondsPerRequest: 0 }]) {
    now += wait;
    for (let from = cursor.settled, step = 0; from !== undefined && step < steps; step++) {
      if (step > 2000 || from > now - 60) throw new Error(`a loop, or a request that the service refuses: ${from} at ${now}`);
      const before = now;
      now += secondsPerRequest;
      const page = buildPage(family, from, now, PAGE, reading);
      const entries = page.entries.map(({ recordOn, serial }) => ({ id: `${recordOn}/${serial}`, second: recordOn }));
      const result = advance(cursor, { from, to: page.to, now: before, entries }, PAGE);
      if (result.cursor.settled < cursor.settled) throw new Error('the cursor went back');
      published.push(...entries.filter((_, index) => !result.repeats.includes(index)).map(({ id }) => id));
      if (result.overfull !== undefined) gaps.push(result.overfull);
      // As it would be after a restart.
      [cursor, from] = [JSON.parse(JSON.stringify(result.cursor)), result.next];
    }
  }
  return { published, gaps, cursor, all: [...family.visible(0, now)] };
}

const check = (maxBurst, property) =>
  fc.assert(
    fc.property(scenario(maxBurst), (given) => void property(play(given))),
    { seed: 20261225, numRuns: 1500 },
  );

test('every entry is published, or lies in a second that is on record as a gap', () => {
  check(7, ({ published, gaps, all }) => {
    expect(
      all.filter(
        ({ recordOn, serial }) => !published.includes(`${recordOn}/${serial}`) && !(gaps.includes(recordOn) && serial >= PAGE),
      ),
    ).toEqual([]);
  });
});

test('no entry and no gap is published twice', () => {
  check(7, ({ published, gaps }) =>
    expect([new Set(published).size, new Set(gaps).size]).toEqual([published.length, gaps.length]),
  );
});

test('only a second that fills a page is a gap', () => {
  check(3, ({ gaps, all }) =>
    expect(gaps.filter((second) => all.filter(({ recordOn }) => recordOn === second).length < PAGE)).toEqual([]),
  );
});

test('the cursor forgets what has settled', () => {
  check(7, ({ cursor }) => expect(cursor.seen).toEqual([]));
});

test('a wrong time on the last entry of a full page neither skips nor stalls', () => {
  for (const second of [undefined, 0, 9e9]) {
    const entries = [
      { id: 'a', second: 100 },
      { id: 'b', second: 110 },
      { id: 'wrong', second },
    ];
    expect(advance(startingAt(100), { from: 100, to: 5000, now: 5000, entries }, 3)).toMatchObject({
      next: 110,
      overfull: undefined,
    });
  }
});

test('a poll that has caught up leaves the last three minutes to be read again', () => {
  expect(advance(startingAt(100), { from: 100, to: 4940, now: 5000, entries: [] }).cursor.settled).toBe(4820);
});

test("the cursor does not go back when the service's clock does", () => {
  expect(advance(startingAt(4820), { from: 4820, to: 4840, now: 4900, entries: [] }).cursor.settled).toBe(4820);
});

test('an entry that is dated in the future is forgotten like any other', () => {
  const { cursor } = advance(startingAt(100), { from: 100, to: 4940, now: 5000, entries: [{ id: 'wrong', second: 9e9 }] });
  expect(cursor.seen).toHaveLength(1);
  expect(advance(cursor, { from: cursor.settled, to: 5940, now: 6000, entries: [] }).cursor.seen).toEqual([]);
});
