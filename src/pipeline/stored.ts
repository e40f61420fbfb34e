import type { Figure } from '../api/usage-documents.js';
import type { Database } from '../backends/database/database.js';
import type { Json } from '../core/json.js';
import type { Stored } from '../sources/source.js';

export function storedIn(database: Database): Stored {
  const keys = async (statement: string, parameters: unknown[]): Promise<Set<string>> =>
    new Set((await database.query<{ key: string }>(statement, parameters)).map((row) => row.key));
  return {
    events: (kinds, eventIds) =>
      keys(
        kinds.map(({ table }) => `SELECT event_id AS key FROM threatweir.${table} WHERE event_id = ANY ($1)`).join(' UNION ALL '),
        [eventIds],
      ),
    reports: (taskKeys) =>
      keys("SELECT task_key AS key FROM threatweir.worker_task_snapshots WHERE task_key = ANY ($1) AND status = 'processed'", [
        taskKeys,
      ]),
    async cursor(source, stream) {
      const select = 'SELECT cursor FROM threatweir.streams WHERE (source, stream) = ($1, $2)';
      return (await database.query<{ cursor: Json }>(select, [source, stream]))[0]?.cursor ?? null;
    },
    async usage(account, username, { period, from, to }) {
      const rows = await database.query<{ key: string; value: Figure[] | null }>(
        `SELECT left(day::text, length($4)) AS key,
           jsonb_agg(jsonb_build_object('product_code', product_code, 'product_name', product_name, 'queries', queries,
             'used_bytes', used_bytes, 'allocation', allocation, 'extra', extra) ORDER BY product_code COLLATE "C")
           FILTER (WHERE product_code IS NOT NULL) AS value
         FROM threatweir.usage_current WHERE account = $1 AND username IS NOT DISTINCT FROM $2 AND period = $3
           AND day BETWEEN left($4 || '-01', 10)::date AND left($5 || '-01', 10)::date GROUP BY day`,
        [account, username, period, from, to],
      );
      return new Map(rows.map(({ key, value }) => [key, { value: value ?? [] }]));
    },
    labelled: (label, taskKeys) =>
      keys('SELECT task_key AS key FROM threatweir.worker_task_labels WHERE task_key = ANY ($1) AND label = $2', [
        taskKeys,
        label,
      ]),
  };
}
