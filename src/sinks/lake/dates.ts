// The dates that the committer has yet to look at, in Postgres. The committer's survey of the object store can rebuild the list.
import type { Sql } from '../../backends/database/database.js';

/** Tells the committer that these dates of a kind have gained or lost files. */
export async function noteChanged(sql: Sql, scope: string, kind: string, days: string[]): Promise<void> {
  if (days.length === 0) return;
  await sql.query(
    `INSERT INTO threatweir.lake_dates AS known (scope, kind, day, changed_at, waiting_since)
     SELECT DISTINCT $1::text, $2::text, unnest($3::text[]), now(), now() ORDER BY 3
     ON CONFLICT (scope, kind, day) DO UPDATE
     SET change = excluded.change, changed_at = now(), waiting_since = least(known.waiting_since, now()), due_at = '-infinity'`,
    [scope, kind, days],
  );
}

/** The dates whose files in lake/ a table may lack. Resolves to nothing if that is not known, because there has been no survey. */
export async function waitingDays(
  sql: Sql,
  scope: string,
  kind: string,
): Promise<{ version: number; days: string[] } | undefined> {
  const [found] = await sql.query<{ version: number; days: string[] }>(
    `SELECT version, to_jsonb(ARRAY(SELECT day FROM threatweir.lake_dates WHERE (scope, kind) = ($1, $2) AND waiting_since IS NOT NULL)) AS days
     FROM threatweir.lake_tables WHERE (scope, kind) = ($1, $2) AND surveyed_at IS NOT NULL`,
    [scope, kind],
  );
  return found;
}
