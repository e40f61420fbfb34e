import { expect, test } from 'vitest';
import { withoutSeqScan } from '../../../src/backends/database/by-index.js';
import { report, reportedFile } from '../../support/events.js';
import { catchUp, databaseWith, daysAgo, detected, file, iso, pages, store } from '../../support/intel.js';

const [CLEAN, BAD] = [1, 3];
const seen = (age, page) => ({ ...page, observed_at: iso(age) });

/** A report of one task, fetched when it was processed. */
function analysis(
  number,
  classification,
  age,
  { worker = 'worker-1', task = number, processed = age, hashes = file(number) } = {},
) {
  const named = Object.entries(hashes).map(([name, value]) => ({ name, value }));
  const body = report(task, [reportedFile(number, { classification }, { hashes: named })], {
    submitted: daysAgo(age),
    processed: daysAgo(processed),
  });
  return { type: 'worker_report', observed_at: iso(processed), context: { worker }, body: Buffer.from(JSON.stringify(body)) };
}

const listed = (number, saidAge, learnedAge = saidAge) => seen(learnedAge, pages.listed('Emotet', file(number), saidAge));
const served = (number, classification, age) => pages.served('http://evil.example/', { ...file(number), classification }, age);

const followed = new WeakMap();

/** Detects what the changes since the last call lead to. */
async function found(database) {
  const findings = await detected(database, followed.get(database));
  followed.set(database, (await catchUp(database)).last_seq);
  return findings.map(({ task_id, evidence }) => `${task_id} ${evidence.map(({ source }) => source)}`).sort();
}

const CASES = [
  [analysis(1, CLEAN, 5), listed(1, 3)],
  // The feed's own time is earlier, but the family was added afterwards.
  [analysis(2, CLEAN, 5), listed(2, 9, 1)],
  [analysis(3, CLEAN, 5), served(3, 'MALICIOUS', 2)],
  [analysis(4, CLEAN, 5), analysis(4, BAD, 2, { worker: 'worker-2', task: 104 })],
  [analysis(5, CLEAN, 5), analysis(5, BAD, 5, { processed: 4 })],
  [analysis(6, CLEAN, 5, { hashes: { md5: file(6).md5 } }), listed(6, 3)],
  [served(7, 'MALICIOUS', 9), served(7, 'KNOWN', 7), analysis(7, CLEAN, 5), served(7, 'MALICIOUS', 2)],
  // These make none: it was known before, the Worker caught it, it is allowed, and the news is good.
  [listed(11, 9), analysis(11, CLEAN, 5), listed(11, 2)],
  [analysis(12, BAD, 5), listed(12, 3)],
  [pages.allowed(file(13).sha256), analysis(13, CLEAN, 5), listed(13, 3)],
  [analysis(14, CLEAN, 5), served(14, 'KNOWN', 2)],
];
const WANTED = ['1 family_feed', '2 family_feed', '3 url_files', '4 workers', '5 workers', '6 family_feed', '7 url_files'];

test.each(['first', 'last'])('any source may bring the news, whichever is stored %s', async (order) => {
  const lasts = CASES.map((pages) => pages.at(-1));
  const [before, after] = [CASES.flatMap((pages) => pages.slice(0, -1)), lasts];
  const allowed = before.filter(({ type }) => type === 'allow');
  const database = await databaseWith(...allowed, ...(order === 'last' ? before : after));
  const early = await found(database);
  await store(database, ...(order === 'last' ? after : before));
  expect([...new Set([...early, ...(await found(database))])].sort()).toEqual(WANTED);
});

test('a finding waits for its task, and for the end of an allowance', async () => {
  const database = await databaseWith(
    analysis(1, CLEAN, 5),
    listed(1, 3),
    pages.allowed(file(2).md5),
    analysis(2, CLEAN, 5),
    listed(2, 3),
  );
  await database.script('DELETE FROM worker_task_snapshots WHERE task_id = 1');
  expect(await found(database)).toEqual([]);
  await store(database, analysis(1, CLEAN, 5), pages.allowed(file(2).md5, null, 'remove'));
  expect(await found(database)).toEqual(['1 family_feed', '2 family_feed']);
});

test('a burst of reports that Postgres has no statistics of yet is not read through once for each bad file', async () => {
  const rows = 30_000;
  const database = await databaseWith(analysis(1, CLEAN, 5), listed(1, 3));
  await database.script(`
    INSERT INTO worker_file_snapshots (event_id, schema_version, observed_at, raw_ref, task_key, worker, task_id, submitted, file_key,
      is_submitted, sha1, sha256, md5, hashes, verdict, classification)
    SELECT n, 1, now(), '', 'w/' || n, 'w', n, now(), hash, true, left(hash, 40), hash, left(hash, 32), '{}', verdict, verdict
    FROM generate_series(100, ${rows}) AS n, encode(sha256(n::text::bytea), 'hex') AS hash,
      coalesce(CASE WHEN n % 1000 = 0 THEN 'malicious' END, 'known') AS verdict`);
  await catchUp(database);
  await withoutSeqScan(database, async (sql) => {
    const count = `SELECT seq_tup_read + idx_tup_fetch AS read FROM pg_stat_xact_user_tables WHERE relname = 'worker_file_snapshots'`;
    const [before] = await sql.query(count);
    const findings = await detected(sql);
    expect(findings.map(({ task_id }) => task_id)).toEqual([1]);
    expect((await sql.query(count))[0].read - before.read).toBeLessThan(5 * rows);
  });
});
