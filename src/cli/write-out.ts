import { createWriteStream, fstatSync, realpathSync, statSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { Option } from 'commander';
import { describe, errorCode, Failure } from '../core/failure.js';
import { printableStream } from './printable.js';
import type { Terminal } from './terminal.js';

/** This much may wait to be written to a file while more is made. */
const WRITE_BYTES = 16_000_000;

export const outputOption = (): Option => new Option('-o, --output <file>', 'write there instead of to the standard output');

/** Writes to `file`, or to the standard output. An existing file is replaced only once the new one is complete. */
export async function writeOut({ host: { stdout } }: Terminal, parts: AsyncIterable<string | Buffer>, file = '-'): Promise<void> {
  if (file === '-') {
    const { fd } = stdout as { fd?: number };
    // Node writes a standard output that is a file on the main thread, and any other file beside it.
    if (fd !== undefined && fstatSync(fd).isFile())
      return pipeline(parts, createWriteStream('', { fd, autoClose: false, highWaterMark: WRITE_BYTES }));
    return pipeline(stdout.isTTY ? printableStream(parts) : parts, stdout, { end: false }).catch((error: unknown) => {
      if (errorCode(error) !== 'EPIPE') throw error;
    });
  }
  const existing = statSync(file, { throwIfNoEntry: false });
  // A device such as /dev/stdout may be a terminal.
  if (existing && !existing.isFile())
    return pipeline(existing.isCharacterDevice() ? printableStream(parts) : parts, createWriteStream(file));
  const target = existing ? realpathSync(file) : file;
  const unfinished = `${target}.${process.pid}.part`;
  try {
    await pipeline(parts, createWriteStream(unfinished, { highWaterMark: WRITE_BYTES, flush: true, mode: existing?.mode }));
    await rename(unfinished, target);
  } catch (error) {
    await rm(unfinished, { force: true });
    throw error instanceof Failure ? error : new Failure('refused', `${file} was not written: ${describe(error)}`);
  }
}
