import { parquetMetadata } from 'hyparquet';
import { KINDS } from '../../../src/records/index.js';
import { encodeParquet } from '../../../src/sinks/lake/parquet.js';

function messageEntries({ name, columns }) {
  return Object.entries(columns).flatMap(([field, { type, nullable }]) => [
    `message ${name}.${field} ${type}`,
    ...(nullable ? [] : [`message ${name}.${field} is never null`]),
  ]);
}

/** Read from an empty file of the lake's own writer, which adds columns that messages lack, and has types of its own. */
async function lakeEntries(kind) {
  const [, ...columns] = parquetMetadata(new Uint8Array(await encodeParquet(kind, [])).buffer).schema;
  return columns.map(({ name, type, logical_type }) => `lake ${kind.name}.${name} ${logical_type?.type ?? type}`);
}

/** The fields of each kind's messages, and the columns of its Parquet files. */
export async function recordEntries() {
  return [...KINDS.flatMap(messageEntries), ...(await Promise.all(KINDS.map(lakeEntries))).flat()];
}
