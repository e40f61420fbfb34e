// What `run` does about erasure: it finishes what a command began, erases a task again when it comes back, and applies `erase_after`.
import { dayOf } from '../../core/calendar.js';
import { DAY, HOUR, MINUTE } from '../../core/time.js';
import { startJob, withLease, type Job } from '../../pipeline/job.js';
import { WRITER_CLOCK_LAG } from '../../pipeline/publishing/archive.js';
import type { Services } from '../../pipeline/services.js';
import { workerTasks } from '../../records/worker-task.js';
import { lakeFiles } from '../../sinks/lake/current-files.js';
import { dayOfFile } from '../../sinks/lake/layout.js';
import { tasksIn } from './entries.js';
import { emptyQueue, erasureState, finishErasures, recordErasure, TASKS_AT_ONCE } from './queue.js';
import { removeRemains } from './remains.js';
import { readLake } from './search.js';
import { ageOf, indexOf, objectsBefore, saveIndex, secondOf, updateIndex } from './task-objects.js';

const EVERY_MS = 2000;

/** How often the archive is listed if no task has been erased, and if one has and this process has archived nothing. */
const INDEX_SECONDS = { unused: 5 * MINUTE, quiet: 30 };

/** A listing looks this far back, and once an hour as far as a writer's clock may be behind. */
const OVERLAP = 5 * MINUTE;

const OBJECTS_AT_ONCE = 500;

/** The first tasks in the archive from before a Unix second that are not erased. */
async function agedInArchive(services: Services, before: number): Promise<string[]> {
  const tasks = new Set<string>();
  const keys = await objectsBefore(services, before, OBJECTS_AT_ONCE);
  for await (const { key, set } of services.archive.readAll(keys, services.retryBackend)) {
    for (const page of set?.pages ?? [])
      for (const task of await tasksIn(page)) if (set && ageOf(task, set, page.observed_at) < before) tasks.add(task);
    // An object that has expired is not unreadable: it has no tasks.
    await saveIndex(services, [await indexOf(key, set ?? { source: '', stream: '', pages: [] })], false);
    if (tasks.size >= TASKS_AT_ONCE) break;
  }
  return [...tasks];
}

/** Records the erasure of the lake's tasks on the next date that is wholly before a Unix second, since their raw objects may have expired. */
async function eraseAgedInLake(services: Services, before: number, erase: (tasks: string[]) => Promise<void>): Promise<boolean> {
  const { backends, deployment } = services;
  const [{ database }, scope] = [backends, await deployment.scope()];
  const [{ done = '' } = {}] = await database.query<{ done: string }>(
    "SELECT coalesce(aged_until::text, '') AS done FROM threatweir.deployments WHERE scope = $1",
    [scope],
  );
  const last = dayOf(before - DAY);
  if (done >= last) return false;
  const [next = last] = (await lakeFiles(services, workerTasks))
    .map(({ key }) => dayOfFile(key))
    .filter((day) => day > done && day < last)
    .sort();
  const tasks = new Set<string>();
  await readLake(
    services,
    workerTasks,
    (day) => day === next,
    (rows) => rows.forEach((row) => tasks.add(row.task_key as string)),
    ['task_key'],
  );
  const undecided = await database.query<{ task: string }>(
    `SELECT task FROM unnest($1::text[], $2::float8[]) AS given (task, second)
     WHERE NOT EXISTS (SELECT FROM threatweir.erasures WHERE submitted = to_timestamp(second) AND task_key = task)`,
    [[...tasks], [...tasks].map(secondOf)],
  );
  await erase(undecided.map(({ task }) => task));
  await database.query('UPDATE threatweir.deployments SET aged_until = $2 WHERE scope = $1', [scope, next]);
  return true;
}

/** Records the erasure of some tasks from before a Unix second. Resolves to whether there may be more. */
async function eraseAged(services: Services, before: number): Promise<boolean> {
  async function erase(tasks: string[]): Promise<void> {
    if (tasks.length > 0) await recordErasure(services, tasks, { author: 'threatweir', reason: 'erase_after' });
  }
  if ((await objectsBefore(services, before, 1)).length === 0) return eraseAgedInLake(services, before, erase);
  await erase(await agedInArchive(services, before));
  return true;
}

export function startErasures(services: Services): Job {
  const { config, once, publisher, shutdown } = services;
  const { erase_after = Infinity } = config;
  const indexed = { at: 0, widelyAt: 0, sets: -1 };
  let agedAt = 0;

  /** Each erasure merges its dates again, so tasks that have come of age wait until the oldest is a day, or a hundredth of its age, late. */
  async function isAgingDue(now: number): Promise<boolean> {
    const slack = Math.min(DAY, erase_after / 100);
    return (
      erase_after < now && (now - agedAt > slack || (await objectsBefore(services, now - erase_after - slack, 1)).length > 0)
    );
  }

  async function step(stop: AbortSignal): Promise<void> {
    const [{ isDue, hasAny }, now] = [await erasureState(services), Date.now() / 1000];
    const isUsed = hasAny || erase_after < Infinity;
    const pause = !isUsed ? INDEX_SECONDS.unused : publisher.publishedSets === indexed.sets ? INDEX_SECONDS.quiet : 0;
    if (!isDue && now - indexed.at < pause) return;
    await withLease(services, 'erasure', stop, async (signal, lease) => {
      const [isWide, sets] = [now - indexed.widelyAt > HOUR, publisher.publishedSets];
      await updateIndex(services, isWide ? WRITER_CLOCK_LAG : OVERLAP, signal);
      Object.assign(indexed, { at: now, sets }, isWide && { widelyAt: now });
      const isAging = await isAgingDue(now);
      do await emptyQueue(services, signal, lease);
      while (isAging && !signal.aborted && (await eraseAged(services, now - erase_after)));
      await removeRemains(services);
      if (isAging) agedAt = now;
    });
  }

  const signal = once ? shutdown.closing : shutdown.stopping;
  const { stop } = startJob(services, {
    name: 'Erasing',
    component: 'erasure',
    everyMs: once ? undefined : EVERY_MS,
    signal,
    step,
  });
  async function catchUp(): Promise<void> {
    if (erase_after < Infinity) await services.retryBackend('Erasing', () => step(signal));
    await finishErasures(services);
  }
  return { stop, catchUp };
}
