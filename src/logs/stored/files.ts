// Open files for the formats that are read from their end.
import { open, type FileHandle } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Failure } from '../../core/failure.js';
import { throwDiskFailure, withScratch } from '../../core/scratch.js';

export const READ_BYTES = 1_048_576;
const MAX_SPOOL_GB = 20;

export async function* readRange(
  file: FileHandle,
  onBytes: (count: number) => void,
  start: number,
  end: number,
): AsyncGenerator<Buffer> {
  for (let at = start; at < end;) {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(Math.min(READ_BYTES, end - at)), { position: at });
    if (bytesRead === 0) return;
    at += bytesRead;
    onBytes(bytesRead);
    yield buffer.subarray(0, bytesRead);
  }
}

/** Copies a stream to a file that has no name, so that nothing is left however the process ends. */
export async function spool(parts: AsyncIterable<Buffer>): Promise<FileHandle> {
  const file = await withScratch((folder) => open(join(folder, 'spool'), 'wx+', 0o600).catch(throwDiskFailure));
  let length = 0;
  try {
    for await (const part of parts) {
      if ((length += part.length) > MAX_SPOOL_GB * 2 ** 30)
        throw new Failure('too_large', `It would take more than ${MAX_SPOOL_GB} GB in ${tmpdir()}`, {
          remedy: 'Save it as a file of its own, which is read in place.',
        });
      await file.appendFile(part).catch(throwDiskFailure);
    }
    return file;
  } catch (error) {
    await file.close();
    throw error;
  }
}
