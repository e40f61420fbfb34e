// What `lake status` shows. It reads the object store, and does not go by what the committer has noted.
import type { StoredObject } from '../../backends/objects/objects.js';
import { mapConcurrently, sum } from '../../core/collections.js';
import { describe } from '../../core/failure.js';
import type { Services } from '../../pipeline/services.js';
import type { Kind } from '../../records/kind.js';
import { DamagedTable, OBJECTS_AT_ONCE, Table } from '../../sinks/lake/iceberg/table.js';
import { ParquetFile } from '../../sinks/lake/parquet.js';
import { findLoss } from './losses.js';
import { judgeTable, Schedule, type TableRow } from './schedule.js';
import { survey } from './survey.js';

export interface TableStatus {
  table: string;
  state: 'ok' | 'waiting' | 'failing' | 'off';
  files: number;
  bytes: number;
  rows: number;
  last_commit: Date | null;
  /** The files of lake/ that the table lacks. */
  waiting: number;
  /** The files of lake/ that it lists, and that are yet to be merged. */
  unmerged: number;
  lake_files: number;
  lake_bytes: number;
  detail: string;
  metadata: string | null;
}

/** A file without rows is smaller than any other, so only the smallest files are read. */
async function countWithRows({ objects }: Table, files: StoredObject[]): Promise<number> {
  let empty = 0;
  for (const file of files.toSorted((a, b) => a.bytes - b.bytes)) {
    if ((await ParquetFile.open(objects, file, 'footer').catch(() => undefined))?.rows !== 0) break;
    empty++;
  }
  return files.length - empty;
}

async function statusOf({ backends, config }: Services, kind: Kind, row: TableRow): Promise<TableStatus> {
  const status: TableStatus = {
    ...{ table: kind.name, state: 'ok', files: 0, bytes: 0, rows: 0, last_commit: null, waiting: 0, unmerged: 0 },
    ...{ lake_files: 0, lake_bytes: 0, detail: '', metadata: null },
  };
  let broken: string | undefined;
  try {
    const table = await Table.load(backends.objects, kind);
    if (table.version > 0)
      [status.last_commit, status.metadata] = [new Date(table.state['last-updated-ms']), table.metadataLocation];
    for await (const date of (await survey(table)).dates) {
      const files = [...date.merged, ...date.appended, ...date.lost];
      status.files += files.length;
      status.bytes += sum(files.map(({ bytes }) => bytes));
      status.rows += sum(files.map(({ rows }) => rows));
      status.waiting += await countWithRows(table, date.unlisted);
      status.unmerged += date.appended.length;
      status.lake_files += date.inLake.length;
      status.lake_bytes += sum(date.inLake.map(({ bytes }) => bytes));
      if (date.isBroken) broken = `The table has lost a part of the merge of ${date.day}. \`threatweir lake compact\` mends it.`;
    }
  } catch (error) {
    if (!(error instanceof DamagedTable)) throw error;
    return { ...status, state: 'failing', detail: describe(error) };
  }
  if (!config.lake.tables) return { ...status, state: 'off', detail: 'lake.tables is off.' };
  const problem = (await findLoss(backends.objects, kind, row)) ?? broken ?? judgeTable(row);
  if (problem) return { ...status, state: 'failing', detail: problem };
  if (status.waiting === 0 && status.metadata) return status;
  return { ...status, state: 'waiting', detail: '`threatweir run` and `threatweir lake compact` commit what waits.' };
}

export async function readTableStatus(services: Services): Promise<TableStatus[]> {
  const rows = await new Schedule(services).tables();
  return mapConcurrently(services.catalog.kinds.entries(), OBJECTS_AT_ONCE, ([index, kind]) =>
    statusOf(services, kind, rows[index] as TableRow),
  );
}
