// Reads the store's rows.
import type { Sql } from '../../backends/database/database.js';
import { factColumns } from '../indicator.js';

export const FIRST_ID = '00000000-0000-0000-0000-000000000000';
export const LAST_ID = 'ffffffff-ffff-ffff-ffff-ffffffffffff';

/** The SQL for a row's facts, as a reader with or without the right to private data sees them. */
export const factsFor = (withPrivate: boolean): string => (withPrivate ? 'coalesce(private_facts, facts)' : 'facts');

/** The columns of a `FactsRow`, from the store's row `stored`. */
export const storedColumns = (facts: string): string => `stored.id, stored.type, stored.value, ${factColumns(facts)}`;

/**
 * The id that is `rows` rows past `after`, or else `LAST_ID`. A walk by ids meets each row once, however the writer changes them
 * meanwhile. A statement that stays between two such ids takes a bounded time, however few of the rows it wants.
 */
export async function endOfStretch(sql: Sql, after: string, rows: number): Promise<string> {
  const select = `SELECT id FROM threatweir.indicator_store WHERE id > $1 ORDER BY id OFFSET ${rows - 1} LIMIT 1`;
  return (await sql.query<{ id: string }>(select, [after]))[0]?.id ?? LAST_ID;
}
