// A table has one manifest for each month, which lists that month's files. A snapshot's manifest list names the manifests.
import type { StoredObject } from '../../../backends/objects/objects.js';
import { sum } from '../../../core/collections.js';
import { DAY } from '../../../core/time.js';
import type { Kind } from '../../../records/kind.js';
import { dayOfFile, lakeColumns } from '../layout.js';
import type { ParquetFile } from '../parquet.js';
import { decodeAvro, encodeAvro, MANIFEST_ENTRY, MANIFEST_FILE } from './avro.js';
import { PARTITION_FIELDS, type Schema } from './metadata.js';

/** Values by the id of their column, as Iceberg encodes them. */
type Bounds = { key: number; value: Buffer }[];

export interface DataFile extends StoredObject {
  rows: number;
  /** Of the time columns, by which a reader skips the file. */
  lower: Bounds;
  upper: Bounds;
  /** The snapshot that added the file. A file that is yet to be committed has none. */
  added?: { id: number; version: number };
}

/** A file that says which of a month's merged files may hold a hash or a URL. `days` are the dates that it covers. */
export interface MonthIndex extends StoredObject {
  sha256: string;
  days: string[];
}

export interface Month {
  files: DataFile[];
  index?: MonthIndex;
}

/** An entry of a manifest list. */
export interface ManifestFile extends Record<`${Status}_${'files' | 'rows'}_count`, number> {
  manifest_path: string;
  manifest_length: number;
}

interface Entry {
  status: number;
  snapshot_id: number;
  sequence_number: number;
  data_file: { file_path: string; record_count: number; file_size_in_bytes: number; lower_bounds: Bounds; upper_bounds: Bounds };
}

const STATUSES = { existing: 0, added: 1, deleted: 2 };
type Status = keyof typeof STATUSES;

const INDEX_HEADER = 'threatweir.index';

const dayNumber = ({ key }: DataFile): number => Date.parse(dayOfFile(key)) / 1000 / DAY;

function littleEndian(value: bigint | number): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigInt64LE(BigInt(value));
  return bytes;
}

/** Whether a table can list the file itself. Spark finds no rows by their time in a file of release 0.1.0, which has no field ids. */
export const fitsTable = ({ metadata }: ParquetFile): boolean =>
  metadata.schema.slice(1).every(({ field_id, converted_type }) => field_id && converted_type !== 'TIMESTAMP_MILLIS');

export function dataFileOf(kind: Kind, { key, bytes }: StoredObject, parquet: ParquetFile): DataFile {
  const file: DataFile = { key, bytes, rows: parquet.rows, lower: [], upper: [] };
  for (const { id, name } of lakeColumns(kind).filter(({ type }) => type === 'time')) {
    const values = parquet.boundsOf(name).flatMap(({ min, max }) => [min, max]);
    if (values.length === 0 || !values.every((value) => typeof value === 'bigint')) continue;
    file.lower.push({ key: id, value: littleEndian(values.reduce((a, b) => (a < b ? a : b))) });
    file.upper.push({ key: id, value: littleEndian(values.reduce((a, b) => (a > b ? a : b))) });
  }
  return file;
}

/** `location` is that of the object store when the manifest was written. */
export async function decodeManifest(bytes: Buffer, location: string): Promise<Month> {
  const { items, header } = await decodeAvro<Entry>(bytes);
  const files = items
    .filter(({ status }) => status !== STATUSES.deleted)
    .map(({ snapshot_id, sequence_number, data_file: file }) => ({
      key: file.file_path.slice(location.length),
      bytes: file.file_size_in_bytes,
      rows: file.record_count,
      lower: file.lower_bounds,
      upper: file.upper_bounds,
      added: { id: snapshot_id, version: sequence_number },
    }));
  return { files, index: header[INDEX_HEADER] ? (JSON.parse(header[INDEX_HEADER]) as MonthIndex) : undefined };
}

export interface NewSnapshot {
  id: number;
  version: number;
  schema: Schema;
  /** The URI of the object store. */
  location: string;
}

/** Resolves to the manifest that is to be stored under `key`, and to its entry in the manifest list. */
export async function encodeManifest(
  key: string,
  { files, index, deleted }: Month & { deleted: DataFile[] },
  { id, version, schema, location }: NewSnapshot,
): Promise<{ body: Buffer; entry: ManifestFile }> {
  const byStatus = { existing: files.filter(({ added }) => added), added: files.filter(({ added }) => !added), deleted };
  const statuses = Object.keys(STATUSES) as Status[];
  const items = statuses.flatMap((status) =>
    byStatus[status].map((file) => ({
      status: STATUSES[status],
      snapshot_id: status === 'existing' ? file.added?.id : id,
      sequence_number: file.added?.version ?? version,
      file_sequence_number: file.added?.version ?? version,
      data_file: {
        ...{ content: 0, file_path: location + file.key, file_format: 'PARQUET', partition: { dt: dayNumber(file) } },
        ...{ record_count: file.rows, file_size_in_bytes: file.bytes, lower_bounds: file.lower, upper_bounds: file.upper },
      },
    })),
  );
  const header = {
    ...{ schema: JSON.stringify(schema), 'schema-id': String(schema['schema-id']), 'format-version': '2', content: 'data' },
    ...{ 'partition-spec': JSON.stringify(PARTITION_FIELDS), 'partition-spec-id': '0' },
    ...(index && { [INDEX_HEADER]: JSON.stringify(index) }),
  };
  const body = await encodeAvro(MANIFEST_ENTRY, { items, header });
  const days = [...new Set([...files, ...deleted].map(dayNumber))];
  const [lower_bound, upper_bound] = [Math.min(...days), Math.max(...days)].map((day) => littleEndian(day).subarray(0, 4));
  const counts = statuses.flatMap((status) => [
    [`${status}_files_count`, byStatus[status].length],
    [`${status}_rows_count`, sum(byStatus[status].map(({ rows }) => rows))],
  ]);
  const entry = {
    ...(Object.fromEntries(counts) as ManifestFile),
    ...{ manifest_path: location + key, manifest_length: body.length, partition_spec_id: 0, content: 0 },
    ...{ added_snapshot_id: id, sequence_number: version },
    min_sequence_number: files.reduce((least, { added }) => Math.min(least, added?.version ?? version), version),
    partitions: [{ contains_null: false, contains_nan: false, lower_bound, upper_bound }],
  };
  return { body, entry };
}

export function encodeManifestList(items: ManifestFile[], { id, version }: NewSnapshot): Promise<Buffer> {
  const header = { 'snapshot-id': String(id), 'sequence-number': String(version), 'format-version': '2' };
  return encodeAvro(MANIFEST_FILE, { items, header });
}

export const decodeManifestList = async (bytes: Buffer): Promise<ManifestFile[]> => (await decodeAvro<ManifestFile>(bytes)).items;
