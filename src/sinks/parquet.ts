import { gunzipSync } from 'node:zlib';
import { inThread } from '../core/thread.js';
import type { Kind } from '../records/kind.js';
import type { ParquetInput } from './parquet-thread.js';
import type { Row } from './row.js';

const encode = inThread<ParquetInput, ArrayBuffer>('sinks/parquet-thread');

export async function encodeParquet({ fields }: Kind, rows: Row[]): Promise<Uint8Array> {
  return new Uint8Array(await encode({ fields, lines: rows.map(({ line }) => line) }));
}

export async function readColumns(parquet: Uint8Array, columns: string[]): Promise<Record<string, unknown>[]> {
  const { parquetReadObjects } = await import('hyparquet');
  const file = new Uint8Array(parquet).buffer;
  return parquetReadObjects({ file, columns, compressors: { GZIP: (bytes) => gunzipSync(bytes) } });
}

export async function readEventIds(parquet: Uint8Array): Promise<string[]> {
  return (await readColumns(parquet, ['event_id'])).map((row) => row.event_id as string);
}
