import { promisify } from 'node:util';
import zlib from 'node:zlib';

const deflate = promisify(zlib.gzip);
const inflate = promisify(zlib.gunzip);

/** Large chunks mean fewer round trips between the event loop and the thread that does the work. */
const chunkSize = 256 * 1024;

/** Compresses at level 1, which is twice as fast as the default, for output a tenth larger. */
export function gzip(data: Buffer | string): Promise<Buffer> {
  return deflate(data, { level: 1, chunkSize });
}

/** Rejects on a stream that is cut short, and with the code ERR_BUFFER_TOO_LARGE once the output passes `maxBytes`. */
export function gunzip(data: Uint8Array, maxBytes?: number): Promise<Buffer> {
  return inflate(data, { maxOutputLength: maxBytes, chunkSize });
}
