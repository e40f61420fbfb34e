import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import zlib from 'node:zlib';
import { sum } from './collections.js';
import { free } from './free.js';

const deflate = promisify(zlib.gzip);
const inflate = promisify(zlib.gunzip);

/** Large chunks mean fewer round trips between the event loop and the thread that does the work. */
const chunkSize = 256 * 1024;

/** Level 1 is twice as fast as the default, for output a tenth larger. */
const OPTIONS = { level: 1, chunkSize };

export function gzip(data: Buffer | string): Promise<Buffer> {
  return deflate(data, OPTIONS);
}

/** More bytes than this are not copied into one buffer. */
const MAX_JOINED_BYTES = 8_000_000;

/** Compresses the parts as one text. */
export async function gzipAll(parts: Buffer[]): Promise<Buffer> {
  if (sum(parts.map(({ length }) => length)) > MAX_JOINED_BYTES)
    return buffer(Readable.from(parts).pipe(zlib.createGzip(OPTIONS)));
  const joined = Buffer.concat(parts);
  const compressed = await gzip(joined);
  free([joined]);
  return compressed;
}

/** Rejects on a stream that is cut short, and with the code ERR_BUFFER_TOO_LARGE once the output passes `maxBytes`. */
export function gunzip(data: Uint8Array, maxBytes?: number): Promise<Buffer> {
  return inflate(data, { maxOutputLength: maxBytes, chunkSize });
}
