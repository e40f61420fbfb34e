import { beforeEach, expect, test } from 'vitest';
import { DAY } from '../../../src/core/time.js';
import { heldEntries } from '../../../src/sources/feeds/held.js';
import { checkSourceName, compareListings, removeListings } from '../../../src/sources/feeds/listings.js';
import { readListed } from '../../../src/sources/feeds/statement.js';
import { databaseWith, file, page, store } from '../../support/intel.js';

let database;
beforeEach(async () => {
  database = await databaseWith();
});

const NOW = Date.now();
const said = (value, more = {}) => ({ ...readListed(value)[0], ...more });

async function save(...chunks) {
  const rows = chunks.flatMap((some) => [...some].flat());
  if (rows.length > 0) await store(database, page('listings', {}, rows, 0));
  return rows;
}

/** Compares and stores. `entries` is a list of statements, or has one for each entry. */
async function list(source, entries, { replaces = true, nowMs = NOW, ...more } = {}) {
  const lister = { source, action: 'add', verdict: 'malicious', families: [], isPrivate: false, isRelayed: false, ...more };
  const reading = { entries: new Map(Object.entries(Array.isArray(entries) ? { '': entries } : entries)), unusable: [] };
  const { counts, refused, additions, removals } = await compareListings(database, lister, reading, { replaces, nowMs });
  const rows = await save(additions, removals);
  return { counts, refused, rows, said: rows.map(({ action, value }) => `${action} ${value}`).sort() };
}

test('only differences become rows, and each is later than the row that it replaces', async () => {
  const odd = said('a.example', { reason: 'nul\0', families: ['b', 'a', '\ud800'], last_seen: 1000 });
  await list('diff', [odd, said('b.example'), said('http://c.example/x', { tlp: 'RED' })]);
  const second = await list('diff', [{ ...odd, last_seen: 2000 }, said('b.example', { families: ['X'] }), said('192.0.2.1')]);
  expect(second.counts).toEqual({ new: 1, changed: 1, unchanged: 1, removed: 1 });
  expect(second.said).toEqual(['add 192.0.2.1', 'add b.example', 'remove http://c.example/x']);
  expect(second.rows.at(-1)).toMatchObject({ host: 'c.example', tlp: 'RED', is_private: true });
  const back = await list('diff', [said('http://c.example/x')], { replaces: false, nowMs: NOW - 5000 });
  expect(back.counts).toEqual({ new: 1, changed: 0, unchanged: 0, removed: 0 });
  expect(Date.parse(back.rows[0].listed_at)).toBe(NOW + 2);
});

test('repeats are merged whatever their order, and what would block the world is refused', async () => {
  const repeats = [
    said('a.example', { verdict: 'suspicious', families: ['A'], reason: 'z' }),
    said('a.example', { families: ['B'] }),
  ];
  const { rows, refused } = await list('repeats', [...repeats, said('10.0.0.1')]);
  expect(rows).toMatchObject([{ verdict: 'malicious', families: ['A', 'B'], reason: 'z' }]);
  expect(refused).toMatchObject([{ text: '10.0.0.1' }]);
  expect((await list('repeats', repeats.toReversed())).rows).toEqual([]);
});

test('an entry replaces only its own statements, and a change of action withdraws the other', async () => {
  await list('entries', { one: [said('a.example')], two: [said('a.example')] });
  expect((await list('entries', { one: [] })).rows).toMatchObject([{ entry: 'one', action: 'remove' }]);
  expect(await heldEntries(database, 'entries')).toEqual(['two']);
  expect((await list('entries', { two: [said('a.example')] }, { action: 'allow' })).said).toEqual([
    'allow a.example',
    'remove a.example',
  ]);
});

test('a listing that renews is repeated once half of its time has passed', async () => {
  const at = (days) => ({ end: { after: 10 * DAY, renews: true }, nowMs: NOW + days * DAY * 1000 });
  const old = [said('a.example', { last_seen: 1000 })];
  expect(Date.parse((await list('renews', old, at(0))).rows[0].expires_at)).toBe(at(10).nowMs);
  expect((await list('renews', old, at(4))).rows).toEqual([]);
  expect(Date.parse((await list('renews', old, at(6))).rows[0].expires_at)).toBe(at(16).nowMs);
  expect((await list('seen', old, { end: { after: 60 } })).rows[0].expires_at).toBe('1970-01-01T00:17:40.000Z');
});

test('a file is removed by any of its hashes, from every entry', async () => {
  const { sha1, md5 } = file(1);
  await list('gone', { one: [said(sha1, { md5 }), said('a.example')], two: [said(md5)] });
  const { removed, missing, removals } = await removeListings(database, { source: 'gone' }, [said(md5), said('b.example')]);
  expect({ removed, missing }).toEqual({ removed: 2, missing: [said('b.example')] });
  await save(removals);
  expect((await removeListings(database, { source: 'gone' }, 'all')).removed).toBe(1);
});

test.each(['workers', 'Family_Feed', '', 'a b', '../x'])('%j cannot name a source', (name) => {
  expect(() => checkSourceName(name)).toThrow(/^The source/);
});
