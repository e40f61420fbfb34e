import { DAY } from '../../core/time.js';
import { queryRow, type Database } from './database.js';

/** How long bookkeeping, such as a queue entry or a backfill's cursor, is kept after it was last needed. */
export const BOOKKEEPING_SECONDS = 30 * DAY;

/** One statement deletes no more than this many keys, so that it does not hold up the sinks. */
const ROWS_AT_ONCE = 20_000;

interface OldRows {
  table: string;
  /** An indexed column by which the rows are deleted in batches. */
  key: string;
  /** A SQL condition on the row `old`, in which `$1` is the time `seconds` ago. */
  where: string;
  /** Default: `BOOKKEEPING_SECONDS`. */
  seconds?: number;
  /** A statement that keeps something of the deleted rows, which it reads from `gone`. */
  keep?: string;
}

/** Resolves to whether it deleted any. */
export async function deleteOldRows(database: Database, rows: OldRows): Promise<boolean> {
  const { table, key, where, seconds = BOOKKEEPING_SECONDS, keep } = rows;
  const statement = `WITH gone AS (
      DELETE FROM threatweir.${table} AS old
      WHERE ${key} = ANY (ARRAY(SELECT ${key} FROM threatweir.${table} AS old WHERE ${where} LIMIT ${ROWS_AT_ONCE})) AND ${where} RETURNING *)${keep ? `, kept AS (${keep})` : ''}
    SELECT count(*) FROM gone`;
  for (let hasDeleted = false; ; hasDeleted = true) {
    const before = new Date(Date.now() - seconds * 1000).toISOString();
    const { count } = await queryRow<{ count: number }>(database, statement, [before]);
    if (count < ROWS_AT_ONCE) return hasDeleted || count > 0;
  }
}
