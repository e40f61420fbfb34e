import type { Database } from '../../backends/database/database.js';
import { chunks } from '../../core/collections.js';
import { MINUTE } from '../../core/time.js';
import type { Kind } from '../../records/kind.js';
import { copyOf, type Copy } from './copy.js';

type Rows = Record<string, unknown>[];

const ROWS_AT_ONCE = 5000;

async function* allRows(database: Database, { table }: Kind): AsyncIterable<Rows> {
  const select = `SELECT * FROM threatweir.${table} WHERE event_id > $1 ORDER BY event_id LIMIT ${ROWS_AT_ONCE}`;
  for (let after: unknown = ''; after !== undefined;) {
    const rows: Rows = await database.query(select, [after]);
    yield rows;
    after = rows[ROWS_AT_ONCE - 1]?.event_id;
  }
}

/** The index on `observed_at` keeps no order, so the rows are counted for each second, and then read some seconds at a time. */
async function* rowsBetween(database: Database, { table }: Kind, from: number, to: number): AsyncIterable<Rows> {
  const within = `FROM threatweir.${table} WHERE observed_at >= to_timestamp($1) AND observed_at < to_timestamp($2::text::float8 + 1)`;
  const seconds = await database.query<{ second: number; count: number }>(
    `SELECT floor(extract(epoch FROM observed_at))::bigint AS second, count(*) ${within} GROUP BY 1 ORDER BY 1`,
    [from, String(to)],
  );
  for (const some of chunks(seconds, ROWS_AT_ONCE, ({ count }) => count))
    yield await database.query(`SELECT * ${within}`, [some[0]?.second, String(some.at(-1)?.second)]);
}

/** The rows whose pages were archived between the Unix seconds `from` and `to`, more or less. `findRows` finds any others. */
export async function* scanPostgres(database: Database, kind: Kind, from: number, to: number): AsyncIterable<Copy[]> {
  const pages = from === 0 && to === Infinity ? allRows(database, kind) : rowsBetween(database, kind, from - MINUTE, to);
  for await (const rows of pages) yield rows.map((row) => copyOf(kind, row, 'postgres'));
}

export async function findRows(database: Database, kind: Kind, ids: string[]): Promise<Copy[]> {
  if (ids.length === 0) return [];
  const rows = await database.query(`SELECT * FROM threatweir.${kind.table} WHERE event_id = ANY ($1)`, [ids]);
  return rows.map((row) => copyOf(kind, row, 'postgres'));
}

/** Brings the indexes on `observed_at` up to date. A server's autovacuum does that by itself, but PGlite has none. */
export async function summariseIndexes(database: Database): Promise<void> {
  await database.query(
    `SELECT brin_summarize_new_values(pg_class.oid) FROM pg_class JOIN pg_am ON pg_am.oid = relam
     WHERE amname = 'brin' AND relnamespace = 'threatweir'::regnamespace`,
  );
}
