import type { Database } from '../backends/database/database.js';
import type { Kind } from '../records/kind.js';
import { pruneClaims } from '../sinks/lake.js';
import type { Source } from '../sources/source.js';

/** Few enough for one statement not to hold up the sinks. */
const ROWS_AT_ONCE = 20_000;

async function deleteBefore(database: Database, { table }: Kind, time: Date): Promise<void> {
  const statement = `WITH gone AS (
      DELETE FROM threatweir.${table}
      WHERE event_id = ANY (ARRAY(SELECT event_id FROM threatweir.${table} WHERE observed_at < $1 LIMIT ${ROWS_AT_ONCE})) RETURNING 1)
    SELECT 1 FROM gone HAVING count(*) = ${ROWS_AT_ONCE}`;
  while ((await database.query(statement, [time.toISOString()])).length > 0);
}

/** Deletes from Postgres the events that are older than their source wants them kept, and the lake's claims on them. */
export async function applyRetention(database: Database, sources: Source[]): Promise<void> {
  for (const { kinds, seconds } of sources.flatMap(({ retention }) => retention ?? [])) {
    const time = new Date(Date.now() - seconds * 1000);
    for (const kind of kinds) {
      await deleteBefore(database, kind, time);
      await pruneClaims(database, kind, time);
    }
  }
}
