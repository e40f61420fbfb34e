import { parquetMetadata } from 'hyparquet';
import { KINDS } from '../../../src/records/index.js';
import { parquetOf } from '../../support/lake.js';

/** Parquet has an older and a newer way to say what a column's bytes mean. */
const MEANINGS = { UTF8: 'STRING', DATE: 'DATE' };

function messageEntries({ name, columns }) {
  return Object.entries(columns).flatMap(([field, { type, nullable }]) => [
    `message ${name}.${field} ${type}`,
    ...(nullable ? [] : [`message ${name}.${field} is never null`]),
  ]);
}

/** Read from an empty file of the lake's own writer, which adds columns that messages lack, and has types of its own. */
async function lakeEntries(kind) {
  const [, ...columns] = parquetMetadata(new Uint8Array(await parquetOf(kind, [])).buffer).schema;
  return columns.flatMap(({ name, type, converted_type, logical_type, field_id }) => [
    `lake ${kind.name}.${name} ${logical_type?.type ?? MEANINGS[converted_type] ?? type}`,
    `lake ${kind.name}.${name} has the field id ${field_id}`,
  ]);
}

/** The fields of each kind's messages, and the columns of its Parquet files. */
export async function recordEntries() {
  return [...KINDS.flatMap(messageEntries), ...(await Promise.all(KINDS.map(lakeEntries))).flat()];
}
