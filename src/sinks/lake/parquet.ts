import { gunzipSync } from 'node:zlib';
import { chunks } from '../../core/collections.js';
import { inThread } from '../../core/thread.js';
import type { Kind } from '../../records/kind.js';
import type { ParquetInput } from './parquet-thread.js';
import type { Row } from '../row.js';

const encode = inThread<ParquetInput, ArrayBuffer>('sinks/lake/parquet-thread');

/** A row group's values are all in memory at once, where they take far more space than in the file. */
const ROWS_IN_A_GROUP = 10_000;

const linesOf = (rows: Row[]): ArrayBuffer => new TextEncoder().encode(rows.map(({ line }) => line).join('\n')).buffer;

export async function encodeParquet({ fields }: Kind, rows: Row[]): Promise<Uint8Array> {
  const groups = Array.from(chunks(rows, ROWS_IN_A_GROUP), linesOf);
  return new Uint8Array(await encode({ fields, groups }, groups));
}

export async function readColumns(parquet: Uint8Array, columns: string[]): Promise<Record<string, unknown>[]> {
  const { parquetReadObjects } = await import('hyparquet');
  const file = new Uint8Array(parquet).buffer;
  return parquetReadObjects({ file, columns, compressors: { GZIP: (bytes) => gunzipSync(bytes) } });
}

export async function readEventIds(parquet: Uint8Array): Promise<string[]> {
  return (await readColumns(parquet, ['event_id'])).map((row) => row.event_id as string);
}
