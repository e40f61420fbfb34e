// Reads the rows of the Workers' tasks one day at a time, from Postgres and from the lake, and applies the rule of
// task-names.ts to them. The views cannot do that for rows that retention has deleted from Postgres.
import type { Sql } from '../backends/database/database.js';
import type { StoredObject } from '../backends/objects/objects.js';
import { addDays } from '../core/calendar.js';
import { chunks, groupBy } from '../core/collections.js';
import { parseJson, stringifyJson } from '../core/json.js';
import type { Kind } from '../records/kind.js';
import { splitTaskKey, workerFiles, workerTaskLabels, workerTasks } from '../records/worker-task.js';
import { lakeFiles, whileFilesLast, type Lake } from '../sinks/lake/current-files.js';
import { dayOfFile } from '../sinks/lake/layout.js';
import { ParquetFile, type Row } from '../sinks/lake/parquet.js';
import { POSTGRES } from './dialects.js';
import { taskAliases } from './task-names.js';

export interface TaskName {
  task_key: string;
  worker: string;
}

/** A day's rows, with the columns that the rule reads. Rows may repeat. */
export interface DayRows {
  snapshots: (TaskName & { worker_hostname: string | null; raw_ref: string })[];
  submittedFiles: (TaskName & { sha1: string | null; sha256: string | null })[];
  labels: TaskName[];
}

const PARTS: Record<keyof DayRows, { kind: Kind; columns: string[]; flag?: string }> = {
  snapshots: { kind: workerTasks, columns: ['worker_hostname', 'raw_ref'] },
  submittedFiles: { kind: workerFiles, columns: ['sha1', 'sha256'], flag: 'is_submitted' },
  labels: { kind: workerTaskLabels, columns: [] },
};

export const TASK_KINDS = Object.values(PARTS).map(({ kind }) => kind);

const columnsOf = (part: keyof DayRows, more: string[]): string[] => ['task_key', 'worker', ...PARTS[part].columns, ...more];

/** How many pairs of an id and a second go to Postgres in one statement. */
const IDS_AT_ONCE = 1000;

const given = (name: string, table = name): string =>
  `jsonb_populate_recordset(NULL::threatweir.${table}, $1::text::jsonb -> '${name}')`;
const ALIASES_OF_GIVEN = taskAliases({ ...POSTGRES, relation: (table) => given(table) }, given('hosts', workerTasks.table));

/** Groups rows by the id and the second of their task, and keeps the groups that have more than one key. Only those can hold an alias. */
export function underSeveralKeys<T extends TaskName>(rows: T[]): T[][] {
  const withoutName = ({ task_key, worker }: T): string => task_key.slice(worker.length);
  const workers = new Map<string, string>();
  const shared = new Set<string>();
  for (const row of rows) {
    const id = withoutName(row);
    if ((workers.get(id) ?? row.worker) !== row.worker) shared.add(id);
    else workers.set(id, row.worker);
  }
  const wanted = shared.size > 0 ? rows.filter((row) => shared.has(withoutName(row))) : [];
  return [...groupBy(wanted, withoutName).values()];
}

const dayOfTask = (key: string): string => new Date(splitTaskKey(key).submitted * 1000).toISOString().slice(0, 10);

/** The name that each task goes by, for each of a day's keys that is not that name. */
export async function findMainNames(sql: Sql, rows: DayRows): Promise<Map<string, TaskName>> {
  function toStored(part: keyof DayRows, row: TaskName): object {
    const { id, submitted } = splitTaskKey(row.task_key);
    const values = Object.fromEntries(columnsOf(part, []).map((name) => [name, row[name as keyof TaskName]]));
    return { task_id: id, submitted: new Date(submitted * 1000).toISOString(), is_submitted: true, ...values };
  }
  const parts = Object.keys(PARTS) as (keyof DayRows)[];
  const all = parts.flatMap((part) => rows[part].map((row) => ({ task_key: row.task_key, worker: row.worker, part, row })));
  const byHost = new Map(rows.snapshots.map((row) => [`${row.worker}\n${row.worker_hostname}`, row]));
  const hosts = Array.from(byHost.values(), (row) => toStored('snapshots', row));
  const names = new Map<string, TaskName>();
  for (const groups of chunks(underSeveralKeys(all), IDS_AT_ONCE)) {
    const byTable = groupBy(groups.flat(), ({ part }) => PARTS[part].kind.table);
    const tables = Array.from(byTable, ([table, own]) => [table, own.map(({ part, row }) => toStored(part, row))] as const);
    const parameter = stringifyJson({ hosts, ...Object.fromEntries(tables) });
    for (const { alias_key, task_key, worker } of await sql.query<TaskName & { alias_key: string }>(ALIASES_OF_GIVEN, [
      parameter,
    ]))
      names.set(alias_key, { task_key, worker });
  }
  return names;
}

/** It remembers the lake's files, so it should serve one report or one search only. */
export class TaskRows {
  private readonly listings = new Map<Kind, Map<string, StoredObject[]>>();

  constructor(
    private readonly lake: Lake,
    private readonly sql: Sql,
  ) {}

  /** The names that the tasks with these keys go by, from all that either store has of their days. A key that is its task's own is left out. */
  async mainNames(keys: string[]): Promise<Map<string, TaskName>> {
    const names = new Map<string, TaskName>();
    for (const [day, wanted] of groupBy(keys, dayOfTask)) {
      const read = async <Part extends keyof DayRows>(part: Part): Promise<DayRows[Part]> =>
        [...(await this.inPostgres(part, day)), ...(await this.inLake(part, day))] as DayRows[Part];
      const rows = {
        snapshots: await read('snapshots'),
        submittedFiles: await read('submittedFiles'),
        labels: await read('labels'),
      };
      const found = await findMainNames(this.sql, rows);
      for (const key of wanted) if (found.has(key)) names.set(key, found.get(key) as TaskName);
    }
    return names;
  }

  /** The rows have the columns that the rule reads, and those in `more`. */
  inPostgres<T>(part: keyof DayRows, day: string, more: string[] = []): Promise<T[]> {
    const { kind, flag = 'true' } = PARTS[part];
    return this.sql.query<T>(
      `SELECT ${columnsOf(part, more).join(', ')} FROM threatweir.${kind.table} WHERE submitted >= $1 AND submitted < $2 AND ${flag}`,
      [day, addDays(day, 1)],
    );
  }

  inLake<T>(part: keyof DayRows, day: string, more: string[] = []): Promise<T[]> {
    const { kind, flag } = PARTS[part];
    const columns = columnsOf(part, flag ? [...more, flag] : more);
    const read = async (): Promise<T[]> => {
      const groups: Row[][] = [];
      for (const stored of await this.filesOf(kind, day)) {
        const file = await ParquetFile.open(this.lake.backends.objects, stored, 'rows');
        for (const group of file.groupRows.keys())
          groups.push((await file.read(group, { columns })).filter((row) => !flag || row[flag]));
      }
      const texts = columns.filter((name) => kind.columns[name]?.type === 'json');
      for (const row of groups.flat())
        for (const name of texts) if (typeof row[name] === 'string') row[name] = parseJson(row[name]);
      return groups.flat() as T[];
    };
    return whileFilesLast(() => read().catch((error: unknown) => (this.listings.delete(kind), Promise.reject(error as Error))));
  }

  async filesOf(kind: Kind, day: string): Promise<StoredObject[]> {
    if (!this.listings.has(kind)) {
      const files = await lakeFiles(this.lake, kind);
      this.listings.set(
        kind,
        groupBy(files, ({ key }) => dayOfFile(key)),
      );
    }
    return this.listings.get(kind)?.get(day) ?? [];
  }
}
