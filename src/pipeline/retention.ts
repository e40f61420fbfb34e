// What Postgres lets go of. The lake and the archive keep everything.
import type { Database } from '../backends/database/database.js';
import type { Config } from '../config/index.js';
import { DAY } from '../core/time.js';
import { pruneFeed } from '../intel/feed-writer.js';
import { detections } from '../records/detection.js';
import type { Event, Kind } from '../records/kind.js';
import { urlAnalyses, urlFiles, urlReports } from '../records/url.js';
import { workerFiles, workerTaskLabels, workerTasks } from '../records/worker-task.js';
import { LakeManifest } from '../sinks/lake-manifest.js';
import type { Source } from '../sources/source.js';
import { BACKFILL } from './runner.js';

export interface Retention {
  /** The time by which its events age. It is the same in every copy of an event. */
  column: string;
  seconds: number;
  /** The columns that name what an event is a snapshot of. The latest of each stays however old it is. */
  subject?: string[];
}

const HISTORY: [Kind, Omit<Retention, 'seconds'>][] = [
  [detections, { column: 'record_on' }],
  [urlAnalyses, { column: 'analysis_time' }],
  [urlReports, { column: 'reported_at', subject: ['url_digest'] }],
  [urlFiles, { column: 'reported_at', subject: ['sha1', 'url_digest'] }],
  [workerTasks, { column: 'submitted' }],
  [workerFiles, { column: 'submitted' }],
  [workerTaskLabels, { column: 'submitted' }],
];

/** A kind that is not among them is kept for ever. */
export function retentionsOf({ retention: seconds }: Config, sources: Iterable<Source>): Map<Kind, Retention> {
  const own = [...sources].flatMap(
    ({ retention }) =>
      retention?.kinds.map((kind) => [kind, { column: 'observed_at', seconds: retention.seconds }] as const) ?? [],
  );
  return new Map<Kind, Retention>([
    ...own,
    ...(seconds ? HISTORY.map(([kind, rule]) => [kind, { ...rule, seconds }] as const) : []),
  ]);
}

/** The Unix second from which Postgres need not hold the event. */
export function keptUntil(event: Event, retention: Retention | undefined): number {
  return retention ? Date.parse(event[retention.column] as string) / 1000 + retention.seconds : Infinity;
}

/** A condition on a row called `old`: that Postgres holds a later snapshot of its subject. */
export function isSuperseded({ table }: Kind, { column, subject = [] }: Retention): string {
  const same = subject.map((name) => `later.${name} = old.${name}`).join(' AND ');
  return `EXISTS (SELECT FROM threatweir.${table} AS later WHERE ${same} AND (later.${column}, later.event_id) > (old.${column}, old.event_id))`;
}

/** Few enough for one statement not to hold up the sinks. */
const ROWS_AT_ONCE = 20_000;

async function deleteOld(database: Database, table: string, key: string, condition: string, seconds: number): Promise<void> {
  const statement = `WITH gone AS (
      DELETE FROM threatweir.${table} AS old
      WHERE ${key} = ANY (ARRAY(SELECT ${key} FROM threatweir.${table} AS old WHERE ${condition} LIMIT ${ROWS_AT_ONCE})) AND ${condition} RETURNING 1)
    SELECT 1 FROM gone HAVING count(*) = ${ROWS_AT_ONCE}`;
  while ((await database.query(statement, [new Date(Date.now() - seconds * 1000).toISOString()])).length > 0);
}

const BOOKKEEPING_SECONDS = 30 * DAY;

export async function applyRetention(database: Database, config: Config, sources: Iterable<Source>): Promise<void> {
  for (const [kind, retention] of retentionsOf(config, sources)) {
    const condition = `${retention.column} < $1${retention.subject ? ` AND ${isSuperseded(kind, retention)}` : ''}`;
    await deleteOld(database, kind.table, 'event_id', condition, retention.seconds);
  }
  const bookkeeping = [
    ['url_queue', 'url_digest', 'asked_at < $1 AND NOT notified AND due_at IS NULL AND files_due_at IS NULL'],
    ['url_budget', 'day', 'day < $1::timestamptz'],
    ['streams', 'stream', `source = '${BACKFILL}' AND coalesce(leased_until, finished_at) < $1`],
  ] as const;
  for (const [table, key, condition] of bookkeeping) await deleteOld(database, table, key, condition, BOOKKEEPING_SECONDS);
  await new LakeManifest(database).forgetIdle();
  await pruneFeed(database, BOOKKEEPING_SECONDS, config.intel);
}
