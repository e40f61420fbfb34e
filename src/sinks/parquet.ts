import { gunzipSync } from 'node:zlib';
import { stringifyJson } from '../core/json.js';
import { inThread } from '../core/thread.js';
import type { Event, Kind } from '../records/kind.js';
import type { ParquetColumn } from './parquet-thread.js';

const encode = inThread<ParquetColumn[], ArrayBuffer>('sinks/parquet-thread');

export async function encodeParquet(kind: Kind, events: Event[]): Promise<Uint8Array> {
  const columns = Object.entries(kind.columns).map(([name, { type }]): ParquetColumn => {
    const values = events.map((event) => event[name]);
    return {
      name,
      type,
      values: type === 'json' ? values.map((value) => (value === null ? null : stringifyJson(value))) : values,
    };
  });
  const now = new Date().toISOString();
  return new Uint8Array(await encode([...columns, { name: 'ingested_at', type: 'time', values: events.map(() => now) }]));
}

export async function readColumns(parquet: Uint8Array, columns: string[]): Promise<Record<string, unknown>[]> {
  const { parquetReadObjects } = await import('hyparquet');
  const file = new Uint8Array(parquet).buffer;
  return parquetReadObjects({ file, columns, compressors: { GZIP: (bytes) => gunzipSync(bytes) } });
}

export async function readEventIds(parquet: Uint8Array): Promise<string[]> {
  return (await readColumns(parquet, ['event_id'])).map((row) => row.event_id as string);
}
