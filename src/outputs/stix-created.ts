// A STIX object's `created` may never change, so whichever value leaves first is kept: in the feed while that holds the object,
// and otherwise in `stix_created`.
import type { Sql } from '../backends/database/database.js';
import { errorCode } from '../core/failure.js';
import { entriesOf, firstCreated, FIXED_CREATED, type CreatedOf } from './formats/stix.js';
import type { Facts } from '../intel/indicator.js';

/** The SQLSTATEs of a read-only server, and of a user who may only read. */
const CANNOT_WRITE = ['25006', '42501'];

/** The SQL for the `created` that has left under `id`, or null. */
export const knownCreated = (id: string): string =>
  `coalesce((SELECT min(created) FROM threatweir.feed_objects WHERE feed_objects.id = ${id}),
     (SELECT created FROM threatweir.stix_created WHERE stix_created.id = ${id}))`;

/** A statement that deletes the feed's objects that meet `where`, keeps their `created`, and gives their highest `added`. */
export const removeFromFeed = (where: string): string =>
  `WITH removed AS (DELETE FROM threatweir.feed_objects AS object WHERE ${where} RETURNING id, created, added),
     kept AS (INSERT INTO threatweir.stix_created SELECT id, min(created) FROM removed WHERE created <> '${FIXED_CREATED}'
       GROUP BY id ON CONFLICT DO NOTHING)
   SELECT max(added) AS added FROM removed`;

/** Settles the `created` of these indicators and of the objects that go with them. */
export async function creationTimes(sql: Sql, indicators: Facts[]): Promise<CreatedOf> {
  const now = new Date().toISOString();
  const entries = indicators.flatMap((facts) => entriesOf(facts, 'RED'));
  const times = new Map(entries.map(({ id, data }) => [id, firstCreated(data, now)]));
  const read = async (ids: string[]): Promise<string[]> => {
    const rows = await sql.query<{ id: string; created: Date | null }>(
      `SELECT asked.id, ${knownCreated('asked.id COLLATE "C"')} AS created FROM json_array_elements_text($1::text::json) AS asked (id)`,
      [JSON.stringify(ids)],
    );
    for (const { id, created } of rows) if (created) times.set(id, created.toISOString());
    return rows.filter(({ id, created }) => !created && times.get(id) !== FIXED_CREATED).map(({ id }) => id);
  };
  const unsettled = times.size > 0 ? await read([...times.keys()]) : [];
  if (unsettled.length > 0) {
    // The lock waits for a feed writer that may be adding the same objects. What it has added outranks these rows.
    const insert = `INSERT INTO threatweir.stix_created SELECT key, value::timestamptz FROM json_each_text($1::text::json)
      WHERE (SELECT true FROM threatweir.feed_state FOR SHARE) ORDER BY key ON CONFLICT DO NOTHING`;
    await sql
      .query(insert, [JSON.stringify(Object.fromEntries(unsettled.map((id) => [id, times.get(id)])))])
      .catch((error: unknown) => {
        if (!CANNOT_WRITE.includes(errorCode(error))) throw error;
      });
    await read(unsettled);
  }
  return (id) => times.get(id) ?? FIXED_CREATED;
}
