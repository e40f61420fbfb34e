// Folders in TMPDIR for files that one piece of work needs.
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { mkdtemp, readdir, rm, stat, utimes } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { describe, Failure } from './failure.js';
import { every } from './retry.js';

const PREFIX = 'threatweir-spool-';

/** A folder is touched while it is in use, so one that is this old was left by a process that died. */
const ABANDONED_MS = 3_600_000;

export function throwDiskFailure(cause: unknown): never {
  throw new Failure('unavailable', `The spool in ${tmpdir()} cannot be used: ${describe(cause)}`, {
    remedy: 'Make room there, or set TMPDIR to a writable directory.',
    cause,
  });
}

/** Lends `work` an empty folder. */
export async function withScratch<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), PREFIX)).catch(throwDiskFailure);
  const stopTouching = every(ABANDONED_MS / 10, () => utimes(folder, new Date(), new Date()).catch(() => undefined));
  try {
    return await work(folder);
  } catch (error) {
    const isDiskFull = !(error instanceof Failure) && /no space left on device/i.test(describe(error));
    if (isDiskFull) throwDiskFailure(error);
    throw error;
  } finally {
    await stopTouching();
    await rm(folder, { recursive: true, force: true });
  }
}

/** Another user's folders cannot be deleted, and are left. */
export async function deleteAbandonedScratch(): Promise<void> {
  const folders = (await readdir(tmpdir())).filter((name) => name.startsWith(PREFIX)).map((name) => join(tmpdir(), name));
  // The time of the latest change in TMPDIR. It is by the clock that dates the folders, which ours may be ahead of.
  const { mtimeMs: nowMs } = await stat(tmpdir());
  const removals = folders.map(async (folder) => {
    if (nowMs - (await stat(folder)).mtimeMs > ABANDONED_MS) await rm(folder, { recursive: true });
  });
  await Promise.allSettled(removals);
}

/** In base64. */
export async function hashOfFile(algorithm: string, path: string): Promise<string> {
  const hash = createHash(algorithm);
  await pipeline(createReadStream(path), hash);
  return hash.digest('base64');
}
