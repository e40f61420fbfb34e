// The cursor of the `worker_tasks` source, and the rule that decides from a Worker's task list which reports to fetch.
import { z } from 'zod';

export const taskLedger = z.object({
  /** When the Worker last listed its tasks, by its own clock. */
  listed_at: z.number(),
  /** The host name that the Worker reports, which identifies its callbacks. */
  hostname: z.string().nullable(),
  /**
   * The state of each task whose report is not known to be stored, by task key. `due` means processed and waiting to be fetched.
   * `failed` means processed, but a fetch has failed. `fetched` means archived, or recorded as lost or cancelled. `queued_at` is
   * when the task was last seen unprocessed.
   */
  tasks: z.record(z.string(), z.union([z.enum(['due', 'failed', 'fetched']), z.object({ queued_at: z.number() })])),
});

export type TaskLedger = z.infer<typeof taskLedger>;

export interface ListedTask {
  key: string;
  /** When the task was processed, in Unix seconds, or null if it is still queued. */
  processed: number | null;
}

export interface Reconciliation {
  tasks: TaskLedger['tasks'];
  /**
   * The keys of the tasks to fetch, in order: due tasks (soonest to expire first), tasks that have left the list, failed tasks.
   */
  wanted: string[];
}

export function reconcile(before: TaskLedger['tasks'], listed: ListedTask[], stored: Set<string>, now: number): Reconciliation {
  const tasks: TaskLedger['tasks'] = {};
  const keys = new Set(listed.map(({ key }) => key));
  // A task that has left the list may still exist, as when its label is dropped from the config, so it is requested once more.
  const vanished = Object.entries(before).filter(([key, state]) => !keys.has(key) && !stored.has(key) && state !== 'fetched');
  for (const [key, state] of vanished) tasks[key] = state;

  const missing = listed.filter(({ key }) => !stored.has(key)).sort((a, b) => (a.processed ?? 0) - (b.processed ?? 0));
  for (const { key, processed } of missing) {
    const known = before[key];
    tasks[key] = known === 'fetched' || known === 'failed' ? known : processed === null ? { queued_at: now } : 'due';
  }
  const inState = (state: string): string[] => missing.map(({ key }) => key).filter((key) => tasks[key] === state);
  return { tasks, wanted: [...new Set([...inState('due'), ...vanished.map(([key]) => key), ...inState('failed')])] };
}

/**
 * Whether a task that is gone was cancelled. That is certain only if it was seen queued too recently to have been processed and
 * to have expired. A time far in the future came from a wrong clock, and shows nothing.
 */
export function wasCancelled(state: TaskLedger['tasks'][string] | undefined, now: number, retention: number): boolean {
  return typeof state === 'object' && Math.abs(now - state.queued_at) < retention;
}
