// What our own readers of the lake read: a table, and the files of lake/ that have yet to be committed to it.
import type { Backends } from '../../backends/index.js';
import type { StoredObject } from '../../backends/objects/objects.js';
import { groupBy } from '../../core/collections.js';
import { retry } from '../../core/retry.js';
import type { Kind } from '../../records/kind.js';
import { waitingDays } from './dates.js';
import type { DataFile, MonthIndex } from './iceberg/manifests.js';
import { DamagedTable, Table } from './iceberg/table.js';
import { dayFolder, dayOfFile, isMerged, rootOf } from './layout.js';
import { storedFiles } from './merges.js';
import { GoneLakeFile } from './parquet.js';

export interface Lake {
  backends: Pick<Backends, 'database' | 'objects'>;
  config: { lake: { tables: boolean } };
  deployment: { scope(): Promise<string> };
}

export interface CurrentFiles {
  /** Each month's index, with the merged files of each date that it covers, in their order. */
  indexed: { index: MonthIndex; days: Map<string, DataFile[]> }[];
  others: StoredObject[];
}

/** Together the files hold each of the kind's events once. */
export async function currentFiles({ backends, config, deployment }: Lake, kind: Kind): Promise<CurrentFiles> {
  const { database, objects } = backends;
  // The waiting dates are read first, so that one which is committed meanwhile is still seen.
  const waiting = config.lake.tables ? await waitingDays(database, await deployment.scope(), kind.name) : undefined;
  const table = waiting && (await Table.load(objects, kind));
  if (!table || table.version < waiting.version) return { indexed: [], others: await storedFiles(objects, kind, [rootOf(kind)]) };

  const waits = new Set(waiting.days);
  const folders = waiting.days.map((day) => dayFolder(kind, day));
  const others = [folders.length > 0 ? await storedFiles(objects, kind, folders) : []];
  const indexed: CurrentFiles['indexed'] = [];
  for (const { files, index } of await table.months()) {
    const committed = files.filter(({ key }) => !waits.has(dayOfFile(key)));
    const isIndexed = (file: DataFile): boolean => isMerged(file) && !!index?.days.includes(dayOfFile(file.key));
    const inOrder = committed.filter(isIndexed).sort((a, b) => (a.key < b.key ? -1 : 1));
    if (index) indexed.push({ index, days: groupBy(inOrder, ({ key }) => dayOfFile(key)) });
    others.push(committed.filter((file) => !isIndexed(file)));
  }
  return { indexed, others: others.flat() };
}

/** The same files in one list. */
export async function lakeFiles(lake: Lake, kind: Kind): Promise<StoredObject[]> {
  const { indexed, others } = await currentFiles(lake, kind);
  return [...indexed.flatMap(({ days }) => [...days.values()].flat()), ...others];
}

/** Runs `read` again if the committer deletes a file that it had listed. */
export function whileFilesLast<T>(read: () => Promise<T>): Promise<T> {
  return retry(read, {
    retries: 3,
    firstDelayMs: 20,
    shouldRetry: (error) => error instanceof GoneLakeFile || error instanceof DamagedTable,
  });
}
