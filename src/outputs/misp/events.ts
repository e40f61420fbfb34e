// Sorts the published indicators into MISP events. An indicator stays in the event that it was first put in, because MISP keeps an
// attribute that is no longer served, and could then never be told that it was withdrawn.
import { withoutSeqScan } from '../../backends/database/by-index.js';
import { queryRow, type Database, type Sql } from '../../backends/database/database.js';
import { uuidOf } from '../../intel/indicator.js';
import { nounOf } from '../../intel/subjects/index.js';
import { TLPS, type Tlp } from '../../records/marking.js';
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
  /** The Unix second up to which the timestamp has taken in its members' ends. */
  expired_at: number;
  /** The earliest end among the members that are served. It rises when one is dropped. */
  first_end: number;
  /** Those that sources have given to its members. */
  markings: Tlp[];
}

const nowSeconds = (): number => Math.floor(Date.now() / 1000);

/** A member that ended before this Unix second is no longer served. */
export const oldestEnd = (): number => Math.floor(Date.parse(droppedBefore()) / 1000);

/** Only a private source gives TLP:RED, so that marking counts only `withPrivate`. */
export function readEvents(sql: Sql, withPrivate: boolean, id?: string): Promise<MispEvent[]> {
  const served = 'FROM threatweir.misp_members WHERE event = misp_events.id AND ends >= $2';
  const select = `SELECT id, day, title, changed AS timestamp, expired_at, first_end,
      to_json(ARRAY(SELECT marking FROM unnest($3::text[]) AS marking WHERE EXISTS (SELECT ${served} AND tlp = marking OFFSET 0))) AS markings
    FROM threatweir.misp_events, threatweir.misp_state, LATERAL (SELECT ends AS first_end ${served} ORDER BY ends LIMIT 1) AS oldest
    WHERE $1::uuid IS NULL OR id = $1 ORDER BY day, id`;
  return sql.query(select, [id ?? null, oldestEnd(), TLPS.filter((tlp) => withPrivate || tlp !== 'RED')]);
}

/** An event outlives `intel.publish_private`, so it is never named after a family that only a Worker may have named. */
function titleOf({ families, cves, isPrivate, subject }: Version): string {
  const [name] = isPrivate ? [] : [...families, ...cves];
  return name ?? `Other ${nounOf(subject.type).replace(/s$/, 'se')}s`;
}

/** An event has the strictest marking of its members, so each marking has events of its own. */
function memberOf(version: Version): object {
  const [day, title] = [version.created.slice(0, 10), titleOf(version)];
  const ends = Math.floor(Date.parse(version.active_until ?? '') / 1000);
  const tlp = version.marking?.tlp;
  return { id: idOf(version), ends, day, title, tlp, event: uuidOf(`misp ${day} ${title}${tlp ? `\n${tlp}` : ''}`) };
}

/** Raises the timestamps for the members that have expired since the last time, or that no longer have since our clock went back. */
const NOTE_EXPIRIES = `WITH raised AS (
    UPDATE threatweir.misp_events SET changed = greatest(changed + 1, $2) WHERE EXISTS (
      SELECT FROM threatweir.misp_members WHERE event = misp_events.id AND ends > least($1::bigint, $2) AND ends <= greatest($1, $2) OFFSET 0)
    RETURNING id, changed
  ), revived AS (
    UPDATE threatweir.misp_members SET changed = raised.changed FROM raised WHERE event = raised.id AND ends > $2 AND ends <= $1)
  UPDATE threatweir.misp_state SET expired_at = $2`;

/** Follows some of the store's changes. Resolves to whether there were any. */
async function followPage(sql: Sql): Promise<boolean> {
  const select = 'SELECT last_added AS after, expired_at FROM threatweir.misp_state FOR UPDATE';
  const { after, expired_at } = await queryRow<{ after: number; expired_at: number }>(sql, select);
  if (expired_at !== nowSeconds()) await sql.query(NOTE_EXPIRIES, [expired_at, nowSeconds()]);
  const ofType = (type: string): string =>
    `(SELECT added FROM threatweir.indicator_store WHERE type = '${type}' AND added > $1 ORDER BY added LIMIT $2)`;
  const next = `SELECT max(added) AS end FROM (${SUBJECT_TYPES.map(ofType).join(' UNION ALL ')} ORDER BY added LIMIT $2) AS next`;
  const { end } = await queryRow<{ end: number | null }>(sql, next, [after, CHANGES_AT_ONCE]);
  if (end === null) return false;
  const versions = await readVersions(sql, true, 'type = ANY ($1) AND added > $2 AND added <= $3', [SUBJECT_TYPES, after, end]);
  await sql.query(
    `WITH given AS (
       SELECT id, ends, day, title, tlp, coalesce((SELECT event FROM threatweir.misp_members WHERE id = given.id COLLATE "C"), event) AS event
       FROM json_to_recordset($2::text::json) AS given (id text, ends bigint, day text, title text, tlp text, event uuid)
     ), raised AS (
       INSERT INTO threatweir.misp_events AS known SELECT event, min(day), min(title), $1 FROM given GROUP BY event
       ON CONFLICT (id) DO UPDATE SET changed = greatest(known.changed + 1, $1) RETURNING id AS event, changed)
     INSERT INTO threatweir.misp_members SELECT id, event, ends, changed, tlp FROM given JOIN raised USING (event)
     ON CONFLICT (id) DO UPDATE SET ends = excluded.ends, changed = excluded.changed, tlp = excluded.tlp`,
    [nowSeconds(), JSON.stringify(versions.map(memberOf))],
  );
  await sql.query('UPDATE threatweir.misp_state SET last_added = $1', [end]);
  return true;
}

/** Brings the events up to date with the store, unless `signal` aborts first. */
export async function sortIntoEvents(database: Database, signal: AbortSignal): Promise<void> {
  while (await withoutSeqScan(database, followPage)) signal.throwIfAborted();
}
