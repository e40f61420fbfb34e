// The filter of the database's indicators: how it is built, kept current and saved.
import { PassThrough } from 'node:stream';
import { expect, test } from 'vitest';
import { enrichLog } from '../../src/logs/enrich.js';
import { knownInDatabase } from '../../src/logs/known/in-database.js';
import { catchUp, databaseWith, defaults, file, pages, store } from '../support/intel.js';
import { hunted } from '../support/logs.js';

/** As a command does that searches a large log. Resolves to the values that match, and to the statements that were run. */
async function matching(database, values, logBytes = Infinity) {
  const statements = [];
  const query = (statement, ...more) => (statements.push(statement), database.query(statement, ...more));
  const known = knownInDatabase({ ...database, query }, defaults);
  const log = [...values, 'harmless'].map((value) => `${JSON.stringify({ value })}\n`).join('');
  const { rows, scanned } = await hunted({ ...known, refresh: () => known.refresh(logBytes) }, { log });
  await known.settle();
  const isBuilt = statements.some((statement) => /string_agg.*file_sightings WHERE true/s.test(statement));
  return { matched: rows.map(({ value }) => value), scanned, isBuilt };
}

test('the filter is built once, and then follows both the queue and the store', async () => {
  const database = await databaseWith();
  await store(database, pages.listed('Emotet', file(1)), pages.url('http://intranet/a', 'malicious'));
  const first = [file(1).md5, 'http://intranet/a'];
  expect(await matching(database, first, 1000)).toEqual({ matched: first, scanned: 0, isBuilt: false });
  expect(await matching(database, first)).toEqual({ matched: first, scanned: 1, isBuilt: true });

  const listed = ['new.example', '198.51.100.0/24', '2001:db8::/40', 'https://bücher.example/a'];
  await store(database, pages.listed('Emotet', file(2)), ...listed.map((value) => pages.listing('advisory', value)));
  const more = [...first, file(2).sha256, 'www.new.example', '198.51.100.9', '2001:db8:ff::1', listed[3]];
  expect(await matching(database, more)).toEqual({ matched: more, scanned: 1, isBuilt: false });
  await catchUp(database);
  expect(await matching(database, more)).toEqual({ matched: more, scanned: 1, isBuilt: false });

  // The Worker's harmless file is in no queue and no store by the time that a list calls its MD5 bad.
  await store(database, pages.analysed('worker-1', 3, 0));
  await catchUp(database);
  await store(database, pages.listing('advisory', file(3).md5));
  const linked = [file(3).sha256, file(3).sha1];
  expect(await matching(database, linked)).toEqual({ matched: linked, scanned: 1, isBuilt: false });
  await catchUp(database);
  expect(await matching(database, linked)).toEqual({ matched: linked, scanned: 1, isBuilt: false });

  for (const change of [
    "version = 'another', hashes = hosts",
    `state = (state::jsonb || '{"seq": 9e15}')::json, hashes = hosts`,
  ]) {
    await database.query(`UPDATE threatweir.log_filter SET ${change}`);
    expect(await matching(database, more)).toEqual({ matched: more, scanned: 1, isBuilt: true });
  }
});

test('a long run of enrich scans its events, and yet matches an indicator that was stored just before one', async () => {
  const database = await databaseWith();
  await store(database, pages.listed('Emotet', file(1)));
  const log = new PassThrough();
  const settings = { ...defaults, fields: [], onlyMatches: true };
  const known = knownInDatabase(database, defaults);
  const { output, tally } = enrichLog({ ...known, refresh: () => known.refresh(Infinity) }, log, settings);
  const reading = output[Symbol.asyncIterator]();
  async function matchesIn(hashes) {
    log.write(hashes.map((hash) => `{"hash":"${hash}"}\n`).join(''));
    return String((await reading.next()).value).match(/(?<=^\{"hash":")\w+/gm);
  }
  const hashes = [file(1).sha1, file(2).sha256];
  expect([await matchesIn(hashes), tally.counts.scanned]).toEqual([hashes.slice(0, 1), 1]);
  await store(database, pages.listed('Emotet', file(2)));
  expect(await matchesIn(hashes)).toEqual(hashes);
  log.end();
  await known.settle();
});
