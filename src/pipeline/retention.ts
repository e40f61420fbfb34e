import type { Sql } from '../backends/database/database.js';
// Deletes old rows from Postgres. The lake and the archive keep everything.
import { deleteOldRows } from '../backends/database/old-rows.js';
import type { Config } from '../config/index.js';
import { bounded, isoTime } from '../core/time.js';
import type { Event, Kind, RetentionRule } from '../records/kind.js';
import { openSinks } from '../sinks/index.js';
import { hasDateBefore } from '../sinks/lake/merges.js';
import type { Services } from './services.js';

/** A kind's rule, with the length that the config gives it. */
export interface Retention extends RetentionRule {
  seconds: number;
}

/** Returns nothing if Postgres keeps the kind for ever. */
export function retentionOf({ retention: rule }: Kind, config: Config): Retention | undefined {
  const section = (rule?.source ? config.sources[rule.source] : config) as { retention?: number } | undefined;
  return rule && section?.retention ? { ...rule, seconds: section.retention } : undefined;
}

/** The Unix second from which Postgres need not hold the event. One that is dated in the future ages from when it was observed. */
export function keptUntil(event: Event, retention: Retention | undefined): number {
  if (!retention) return Infinity;
  return bounded(Date.parse(event[retention.column] as string) / 1000, Date.parse(event.observed_at) / 1000) + retention.seconds;
}

/** Returns a SQL condition on a row called `old`. It holds if Postgres has a later snapshot of the same subject. */
export function isSuperseded({ table }: Kind, { column, subject = [] }: RetentionRule): string {
  const same = subject.map((name) => `later.${name} = old.${name}`).join(' AND ');
  return `EXISTS (SELECT FROM threatweir.${table} AS later WHERE ${same} AND (later.${column}, later.event_id) > (old.${column}, old.event_id))`;
}

/** The time from which Postgres has every event that a lookup goes by. There is none if retention has deleted nothing. */
export async function retainedSince(sql: Sql): Promise<Date | undefined> {
  const [row] = await sql.query<{ since: Date | null }>('SELECT max(cut_before) AS since FROM threatweir.retention_cuts');
  return row?.since ?? undefined;
}

/** Notes that Postgres lacks a kind's old events. The lake's first date shows that too, if a replay has left them out. */
async function noteCut(
  { backends: { database, objects } }: Services,
  kind: Kind,
  seconds: number,
  hasDeleted: boolean,
): Promise<void> {
  const before = isoTime(Math.max(0, Math.floor(Date.now() / 1000 - seconds)));
  if (!hasDeleted && (kind.retention?.subject ?? !(await hasDateBefore(objects, kind, before.slice(0, 10))))) return;
  await database.query(
    `INSERT INTO threatweir.retention_cuts AS known VALUES ($1, $2)
     ON CONFLICT (kind) DO UPDATE SET cut_before = greatest(known.cut_before, excluded.cut_before)`,
    [kind.name, before],
  );
}

/** Called after a replay of the whole archive. A kind stays cut if its lake goes back further, as when old raw objects have expired. */
export async function resetCuts(services: Services): Promise<void> {
  const { database, objects } = services.backends;
  for (const kind of services.catalog.kinds.filter(({ searchedBy }) => searchedBy.length > 0)) {
    const retention = retentionOf(kind, services.config);
    const [oldest] = await database.query<{ time: Date | null }>(
      `SELECT min(${kind.datedBy}) AS time FROM threatweir.${kind.table}`,
    );
    const isWhole = !(await hasDateBefore(objects, kind, oldest?.time?.toISOString().slice(0, 10) ?? '9999-12-31'));
    if (isWhole || retention) await database.query('DELETE FROM threatweir.retention_cuts WHERE kind = $1', [kind.name]);
    if (retention) await noteCut(services, kind, retention.seconds, false);
  }
}

/** Deletes the expired events of every kind, and the expired bookkeeping of the sources, the backfills and the sinks. */
export async function applyRetention(services: Services): Promise<void> {
  const { config, catalog, backends, sources, checkpoints } = services;
  for (const kind of catalog.kinds) {
    const retention = retentionOf(kind, config);
    if (!retention) continue;
    const { column, subject, seconds } = retention;
    let hasDeleted = false;
    // Each of the two conditions has an index of its own.
    for (const isOld of [`${column} < $1`, `observed_at < $1 AND threatweir.is_ahead(${column}, observed_at)`]) {
      const where = subject ? `${isOld} AND ${isSuperseded(kind, retention)}` : isOld;
      hasDeleted = (await deleteOldRows(backends.database, { table: kind.table, key: 'event_id', where, seconds })) || hasDeleted;
    }
    if (kind.searchedBy.length > 0) await noteCut(services, kind, seconds, hasDeleted);
  }
  await checkpoints.pruneBackfills();
  for (const sink of openSinks(services)) await sink.prune?.();
  // The sources come last, because one that records a gap has to wait for the topics.
  for (const { type, context, options } of sources.types.values()) await type.prune?.(context, options);
}
