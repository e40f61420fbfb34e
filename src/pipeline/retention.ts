// Deletes old rows from Postgres. The lake and the archive keep everything.
import { deleteOldRows } from '../backends/database/old-rows.js';
import type { Config } from '../config/index.js';
import { bounded } from '../core/time.js';
import type { Event, Kind, RetentionRule } from '../records/kind.js';
import { openSinks } from '../sinks/index.js';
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

/** Deletes the expired events of every kind, and the expired bookkeeping of the sources, the backfills and the sinks. */
export async function applyRetention(services: Services): Promise<void> {
  const { config, catalog, backends, sources, checkpoints } = services;
  for (const kind of catalog.kinds) {
    const retention = retentionOf(kind, config);
    if (!retention) continue;
    const { column, subject, seconds } = retention;
    // Each of the two conditions has an index of its own.
    for (const isOld of [`${column} < $1`, `observed_at < $1 AND threatweir.is_ahead(${column}, observed_at)`]) {
      const where = subject ? `${isOld} AND ${isSuperseded(kind, retention)}` : isOld;
      await deleteOldRows(backends.database, { table: kind.table, key: 'event_id', where, seconds });
    }
  }
  await checkpoints.pruneBackfills();
  for (const sink of openSinks(services)) await sink.prune?.();
  // The sources come last, because one that records a gap has to wait for the topics.
  for (const { type, context, options } of sources.types.values()) await type.prune?.(context, options);
}
