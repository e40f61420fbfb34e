import { gunzipSync } from 'node:zlib';
import { parquetReadObjects } from 'hyparquet';
import { Piscina } from 'piscina';
import { stringifyJson } from '../core/json.js';
import { packagePath } from '../core/package.js';
import type { Event, Kind } from '../records/kind.js';
import type { ParquetColumn } from './parquet-thread.js';

export class ParquetEncoder {
  private readonly thread = new Piscina<ParquetColumn[], ArrayBuffer>({
    filename: packagePath('dist/sinks/parquet-thread.js'),
    minThreads: 0,
    maxThreads: 1,
    idleTimeout: 10_000,
    // Otherwise the thread never returns to its event loop between files, and zlib's handles are never freed.
    atomics: 'disabled',
    execArgv: [],
  });

  async encode(kind: Kind, events: Event[]): Promise<Uint8Array> {
    const columns = Object.entries(kind.columns).map(([name, { type }]): ParquetColumn => {
      const values = events.map((event) => event[name]);
      return {
        name,
        type,
        values: type === 'json' ? values.map((value) => (value === null ? null : stringifyJson(value))) : values,
      };
    });
    const now = new Date().toISOString();
    return new Uint8Array(
      await this.thread.run([...columns, { name: 'ingested_at', type: 'time', values: events.map(() => now) }]),
    );
  }

  close(): Promise<void> {
    return this.thread.destroy();
  }
}

export async function readEventIds(parquet: Uint8Array): Promise<string[]> {
  const file = new Uint8Array(parquet).buffer;
  const rows = await parquetReadObjects({ file, columns: ['event_id'], compressors: { GZIP: (bytes) => gunzipSync(bytes) } });
  return rows.map((row) => row.event_id as string);
}
