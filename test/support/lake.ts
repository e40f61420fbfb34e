import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { mapConcurrently } from '../../src/core/collections.js';
import { toLines } from '../../src/records/lines.js';
import { LakeBatch } from '../../src/sinks/lake/batch.js';
import { ParquetFile } from '../../src/sinks/lake/parquet.js';
import { keysIn, temporaryDirectory } from './backends.js';

/** Resolves to a local copy of a kind's folder, or to nothing if it has no files. */
export async function copyLake(objects, kind) {
  const copy = temporaryDirectory();
  const keys = await keysIn(objects, `lake/${kind}/`);
  if (keys.length === 0) return undefined;
  await mapConcurrently(keys, 8, async (key) => {
    mkdirSync(dirname(join(copy, key)), { recursive: true });
    writeFileSync(join(copy, key), await objects.get(key));
  });
  return join(copy, `lake/${kind}/v1`);
}

/** Runs `sql` in DuckDB on a plain `read_parquet` of a kind's files, called `lake`. */
export async function queryLake(objects, kind, sql) {
  const copy = await copyLake(objects, kind);
  if (!copy) return [];
  const duckdb = await DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' });
  const connection = await duckdb.connect();
  try {
    await connection.run(`CREATE VIEW lake AS SELECT * FROM read_parquet('${copy}/*/*.parquet', hive_partitioning = true)`);
    return (await connection.runAndReadAll(sql)).getRowObjectsJS();
  } finally {
    connection.closeSync();
    duckdb.closeSync();
  }
}

/** The rows of one file, in its own order. */
export async function lakeRows(file) {
  const groups = [];
  const store = { get: async (_, { start, end }) => file.subarray(start, end) };
  const parquet = await ParquetFile.open(store, { key: 'file', bytes: file.length }, 'rows');
  for (const group of parquet.groupRows.keys()) groups.push(await parquet.read(group));
  return groups.flat();
}

/** The lake's file of the first date of these events. */
export const parquetOf = (kind, events) =>
  LakeBatch.of(kind, [toLines(events)], async (batch) => (await batch.parquet((await batch.days())[0])).body);
