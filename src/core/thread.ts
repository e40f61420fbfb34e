import { Piscina } from 'piscina';
import { packagePath } from './package.js';

/**
 * Calls the default export of a `*-thread.ts` file in a worker thread, one call at a time. The thread starts when it is needed,
 * and ends when it has been idle for a while. `name` is the file's path below src/, without its extension. The buffers in
 * `transfer` are moved to the thread instead of being copied.
 */
export function inThread<Input, Output>(name: string): (input: Input, transfer?: ArrayBuffer[]) => Promise<Output> {
  let pool: Piscina<Input, Output> | undefined;
  return (input, transfer) => {
    const filename = packagePath(`dist/${name}.js`);
    // With atomics the thread would not return to its event loop between calls, and zlib's handles would never be freed.
    pool ??= new Piscina({ filename, minThreads: 0, maxThreads: 1, idleTimeout: 10_000, atomics: 'disabled', execArgv: [] });
    return pool.run(input, { transferList: transfer });
  };
}

/** Views the bytes as a Buffer, without copying. A Buffer arrives in another thread as a plain Uint8Array. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** JSON larger than this is parsed in a thread, because it would block the event loop for too long. */
export const LARGE_BODY_BYTES = 1_000_000;
