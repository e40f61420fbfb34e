// Runs a new trigger's statement over the rows that its table had before. The procedure `threatweir.on_insert` asks for that.
import type { Database } from './database.js';

const ROWS_AT_ONCE = 5000;

/** Takes one step, in a short transaction. Resolves to whether it found anything to do. */
export async function catchUpOldRows(database: Database): Promise<boolean> {
  if ((await database.query('SELECT FROM threatweir.catch_ups')).length === 0) return false;
  return database.transaction(async (sql) => {
    const [job] = await sql.query<{ name: string; source: string; statement: string; after: string }>(
      'SELECT * FROM threatweir.catch_ups ORDER BY name DESC LIMIT 1 FOR UPDATE SKIP LOCKED',
    );
    if (!job) return false;
    const { name, source, statement, after } = job;
    const [done] = await sql.query<{ last: string | null; count: number }>(
      `WITH added AS MATERIALIZED (SELECT * FROM threatweir.${source} WHERE event_id > $1 ORDER BY event_id LIMIT ${ROWS_AT_ONCE}),
       derived AS (${statement}) SELECT max(event_id) AS last, count(*) FROM added`,
      [after],
    );
    const own = 'WHERE (name, source) = ($1, $2)';
    if (done?.count === ROWS_AT_ONCE)
      await sql.query(`UPDATE threatweir.catch_ups SET after = $3 ${own}`, [name, source, done.last]);
    else await sql.query(`DELETE FROM threatweir.catch_ups ${own}`, [name, source]);
    return true;
  });
}
