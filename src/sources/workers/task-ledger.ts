// What the reconciler remembers of a Worker's tasks, and what it concludes from each new task list.
import { z } from 'zod';

export const taskLedger = z.object({
  /** When the Worker last listed its tasks, by its own clock. */
  listed_at: z.number(),
  /** What it calls itself, by which its callbacks can be told. */
  hostname: z.string().nullable(),
  /**
   * By task key, the tasks whose reports are not known to be stored. `due` ones are processed; so are `failed` ones, whose
   * fetching has failed. `fetched` ones have been
   * archived, or have been given up on record. `queued_at` is when one was last seen unprocessed.
   */
  tasks: z.record(z.string(), z.union([z.enum(['due', 'failed', 'fetched']), z.object({ queued_at: z.number() })])),
});

export type TaskLedger = z.infer<typeof taskLedger>;

export interface ListedTask {
  key: string;
  /** Unix seconds. */
  processed: number | null;
}

export interface Reconciliation {
  tasks: TaskLedger['tasks'];
  /** The keys to ask for: the due ones in the order in which they will expire, then those that have left the list, then those that have failed. */
  wanted: string[];
}

export function reconcile(before: TaskLedger['tasks'], listed: ListedTask[], stored: Set<string>, now: number): Reconciliation {
  const tasks: TaskLedger['tasks'] = {};
  const keys = new Set(listed.map(({ key }) => key));
  // They may only have left our view, as when a label is dropped from the config, so each is asked for once more.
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

/** A task that is gone was cancelled only if it cannot have been processed, and have expired, since we saw it queued. */
export function wasCancelled(state: TaskLedger['tasks'][string] | undefined, now: number, retention: number): boolean {
  return typeof state === 'object' && now - state.queued_at < retention;
}
