// A destination's queue of hashes and URLs. Every transaction that stores news of some adds them, by a trigger, so none is missed
// in whatever order the sinks commit. A sync adds all that the receiver holds or is to hold.
import type { Database, Sql } from '../../backends/database/database.js';
import { BOOKKEEPING_SECONDS } from '../../backends/database/old-rows.js';
import { filterOf, type Destination } from '../../config/destinations.js';
import type { IntelOptions } from '../../config/intel.js';
import { candidates } from '../export/candidates.js';

const HELD_AT_ONCE = 2000;

/** The subjects that were read from one row of the queue, and how many that leaves in it. */
export interface Slice {
  id: number;
  subjects: (string | null)[];
  remaining: number;
  may_be_held: boolean;
}

/** A condition on a row of `destination_queue`. */
export const IS_QUEUED = '(due_at IS NULL OR due_at <= now())';

/** Reads up to `limit` subjects: the operators' decisions first, then the changes as they came, and then those of a sync. */
export function readQueue(sql: Sql, destination: number, limit: number): Promise<Slice[]> {
  const first = (where: string): string =>
    `(SELECT id, due_at, remaining FROM threatweir.destination_queue WHERE destination = $1 AND ${where} ORDER BY due_at, id LIMIT 200)`;
  return sql.query(
    `SELECT id, may_be_held, remaining - taken AS remaining, to_json(subjects[remaining - taken + 1 : remaining]) AS subjects
     FROM (
       SELECT id, least(remaining, $2 - (sum(remaining) OVER (ORDER BY due_at, id) - remaining))::int AS taken
       FROM (${first('due_at <= now()')} UNION ALL ${first('due_at IS NULL')}) AS due
     ) AS counted JOIN threatweir.destination_queue USING (id) WHERE taken > 0`,
    [destination, limit],
  );
}

export async function removeFromQueue(sql: Sql, slices: Slice[]): Promise<void> {
  const empty = slices.filter(({ remaining }) => remaining === 0).map(({ id }) => id);
  if (empty.length > 0) await sql.query('DELETE FROM threatweir.destination_queue WHERE id = ANY ($1)', [empty]);
  for (const { id, remaining } of slices)
    if (remaining > 0) await sql.query('UPDATE threatweir.destination_queue SET remaining = $2 WHERE id = $1', [id, remaining]);
}

async function* heldSubjects(sql: Sql, destination: number): AsyncGenerator<string[]> {
  for (let after: string | undefined = '00000000-0000-0000-0000-000000000000'; after;) {
    const rows: { id: string; subject: string; type: string }[] = await sql.query(
      `SELECT id, subject, type FROM threatweir.deliveries WHERE destination = $1 AND id > $2 ORDER BY id LIMIT ${HELD_AT_ONCE}`,
      [destination, after],
    );
    yield rows.filter(({ type }) => type === 'indicator').map(({ subject }) => subject);
    after = rows[HELD_AT_ONCE - 1]?.id;
  }
}

interface Sync {
  destination: Destination;
  intel: IntelOptions;
  database: Database;
}

/**
 * Queues every indicator that the receiver holds or is to hold. It is safe to repeat. A database that `wasRestored` may have
 * forgotten what the receiver holds, so then those that have ended lately are queued too.
 */
export async function queueEverything(sync: Sync, id: number, wasRestored: boolean, signal: AbortSignal): Promise<void> {
  const { destination, intel, database } = sync;
  await database.transaction(async (sql) => {
    // This waits for the sinks' transactions that began before the destination was registered, and so queued nothing for it.
    await sql.script('LOCK TABLE threatweir.feed_queue IN SHARE MODE');
    await sql.query(
      `WITH replaced AS (
         DELETE FROM threatweir.destination_queue WHERE destination = $1 AND coalesce(due_at > now(), $2 OR NOT may_be_held))
       INSERT INTO threatweir.destination_queue (destination, due_at, subjects, remaining)
       SELECT $1, due_at, subjects, cardinality(subjects) FROM threatweir.feed_queue WHERE due_at > now()`,
      [id, wasRestored],
    );
  });
  async function add(pages: AsyncIterable<string[]>): Promise<void> {
    for await (const subjects of pages) {
      signal.throwIfAborted();
      if (subjects.length === 0) continue;
      await database.query(
        `INSERT INTO threatweir.destination_queue (destination, subjects, remaining, may_be_held)
         VALUES ($1, ARRAY(SELECT json_array_elements_text($2::text::json)), $3, $4)`,
        [id, JSON.stringify(subjects), subjects.length, wasRestored],
      );
    }
  }
  await add(heldSubjects(database, id));
  if (!destination.send.includes('indicators')) return;
  const filter = { ...filterOf(destination), ...(wasRestored && { since: undefined }) };
  await add(candidates(database, filter, Date.now() / 1000, intel.active_for + (wasRestored ? BOOKKEEPING_SECONDS : 0)));
}
