import type { Database } from '../backends/database/database.js';
import type { Source } from '../sources/source.js';

/** Few enough for one statement not to hold up the sinks. */
const ROWS_AT_ONCE = 20_000;

/** Deletes from Postgres the events that are older than their source wants them kept. */
export async function applyRetention(database: Database, sources: Iterable<Source>): Promise<void> {
  for (const { retention } of sources) {
    for (const { table } of retention?.kinds ?? []) {
      const statement = `WITH gone AS (
          DELETE FROM threatweir.${table} WHERE event_id = ANY (ARRAY(
            SELECT event_id FROM threatweir.${table} WHERE observed_at < now() - make_interval(secs => $1) LIMIT ${ROWS_AT_ONCE}))
          RETURNING 1)
        SELECT 1 FROM gone HAVING count(*) = ${ROWS_AT_ONCE}`;
      while ((await database.query(statement, [retention?.seconds])).length > 0);
    }
  }
}
