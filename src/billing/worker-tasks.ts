// The tasks that the Workers have processed, one day at a time. What retention has deleted from Postgres is read from the lake.
import type { StoredObject } from '../backends/objects/objects.js';
import type { Config } from '../config/index.js';
import { addDays, daysOf, firstDayOf, lastDayOf, startOf } from '../core/calendar.js';
import { groupBy } from '../core/collections.js';
import { parseJson, type Json } from '../core/json.js';
import { DAY } from '../core/time.js';
import { retainedSince } from '../pipeline/retention.js';
import { digest, type Kind } from '../records/kind.js';
import { splitTaskKey, workerFiles, workerTaskLabels, workerTasks } from '../records/worker-task.js';
import { currentFiles, whileFilesLast, type Lake } from '../sinks/lake/current-files.js';
import { dayOf } from '../sinks/lake/layout.js';
import { ParquetFile, type Row } from '../sinks/lake/parquet.js';
import type { Count } from './lines.js';

export type BillingStores = Lake & { config: Config };

export interface Task {
  labels: string[];
  custom_data: Json;
  /** The submitted file, and those that were unpacked from it. */
  files: number;
  /** The size of the submitted file, if a report has given it. */
  bytes: Count | null;
}

interface Keyed {
  task_key: string;
  worker: string;
}

export interface TaskRows {
  snapshots: (Keyed & {
    event_id: string;
    status: string;
    file_count: Count;
    worker_hostname: string | null;
    custom_data: Json;
  })[];
  submittedFiles: (Keyed & { sha1: string | null; sha256: string | null; size: Count | null })[];
  labels: (Keyed & { label: string })[];
}

/** What is stored under one task key, or under several that are one task. */
interface Stored extends TaskRows {
  hostname?: string;
}

const agree = (a: unknown, b: unknown): boolean | undefined => (a && b ? a === b : undefined);

/** Two Workers may give out one id in one second. So something else must show that two keys are one task, and nothing deny it. */
function isSameTask(a: Stored, b: Stored): boolean {
  const hashes = (['sha1', 'sha256'] as const).map((type) =>
    agree(...([a, b].map(({ submittedFiles }) => submittedFiles.find((file) => file[type])?.[type]) as [unknown, unknown])),
  );
  const signs = [agree(a.hostname, b.hostname), ...hashes];
  return signs.includes(true) && !signs.includes(false);
}

function toTask({ snapshots, submittedFiles, labels }: Stored): Task | [] {
  const processed = snapshots.filter(({ status }) => status === 'processed');
  if (processed.length === 0) return [];
  const inOrder = snapshots.toSorted((a, b) => Number(b.file_count) - Number(a.file_count) || (a.event_id < b.event_id ? -1 : 1));
  const sizes = submittedFiles.flatMap(({ size }) => (size !== null && size >= 0 ? size : []));
  return {
    labels: [...new Set(labels.map(({ label }) => label))].sort(),
    custom_data: inOrder.find(({ custom_data }) => custom_data !== null)?.custom_data ?? null,
    files: Number(inOrder[0]?.file_count),
    bytes: sizes.length > 0 ? sizes.reduce((a, b) => (a > b ? a : b)) : null,
  };
}

/** Each processed task once, however many snapshots it has, and under however many names of its Worker. Rows may repeat. */
export function tasksOf(rows: TaskRows): Task[] {
  const byKey = <T extends Keyed>(some: T[]): Map<string, T[]> => groupBy(some, ({ task_key }) => task_key);
  const [snapshots, files, labels] = [byKey(rows.snapshots), byKey(rows.submittedFiles), byKey(rows.labels)];
  const hostnames = new Map(
    rows.snapshots.flatMap(({ worker, worker_hostname }) => (worker_hostname ? [[worker, worker_hostname]] : [])),
  );
  const keys = [...new Set([...snapshots.keys(), ...labels.keys()])].sort();
  return [...groupBy(keys, (key) => Object.values(splitTaskKey(key)).join()).values()].flatMap((sameId) => {
    const tasks: Stored[] = [];
    for (const key of sameId) {
      const own: Stored = {
        snapshots: snapshots.get(key) ?? [],
        submittedFiles: files.get(key) ?? [],
        labels: labels.get(key) ?? [],
      };
      const { worker = '' } = own.snapshots[0] ?? own.labels[0] ?? {};
      own.hostname = own.snapshots.find(({ worker_hostname }) => worker_hostname)?.worker_hostname ?? hostnames.get(worker);
      const same = tasks.find((task) => isSameTask(task, own));
      if (!same) {
        tasks.push(own);
        continue;
      }
      same.hostname ??= own.hostname;
      same.snapshots.push(...own.snapshots);
      same.submittedFiles.push(...own.submittedFiles);
      same.labels.push(...own.labels);
    }
    return tasks.flatMap(toTask);
  });
}

const KINDS = [workerTasks, workerFiles, workerTaskLabels] as Kind[];

/** It remembers the lake's files, so it should serve one report only. */
export class WorkerTasks {
  private listings = new Map<Kind, Map<string, StoredObject[]>>();

  constructor(private readonly stores: BillingStores) {}

  async ofDay(day: string): Promise<Task[]> {
    const isCut = await this.mayBeCut(day);
    const read = async <T>(kind: Kind, names: string, flag?: string): Promise<T[]> => {
      const columns = ['task_key', 'worker', ...names.split(' ')];
      const kept = await this.stores.backends.database.query<T>(
        `SELECT ${columns.join(', ')} FROM threatweir.${kind.table} WHERE submitted >= $1 AND submitted < $2 AND ${flag ?? 'true'}`,
        [day, addDays(day, 1)],
      );
      return isCut ? kept.concat((await this.readLake(kind, day, columns, flag)) as T[]) : kept;
    };
    const snapshots: TaskRows['snapshots'] = await read(workerTasks, 'event_id status file_count worker_hostname custom_data');
    if (snapshots.length === 0) return [];
    return tasksOf({
      snapshots,
      submittedFiles: await read(workerFiles, 'sha1 sha256 size', 'is_submitted'),
      labels: await read(workerTaskLabels, 'label'),
    });
  }

  /** It changes whenever a month gains a task's row, and at times without that. */
  async fingerprint(month: string): Promise<string> {
    const counts = KINDS.map(
      ({ table }) => `(SELECT count(*) FROM threatweir.${table} WHERE submitted >= $1 AND submitted < $2)`,
    );
    const parts: unknown[] = await this.stores.backends.database.query(`SELECT concat_ws('/', ${counts.join(', ')})`, [
      firstDayOf(month),
      addDays(lastDayOf(month), 1),
    ]);
    for (const kind of (await this.mayBeCut(firstDayOf(month))) ? KINDS : [])
      for (const day of daysOf(month)) parts.push((await this.filesOf(kind, day)).map(({ key }) => key).sort());
    return digest(JSON.stringify(parts));
  }

  /** The day's margin is for a retention that runs while the day is read. */
  private async mayBeCut(day: string): Promise<boolean> {
    const { backends, config } = this.stores;
    const cutBefore = Number((await retainedSince(backends.database)) ?? 0) / 1000;
    return startOf(day) < Math.max(cutBefore, config.retention ? Date.now() / 1000 - config.retention + DAY : 0);
  }

  private async filesOf(kind: Kind, day: string): Promise<StoredObject[]> {
    if (!this.listings.has(kind)) {
      const { indexed, others } = await currentFiles(this.stores, kind);
      const files = [...indexed.flatMap(({ days }) => [...days.values()].flat()), ...others];
      this.listings.set(
        kind,
        groupBy(files, ({ key }) => dayOf(key)),
      );
    }
    return this.listings.get(kind)?.get(day) ?? [];
  }

  /** With `flag`, only the rows in which that column is true. */
  private readLake(kind: Kind, day: string, columns: string[], flag?: string): Promise<Row[]> {
    const read = async (): Promise<Row[]> => {
      const groups: Row[][] = [];
      for (const stored of await this.filesOf(kind, day)) {
        const file = await ParquetFile.open(this.stores.backends.objects, stored, 'rows');
        for (const group of file.groupRows.keys())
          groups.push(
            (await file.read(group, { columns: flag ? [...columns, flag] : columns })).filter((row) => !flag || row[flag]),
          );
      }
      return groups
        .flat()
        .map((row) => (typeof row.custom_data === 'string' ? { ...row, custom_data: parseJson(row.custom_data) } : row));
    };
    return whileFilesLast(() => read().catch((error: unknown) => (this.listings.delete(kind), Promise.reject(error as Error))));
  }
}
