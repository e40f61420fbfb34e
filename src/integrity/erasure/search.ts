// Finds the tasks whose reports hold a text.
import { dayOf } from '../../core/calendar.js';
import { stringifyJson } from '../../core/json.js';
import type { Services } from '../../pipeline/services.js';
import { ERASED_KINDS } from '../../records/erasure.js';
import { rawKeyOf, type Kind } from '../../records/kind.js';
import { workerTasks } from '../../records/worker-task.js';
import { lakeFiles, whileFilesLast } from '../../sinks/lake/current-files.js';
import { dayOfFile } from '../../sinks/lake/layout.js';
import { ParquetFile, type Row } from '../../sinks/lake/parquet.js';
import { holds, SOURCES } from './entries-thread.js';
import { tasksIn } from './entries.js';

export interface Search {
  tasks: Set<string>;
  /** The raw objects that were searched, and those of them that have the text or cannot be read. */
  searched: Set<string>;
  matching: Set<string>;
  unreadable: string[];
  /** Where the text is although no task's erasure takes it out: in what is kept of an erased task, or in a row that names no task. */
  leftIn: Set<string>;
}

/** The lake's rows of a kind on some dates, a row group at a time. */
export async function readLake(
  services: Services,
  kind: Kind,
  isWanted: (day: string) => boolean,
  onRows: (rows: Row[]) => void,
  columns?: string[],
): Promise<void> {
  await whileFilesLast(async () => {
    for (const file of await lakeFiles(services, kind)) {
      if (!isWanted(dayOfFile(file.key))) continue;
      const parquet = await ParquetFile.open(services.backends.objects, file, 'rows');
      for (const group of parquet.groupRows.keys()) onRows(await parquet.read(group, { columns }));
    }
  });
}

/** The envelope is ours, and may hold a short text by chance. */
const rowHolds = ({ event_id, raw_ref, observed_at, ingested_at, ...row }: Row, text: string): boolean =>
  holds(stringifyJson(Object.values(row)), text);

/** Searches the lake's rows of the tasks on some dates, and all the dead letters and bad fields, for what the archive no longer has. */
async function searchRows(services: Services, text: string, days: Set<string>, search: Search): Promise<void> {
  const tasksByPage = new Map<unknown, string>();
  for (const kind of ERASED_KINDS) {
    const byTask = 'task_key' in kind.columns;
    await readLake(
      services,
      kind,
      (day) => !byTask || days.has(day),
      (rows) => {
        for (const row of rows) {
          if (byTask) tasksByPage.set(row.raw_ref, row.task_key as string);
          const key = rawKeyOf(row.raw_ref);
          if ((search.searched.has(key) && !search.unreadable.includes(key)) || !rowHolds(row, text)) continue;
          const task = byTask ? (row.task_key as string) : tasksByPage.get(row.raw_ref);
          if (task) search.tasks.add(task);
          else search.leftIn.add(`${kind.name} ${String(row.event_id)}`);
        }
      },
    );
  }
}

/** With `earlier`, it leaves out the raw objects in which that search has found nothing, since they have not changed. */
export async function searchFor(
  services: Services,
  text: string,
  earlier?: Search,
  onProgress?: (done: number) => void,
): Promise<Search> {
  const { archive, retryBackend, shutdown } = services;
  const all = await archive.keys({ sources: SOURCES });
  const keys = all.filter((key) => !earlier?.searched.has(key) || earlier.matching.has(key));
  const search: Search = { tasks: new Set(), searched: new Set(all), matching: new Set(), unreadable: [], leftIn: new Set() };
  let done = 0;
  for await (const { key, set } of archive.readAll(keys, retryBackend)) {
    shutdown.closing.throwIfAborted();
    if (!set) search.unreadable.push(key);
    let isMatching = !set;
    for (const page of set?.pages ?? []) {
      const tasks = await tasksIn(page, text);
      const kept = (page.erased?.events ?? []).filter(({ event }) => rowHolds(event, text));
      for (const task of tasks) search.tasks.add(task);
      for (const { kind, event } of kept)
        search.leftIn.add(typeof event.task_key === 'string' ? `task ${event.task_key}` : `${kind} ${event.event_id}`);
      isMatching ||= tasks.length + kept.length > 0;
    }
    if (isMatching) search.matching.add(key);
    onProgress?.(++done / keys.length);
  }
  await searchRows(services, text, await expiredDays(services, search), search);
  return search;
}

/** The dates of the tasks in the lake whose raw objects have expired, are lost or cannot be read. */
async function expiredDays(services: Services, { searched, unreadable }: Search): Promise<Set<string>> {
  const days = new Set<string>();
  function note(rows: Row[]): void {
    for (const { raw_ref, submitted } of rows) {
      const key = rawKeyOf(raw_ref);
      if (!searched.has(key) || unreadable.includes(key)) days.add(dayOf(Number(submitted) / 1000));
    }
  }
  await readLake(services, workerTasks, () => true, note, ['raw_ref', 'submitted']);
  return days;
}
