// Where a kind's files are, and what form their columns have.
import type { Field } from '../../records/columns.js';
import type { Event, Kind } from '../../records/kind.js';

export const rootOf = (kind: Kind): string => `lake/${kind.name}/v1/`;
export const dayFolder = (kind: Kind, day: string): string => `${rootOf(kind)}dt=${day}/`;

/** A month stands for its first day. `LakeBatch` has the same rule in SQL. */
export function folderOf(kind: Kind, event: Event): string {
  return dayFolder(kind, `${(event[kind.datedBy] ?? event.observed_at) as string}-01`.slice(0, 10));
}

/** The folder whose claims must be complete before a file is written into `folder`. */
export const claimFolderOf = (kind: Kind, folder: string): string => (kind.timeMayVary ? rootOf(kind) : folder);

/** Holds everything of the kind's Iceberg table, except the files of lake/ that the table lists. */
export const tableRootOf = (kind: Kind): string => `iceberg/${kind.name}/`;
export const mergedFolder = (kind: Kind, day: string): string => `${tableRootOf(kind)}data/dt=${day}/`;
export const isMerged = ({ key }: { key: string }): boolean => key.startsWith('iceberg/');

/** A file that a repair has set aside has its own key after this. */
export const QUARANTINE = 'quarantine/';

/** The date in the key of a file or a folder, or '' if it has none. */
export const dayOfFile = (key: string): string => /\/dt=(\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01]))\//.exec(key)?.[1] ?? '';
export const nameOf = (key: string): string => key.slice(key.lastIndexOf('/') + 1);

export interface LakeColumn extends Field {
  /** The column's id in every file of the kind and in its table, for ever. */
  id: number;
}

/** The partition column is in the names of the folders, and not in the files. */
export const DATE_COLUMN: LakeColumn = { name: 'dt', type: 'date', id: 1 };

/** The columns of a file, in its order. */
export function lakeColumns({ fields }: Kind): LakeColumn[] {
  return [...fields.map((field, index) => ({ ...field, id: index + 3 })), { name: 'ingested_at', type: 'time', id: 2 }];
}

/** The audit and a search of the history have a whole row group in memory at once. */
export const GROUP_ROWS = 10_240;

/** The options of DuckDB's `COPY` that every file of the kind is written with. */
export function parquetOptions(kind: Kind): string {
  const ids = lakeColumns(kind).map(({ name, id }) => `"${name}": ${id}`);
  // Snowflake reads the second version of data pages only with its newer scanner.
  return `FORMAT parquet, PARQUET_VERSION V1, COMPRESSION zstd, ROW_GROUP_SIZE ${GROUP_ROWS}, FIELD_IDS {${ids.join(', ')}}`;
}
