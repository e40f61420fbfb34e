// Checks the keys that an operator has given for an erasure.
import { dayOf } from '../core/calendar.js';
import { chunks } from '../core/collections.js';
import { Failure } from '../core/failure.js';
import { quoted } from '../core/value.js';
import { findTasks } from '../integrity/erasure/archive.js';
import { isTaskKey } from '../integrity/erasure/entries-thread.js';
import { TASKS_AT_ONCE } from '../integrity/erasure/queue.js';
import { readLake } from '../integrity/erasure/search.js';
import { secondOf, updateIndex } from '../integrity/erasure/task-objects.js';
import { WRITER_CLOCK_LAG } from '../pipeline/publishing/archive.js';
import type { Services } from '../pipeline/services.js';
import { workerTasks } from '../records/worker-task.js';

const REMEDY = 'A key is WORKER/ID/SECOND, as in the column task_key. Nothing was erased.';

/** Every key that these tasks go by. Rejects if neither the archive nor the lake has one of them. */
export async function keysOfTasks(services: Services, given: string[], onProgress: (done: number) => void): Promise<string[]> {
  const malformed = given.find((key) => !isTaskKey(key));
  if (malformed !== undefined) throw new Failure('usage', `${quoted(malformed)} is not a task's key`, { remedy: REMEDY });
  await services.retryBackend('Indexing the archive', () =>
    updateIndex(services, WRITER_CLOCK_LAG, services.shutdown.closing, onProgress),
  );
  const [keys, unknown] = [new Set<string>(), new Set(given)];
  for (const some of chunks(new Set(given), TASKS_AT_ONCE)) {
    const found = await findTasks(services, some);
    for (const key of found.keys) keys.add(key);
    for (const key of found.objects.keys()) unknown.delete(key);
  }
  const days = new Set([...unknown].map((key) => dayOf(secondOf(key))));
  if (days.size > 0)
    await readLake(
      services,
      workerTasks,
      (day) => days.has(day),
      (rows) => rows.forEach((row) => unknown.delete(row.task_key as string)),
      ['task_key'],
    );
  const [first] = unknown;
  if (first !== undefined) throw new Failure('not_found', `There is no task ${first}`, { remedy: REMEDY });
  return [...keys].sort();
}
