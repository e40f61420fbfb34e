// Deletes old rows from Postgres, and keeps their sightings. The lake and the archive keep everything.
import type { Sql } from '../backends/database/database.js';
import { deleteOldRows } from '../backends/database/old-rows.js';
import type { Config } from '../config/index.js';
import { bounded, isoTime } from '../core/time.js';
import type { Event, Kind, RetentionRule } from '../records/kind.js';
import { openSinks } from '../sinks/index.js';
import { hasDateBefore } from '../sinks/lake/merges.js';
import { IN_POSTGRES, SIGHTING_COLUMNS, sightingsOfKind } from '../views/sightings.js';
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

async function latestCut(sql: Sql, column: string): Promise<Date | undefined> {
  return (
    (await sql.query<{ since: Date | null }>(`SELECT max(${column}) AS since FROM threatweir.retention_cuts`))[0]?.since ??
    undefined
  );
}

/** The time from which Postgres has every event that has sightings. There is none if retention has deleted nothing. */
export const retainedSince = (sql: Sql): Promise<Date | undefined> => latestCut(sql, 'cut_before');

/** The time from which Postgres has every sighting. There is one only while those that an earlier release deleted are missing. */
export const sightingsSince = (sql: Sql): Promise<Date | undefined> => latestCut(sql, 'lost_before');

const hasSightings = (kind: Kind): boolean => kind.sightings(IN_POSTGRES).length > 0;

/** Whether the lake has a date of this kind from before all its rows in Postgres, and with `orRetired` before its retired sightings too. */
async function isLakeOlder({ backends: { database, objects } }: Services, kind: Kind, orRetired: boolean): Promise<boolean> {
  const [oldest] = await database.query<{ time: Date | null }>(
    `SELECT least((SELECT min(${kind.datedBy}) FROM threatweir.${kind.table}),
       (SELECT min(least(first_seen, said_at)) FROM threatweir.retired_sightings WHERE $1 AND source = ANY ($2))) AS time`,
    [orRetired, kind.sightings(IN_POSTGRES).flatMap(({ source }) => (typeof source === 'string' ? source : []))],
  );
  return hasDateBefore(objects, kind, oldest?.time?.toISOString().slice(0, 10) ?? '9999-12-31');
}

/** Called after a replay of the whole archive. A kind stays cut if its lake goes back further, as when old raw objects have expired. */
export async function resetCuts(services: Services): Promise<void> {
  const { database } = services.backends;
  for (const kind of services.catalog.kinds.filter(hasSightings)) {
    if (!(await isLakeOlder(services, kind, true)))
      await database.query('UPDATE threatweir.retention_cuts SET lost_before = NULL WHERE kind = $1', [kind.name]);
    if (!(await isLakeOlder(services, kind, false)))
      await database.query('DELETE FROM threatweir.retention_cuts WHERE kind = $1', [kind.name]);
  }
}

/** To save space, a reference that is the event's id is left out. So is the raw object's key, which only a finding needs. */
const RETIRED_COLUMNS = SIGHTING_COLUMNS.replace('reference', 'nullif(reference, event_id)').replace(
  'raw_ref',
  'CASE WHEN is_private THEN raw_ref END',
);

async function expireKind(services: Services, kind: Kind, retention: Retention): Promise<void> {
  const { database, objects } = services.backends;
  const { column, subject, seconds } = retention;
  const before = isoTime(Math.max(0, Math.floor(Date.now() / 1000 - seconds)));
  const keep = hasSightings(kind)
    ? `INSERT INTO threatweir.retired_sightings (${SIGHTING_COLUMNS})
       SELECT ${RETIRED_COLUMNS} FROM (${sightingsOfKind(kind, 'gone')}) AS sighting ON CONFLICT DO NOTHING`
    : undefined;
  const [cut] = await database.query('SELECT FROM threatweir.retention_cuts WHERE kind = $1', [kind.name]);
  // Release 0.1.0 noted no cuts, so what it has deleted shows only in the lake's dates.
  const isLost =
    keep &&
    !cut &&
    !subject &&
    (await hasDateBefore(objects, kind, before.slice(0, 10))) &&
    (await isLakeOlder(services, kind, true));
  let hasDeleted = false;
  // Each of the two conditions has an index of its own.
  for (const isOld of [`${column} < $1`, `observed_at < $1 AND threatweir.is_ahead(${column}, observed_at)`]) {
    const where = subject ? `${isOld} AND ${isSuperseded(kind, retention)}` : isOld;
    hasDeleted = (await deleteOldRows(database, { table: kind.table, key: 'event_id', where, seconds, keep })) || hasDeleted;
  }
  if (keep && (hasDeleted || isLost))
    await database.query(
      `INSERT INTO threatweir.retention_cuts AS known VALUES ($1, $2, $3)
       ON CONFLICT (kind) DO UPDATE SET cut_before = greatest(known.cut_before, excluded.cut_before)`,
      [kind.name, before, isLost ? before : null],
    );
}

/** Deletes the expired events. The kinds with sightings go first, since a sighting may depend on another kind's rows. */
export async function expireEvents(services: Services): Promise<void> {
  for (const kind of services.catalog.kinds.toSorted((a, b) => Number(hasSightings(b)) - Number(hasSightings(a)))) {
    const retention = retentionOf(kind, services.config);
    if (retention) await expireKind(services, kind, retention);
  }
}

/** The reason for a replay that must cover the whole archive. The audit does not miss events that are past their retention. */
export const LOST_SIGHTINGS = "An earlier release's retention has deleted events that verdicts rest on";

/** Asks once for the whole archive to be replayed, if that may bring back sightings that an earlier release has deleted. */
async function askForLostSightings({ backends: { database }, deployment }: Services): Promise<void> {
  await database.query(
    `WITH asked AS (UPDATE threatweir.retention_cuts SET is_replay_asked = true WHERE lost_before IS NOT NULL AND NOT is_replay_asked RETURNING 1)
     INSERT INTO threatweir.replays (scope, reason, restore_cursors) SELECT $1, $2, false WHERE EXISTS (TABLE asked)`,
    [await deployment.scope(), LOST_SIGHTINGS],
  );
}

/** Deletes the expired events of every kind, and the expired bookkeeping of the sources, the backfills and the sinks. */
export async function applyRetention(services: Services): Promise<void> {
  const { sources, checkpoints } = services;
  await expireEvents(services);
  await askForLostSightings(services);
  await checkpoints.pruneBackfills();
  for (const sink of openSinks(services)) await sink.prune?.();
  // The sources come last, because one that records a gap has to wait for the topics.
  for (const { type, context, options } of sources.types.values()) await type.prune?.(context, options);
}
