// Reads an Iceberg table as any engine would, with none of the product's code.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import avro from 'avsc';
import { keysIn, temporaryDirectory } from './backends.js';

async function read(objects, path) {
  if (!path.startsWith(objects.location)) throw new Error(`${path} is outside ${objects.location}`);
  const body = await objects.get(path.slice(objects.location.length));
  if (!body) throw new Error(`The table refers to ${path}, which is gone`);
  return body;
}

const readAvro = async (objects, path) => new avro.streams.BlockDecoder().end(await read(objects, path)).toArray();

export async function metadataOf(objects, kind) {
  const key = (await keysIn(objects, `iceberg/${kind}/metadata/`)).at(-1);
  return key && JSON.parse(await objects.get(key));
}

/** The data files of a snapshot, by default of the current one. */
export async function tableFiles(objects, kind, snapshot?) {
  const metadata = await metadataOf(objects, kind);
  snapshot ??= metadata?.snapshots.find((one) => one['snapshot-id'] === metadata['current-snapshot-id']);
  const files = [];
  for (const { manifest_path } of snapshot ? await readAvro(objects, snapshot['manifest-list']) : [])
    for (const { status, data_file } of await readAvro(objects, manifest_path))
      if (status !== 2) files.push({ ...data_file, key: data_file.file_path.slice(objects.location.length) });
  return files;
}

let duckdb;

/** Runs `sql` in DuckDB on the table's rows, called `lake`. */
export async function queryTable(objects, kind, sql, snapshot?) {
  const folder = temporaryDirectory();
  const files = await tableFiles(objects, kind, snapshot);
  if (files.length === 0) return [];
  for (const [index, { file_path, file_size_in_bytes, partition }] of files.entries()) {
    const body = await read(objects, file_path);
    if (body.length !== file_size_in_bytes) throw new Error(`${file_path} has another size than its manifest says`);
    const own = join(folder, `dt=${new Date(partition.dt * 86_400_000).toISOString().slice(0, 10)}`);
    mkdirSync(own, { recursive: true });
    writeFileSync(join(own, `${index}.parquet`), body);
  }
  const connection = await (
    await (duckdb ??= DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' }))
  ).connect();
  try {
    await connection.run(
      `CREATE TEMP VIEW lake AS FROM read_parquet('${folder}/*/*.parquet', hive_partitioning = true, union_by_name = true)`,
    );
    return (await connection.runAndReadAll(sql)).getRowObjectsJS();
  } finally {
    connection.closeSync();
  }
}

export const tableIds = async (objects, kind = 'detections', snapshot?) =>
  (await queryTable(objects, kind, 'SELECT event_id FROM lake ORDER BY 1', snapshot)).map(({ event_id }) => event_id);

/** The only names that Trino's Glue catalog takes, with the whole UUID that pyiceberg looks for. */
export const CATALOG_NAME = /\/\d+-[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\.metadata\.json$/;

/** Gives a table's metadata files the names that they had up to format version 2. */
export async function renameAsReleased(objects, kind) {
  for (const key of await keysIn(objects, `iceberg/${kind}/metadata/`)) {
    const body = await objects.get(key);
    await objects.delete(key);
    await objects.put(key.replace(/(\/\d+)[^/]*$/, '$1.metadata.json'), body);
  }
}
