import type { Database } from '../backends/database/database.js';
import { errorCode } from '../core/failure.js';

const UNIQUE_VIOLATION = '23505';

/**
 * Loads the rows whose `event_id` is not in the table yet, and resolves to the ids that were there already. It tries a plain COPY
 * first: most batches have no duplicates, and COPY loads those twice as fast as an insert that checks for conflicts.
 */
export async function copyNew(database: Database, table: string, names: string[], rows: Buffer): Promise<string[]> {
  const columns = names.map((name) => `"${name}"`).join(', ');
  try {
    await database.copy(`${table} (${columns})`, rows);
    return [];
  } catch (error) {
    if (errorCode(error) !== UNIQUE_VIOLATION) throw error;
  }
  const duplicates = await database.transaction(async (sql) => {
    await sql.script(`CREATE TEMPORARY TABLE incoming ON COMMIT DROP AS SELECT ${columns} FROM ${table} WITH NO DATA`);
    await sql.copy(`incoming (${columns})`, rows);
    return sql.query<{ event_id: string }>(
      `WITH added AS (INSERT INTO ${table} (${columns}) SELECT ${columns} FROM incoming ON CONFLICT DO NOTHING RETURNING event_id)
       SELECT event_id FROM incoming EXCEPT SELECT event_id FROM added`,
    );
  });
  return duplicates.map((row) => row.event_id);
}
