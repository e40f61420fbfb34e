// Records findings as events, in an order that a poller can follow. A finding gets its cursor under one lock, and waits in the outbox
// until it is archived and stored. Readers stop at the first cursor in the outbox. So no writer can overtake another, and every
// step may be repeated by any replica. The cursor is part of the event, so a replay restores it.
import { withoutSeqScan } from '../../backends/database/by-index.js';
import { queryRow, type Sql } from '../../backends/database/database.js';
import { stringifyJson } from '../../core/json.js';
import { whyRestoring } from '../../pipeline/deployment/replays.js';
import type { Services } from '../../pipeline/services.js';
import { rawPage } from '../../records/page.js';
import {
  detectFindings,
  FINDINGS_AT_ONCE,
  isNewFinding,
  mayHaveFindings,
  readSuspects,
  retiredAnalyses,
  type RetiredAnalysis,
  type Unnumbered,
} from './detect.js';
import { readRetired, withRetired } from './retired.js';

const SOURCE = 'findings';

const CHANGES_AT_ONCE = 10_000;

/** A cursor begins at the time in microseconds, so that it rises even if the database has lost its last ones. */
async function addToOutbox(sql: Sql, found: Unnumbered[]): Promise<void> {
  await sql.query("SELECT pg_advisory_xact_lock(hashtext('threatweir.findings'))");
  const cursors = '(SELECT max(cursor) FROM threatweir.findings), (SELECT max(cursor) FROM threatweir.finding_outbox)';
  const { last } = await queryRow<{ last: number }>(sql, `SELECT greatest(${cursors}, $1) AS last`, [Date.now() * 1000]);
  const found_at = new Date().toISOString();
  await sql.query(
    `INSERT INTO threatweir.finding_outbox SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[]) AS new (cursor, task_key, file_key)
     WHERE ${isNewFinding('new')} ORDER BY cursor ON CONFLICT DO NOTHING`,
    [
      found.map((_, index) => last + index + 1),
      found.map(({ task_key }) => task_key),
      found.map(({ file_key }) => file_key),
      found.map((finding, index) => stringifyJson({ cursor: last + index + 1, found_at, ...finding })),
    ],
  );
}

async function emptyOutbox({ backends: { database }, recorder, log }: Services): Promise<void> {
  const select = `SELECT cursor, finding FROM threatweir.finding_outbox ORDER BY cursor LIMIT ${FINDINGS_AT_ONCE}`;
  for (let rows; (rows = await database.query<{ cursor: number; finding: string }>(select)).length > 0;) {
    const body = Buffer.from(`[${rows.map(({ finding }) => finding).join(',')}]`);
    await recorder.record({ source: SOURCE, stream: 'workers', pages: [rawPage(SOURCE, {}, body)] });
    await database.query('DELETE FROM threatweir.finding_outbox WHERE cursor = ANY ($1)', [rows.map(({ cursor }) => cursor)]);
    log.warn({ count: rows.length }, 'Files that a Worker let pass have turned out bad. `threatweir findings list` shows them');
  }
}

/** Follows some of the store's changes. Resolves to whether more may be waiting. */
export async function recordFindings(services: Services): Promise<boolean> {
  const { config, deployment } = services;
  const { database } = services.backends;
  await emptyOutbox(services);
  const [range] = await database.query<{ after: number; upTo: number }>(
    `SELECT seq AS after, "upTo" FROM threatweir.finding_state AS state, LATERAL (
       SELECT max(seq) AS "upTo" FROM (SELECT seq FROM threatweir.indicator_store WHERE seq > state.seq ORDER BY seq LIMIT ${CHANGES_AT_ONCE}) AS next
     ) AS stretch WHERE "upTo" IS NOT NULL`,
  );
  // A database that was restored may lack findings that the archive has. They would be made again, under new cursors.
  if (!range || (await whyRestoring(database))) return false;
  const suspects = (await mayHaveFindings(database))
    ? await withoutSeqScan(database, (sql) => readSuspects(sql, range.after, range.upTo, config.intel.active_for))
    : [];
  for (let retired: RetiredAnalysis[] = [], after = ''; suspects.length > 0;) {
    const events = await readRetired(services, retired);
    const found = await withoutSeqScan(database, (sql) => withRetired(sql, events, () => detectFindings(sql, suspects)));
    if (found.length > 0) {
      // This notices a restore that has only just happened.
      await deployment.advance();
      if (await whyRestoring(database)) return false;
      await database.transaction((sql) => addToOutbox(sql, found));
      await emptyOutbox(services);
    }
    if (found.length === FINDINGS_AT_ONCE && retired.length > 0) continue;
    if (found.length === FINDINGS_AT_ONCE) return true;
    // These are looked for last, so that none is missed that retention has deleted just now.
    retired = await withoutSeqScan(database, (sql) => retiredAnalyses(sql, suspects, after));
    if (retired.length === 0) break;
    after = retired.at(-1)?.reference ?? after;
  }
  await database.query('UPDATE threatweir.finding_state SET seq = $2 WHERE seq = $1', [range.after, range.upTo]);
  return true;
}
