// Sorts the published indicators into MISP events. An indicator stays in the event that it was first put in, because MISP keeps an
// attribute that is no longer served, and could then never be told that it was withdrawn.
import { withoutSeqScan } from '../../backends/database/by-index.js';
import type { Database, Sql } from '../../backends/database/database.js';
import { uuidOf } from '../../intel/indicator.js';
import { nounOf } from '../../intel/subjects/index.js';
import { SUBJECT_TYPES } from '../../records/sighting.js';
import { idOf } from '../formats/format.js';
import { droppedBefore, readVersions, type Version } from '../versions.js';

const CHANGES_AT_ONCE = 5000;

export interface MispEvent {
  id: string;
  day: string;
  title: string;
  /** In Unix seconds. It rises whenever one of the event's indicators changes or expires. */
  timestamp: number;
}

/** The SQL for the timestamp of a row of `misp_events`, at the Unix second $1. */
const TIMESTAMP = `greatest(misp_events.changed,
  (SELECT max(ends) FROM threatweir.misp_members WHERE event = misp_events.id AND ends <= $1))`;

const nowSeconds = (): number => Math.floor(Date.now() / 1000);

/** A member that ended before this Unix second is no longer served. */
export const oldestEnd = (): number => Math.floor(Date.parse(droppedBefore()) / 1000);

export function readEvents(sql: Sql, id?: string): Promise<MispEvent[]> {
  const select = `SELECT id, day, title, ${TIMESTAMP} AS timestamp FROM threatweir.misp_events 
    WHERE ($2::uuid IS NULL OR id = $2) AND EXISTS (SELECT FROM threatweir.misp_members WHERE event = misp_events.id AND ends >= $3 OFFSET 0) ORDER BY day, id`;
  return sql.query(select, [nowSeconds(), id ?? null, oldestEnd()]);
}

/** An event outlives `intel.publish_private`, so it is never named after a family that only a Worker may have named. */
function titleOf({ families, cves, isPrivate, subject }: Version): string {
  const [name] = isPrivate ? [] : [...families, ...cves];
  return name ?? `Other ${nounOf(subject.type)}s`;
}

function memberOf(version: Version): object {
  const [day, title] = [version.created.slice(0, 10), titleOf(version)];
  const ends = Math.floor(Date.parse(version.active_until ?? '') / 1000);
  return { id: idOf(version), ends, day, title, event: uuidOf(`misp ${day} ${title}`) };
}

/** Follows some of the store's changes. Resolves to whether there were any. */
async function followPage(sql: Sql): Promise<boolean> {
  const [{ after } = { after: 0 }] = await sql.query<{ after: number }>(
    'SELECT last_added AS after FROM threatweir.misp_state FOR UPDATE',
  );
  const [{ end } = { end: null }] = await sql.query<{ end: number | null }>(
    `SELECT max(added) AS end FROM (
       ${SUBJECT_TYPES.map((type) => `(SELECT added FROM threatweir.indicator_store WHERE type = '${type}' AND added > $1 ORDER BY added LIMIT $2)`).join(' UNION ALL ')}
       ORDER BY added LIMIT $2) AS next`,
    [after, CHANGES_AT_ONCE],
  );
  if (end === null) return false;
  const versions = await readVersions(sql, true, 'type = ANY ($1) AND added > $2 AND added <= $3', [SUBJECT_TYPES, after, end]);
  await sql.query(
    `WITH given AS (SELECT * FROM json_to_recordset($2::text::json) AS given (id text, ends bigint, day text, title text, event uuid)),
       placed AS (
         INSERT INTO threatweir.misp_members SELECT id, event, ends FROM given
         ON CONFLICT (id) DO UPDATE SET ends = excluded.ends RETURNING event)
     INSERT INTO threatweir.misp_events
     SELECT event, coalesce(day, ''), coalesce(title, ''), $1
     FROM (SELECT DISTINCT event FROM placed) AS changed LEFT JOIN (SELECT DISTINCT event, day, title FROM given) AS named USING (event)
     ON CONFLICT (id) DO UPDATE SET changed = greatest(${TIMESTAMP} + 1, $1)`,
    [nowSeconds(), JSON.stringify(versions.map(memberOf))],
  );
  await sql.query('UPDATE threatweir.misp_state SET last_added = $1', [end]);
  return true;
}

/** Brings the events up to date with the store, unless `signal` aborts first. */
export async function sortIntoEvents(database: Database, signal: AbortSignal): Promise<void> {
  while (await withoutSeqScan(database, followPage)) signal.throwIfAborted();
}
