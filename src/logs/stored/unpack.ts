// Finds the logs in a place, however they are compressed and archived.
import { createReadStream } from 'node:fs';
import type { S3Options } from '../../backends/objects/s3-options.js';
import { gunzipped } from './gzip.js';
import type { Place } from './places.js';

export interface StoredLog {
  name: string;
  bytes: AsyncIterable<Buffer>;
  format?: 'ndjson';
}

export interface Reading {
  s3?: S3Options;
  stdin?: AsyncIterable<Buffer>;
  /** Is told of the place's own bytes as they are read. */
  onBytes(count: number): void;
}

// eslint-disable-next-line @typescript-eslint/require-await
export async function* logsAt(place: Place, options: Reading): AsyncGenerator<StoredLog> {
  async function* read(): AsyncGenerator<Buffer> {
    const stream =
      place.name === '-' ? (options.stdin ?? process.stdin) : createReadStream(place.name, { highWaterMark: 1 << 20 });
    for await (const part of stream as AsyncIterable<Buffer>) {
      options.onBytes(part.length);
      yield part;
    }
  }
  yield { name: place.name, bytes: gunzipped(read()) };
}

export const isPacked = (head: Buffer, _name: string): boolean => head.toString('hex', 0, 2) === '1f8b';

export const decompressed = (stream: AsyncIterable<Buffer>): AsyncIterable<Buffer> => gunzipped(stream);
