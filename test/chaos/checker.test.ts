// The broken builds show that the fault campaign sees losses and repeats. These are the rest of what it must see.
import { expect, test } from 'vitest';
import { compareFacts, compareSnapshots } from './checker.js';
import { plain, textOf } from './values.js';

function flagged(compare) {
  const flags = [];
  compare((what) => flags.push(what));
  return flags;
}

const record = { id: 1, size: 2n ** 60n };

test.each([
  { rows: [record], gaps: [], flags: [] },
  { rows: [{ ...record, size: 2n ** 60n + 1n }], gaps: [], flags: ['wrong'] },
  { rows: [{ ...record, more: 'x' }], gaps: [], flags: ['wrong'] },
  { rows: [record, { id: 2 }], gaps: [], flags: ['invented'] },
  { rows: [], gaps: ['elsewhere'], flags: ['missing'] },
  { rows: [], gaps: ['around it'], flags: [] },
])('facts, case %#: $flags', ({ rows, gaps, flags }) => {
  const facts = { identity: ['id'], records: [{ row: record, isInside: (gap) => gap === 'around it' }] };
  expect(flagged((flag) => compareFacts(plain(rows), facts, gaps, flag))).toEqual(flags);
});

const series = {
  time: 'at',
  parts: ({ version }) => [['it', version]],
  served: new Map([['it', [...'ABC'].map(textOf)]]),
  isDue: () => true,
};
const snapshots = (versions) =>
  [...versions].map((version, index) => ({ event_id: String(index), version, at: new Date(index).toISOString() }));

test.each([
  ['ABC', []],
  ['AC', []],
  ['AB', ['missing']],
  ['ABBC', ['doubled']],
  ['BAC', ['out of order']],
  ['AXC', ['invented']],
])('of the versions ABC, %s are stored: %j', (stored, flags) => {
  expect(flagged((flag) => compareSnapshots(snapshots(stored), series, flag))).toEqual(flags);
});

test('a row that is stored twice is doubled, and its version is neither invented nor missing', () => {
  const rows = snapshots('ABC');
  expect(flagged((flag) => compareSnapshots([...rows, rows.at(-1)], series, flag))).toEqual(['doubled']);
});
