// The queries with which the Worker sources read stored tasks and checkpoints.
import type { Database } from '../../backends/database/database.js';
import { isJsonObject } from '../../core/json.js';
import { splitTaskKey } from '../../records/worker-task.js';
import type { Activity, SourceContext } from '../source.js';

const keysOf = (rows: { task_key: string }[]): Set<string> => new Set(rows.map(({ task_key }) => task_key));

/** Which of these tasks have a stored report. */
export async function tasksWithReport(database: Database, taskKeys: string[]): Promise<Set<string>> {
  const select = "SELECT task_key FROM threatweir.worker_task_snapshots WHERE task_key = ANY ($1) AND status = 'processed'";
  return keysOf(await database.query(select, [taskKeys]));
}

/** Whether a task's report is stored under its key, or has come from the host `hostname` under another name of its Worker. */
export async function hasReport(database: Database, key: string, hostname: string | null): Promise<boolean> {
  const { id, submitted } = splitTaskKey(key);
  const select = `SELECT FROM threatweir.worker_task_snapshots
    WHERE submitted = to_timestamp($1) AND task_id = $2 AND status = 'processed' AND (task_key = $3 OR worker_hostname = $4)`;
  return (await database.query(select, [submitted, id, key, hostname])).length > 0;
}

/** Which of these tasks are stored with this label. */
export async function tasksWithLabel(database: Database, label: string, taskKeys: string[]): Promise<Set<string>> {
  const select = 'SELECT task_key FROM threatweir.worker_task_labels WHERE task_key = ANY ($1) AND label = $2';
  return keysOf(await database.query(select, [taskKeys, label]));
}

/** The host name that each Worker gives in its task list, by the Worker's configured name. */
export type LearnedHostnames = Map<string, string>;

/** Reads the host names from the checkpoints of the `worker_tasks` source. */
export async function learnedHostnames(context: SourceContext): Promise<LearnedHostnames> {
  const learned: LearnedHostnames = new Map();
  for (const [worker, cursor] of await context.cursors('worker_tasks'))
    if (isJsonObject(cursor) && typeof cursor.hostname === 'string' && cursor.hostname) learned.set(worker, cursor.hostname);
  return learned;
}

/** Counts the task and file rows that callbacks have brought, for the tasks that were submitted in the last `seconds`. */
export async function recentCallbacks(database: Database, seconds: number): Promise<Omit<Activity, 'summary'>> {
  const [recent] = await database.query<Omit<Activity, 'summary'>>(
    `WITH reports AS (
       SELECT task_key, raw_ref, observed_at FROM threatweir.worker_task_snapshots
       WHERE submitted > now() - make_interval(secs => $1)
         AND threatweir.bounded(submitted, observed_at) > now() - make_interval(secs => $1) AND starts_with(raw_ref, 'raw/worker_callback/'))
     SELECT count(*) + (SELECT count(*) FROM reports JOIN threatweir.worker_file_snapshots USING (task_key, raw_ref)) AS records,
       max(observed_at) AS latest
     FROM reports`,
    [seconds],
  );
  return recent ?? { records: 0, latest: null };
}
