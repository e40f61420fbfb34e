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
    labelled: (label, taskKeys) =>
      keys('SELECT task_key AS key FROM threatweir.worker_task_labels WHERE task_key = ANY ($1) AND label = $2', [
        taskKeys,
        label,
      ]),
  };
}
