// Folders that only their owner reads, and that outlive a power loss; and the stamps that show whether a file has changed.
import { statSync } from 'node:fs';
import { chmod, mkdir, open, readdir, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { describe, Failure } from './failure.js';

/** Writes a file's bytes, or a folder's entries, through to the disk. */
export async function flush(path: string): Promise<void> {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}

export async function flushTree(folder: string): Promise<void> {
  for (const name of await readdir(folder, { recursive: true })) await flush(join(folder, name));
  await flush(folder);
}

/** Makes a folder, and those above it that are missing, for their owner alone. A folder that exists is left as it is. */
export async function makeFolder(path: string): Promise<void> {
  const firstMade = await mkdir(resolve(path), { recursive: true, mode: 0o700 });
  // A new folder outlives a power loss only once its parent is flushed.
  for (let made = resolve(path); firstMade && made.length >= firstMade.length; made = dirname(made)) await flush(dirname(made));
}

/** Makes `data_dir` if it is missing. One that exists may hold other things, or be a volume of another owner, so it stays as it is. */
export function makeDataDir(path: string): Promise<void> {
  return makeFolder(path).catch((cause: unknown) => {
    throw new Failure('usage', `data_dir cannot be made: ${describe(cause)}`, {
      remedy: 'Name a directory that this user may write.',
      cause,
    });
  });
}

/** Keeps other users out of a folder, if it exists, and so away from every file in it, whatever that file's own mode is. */
export async function closeToOthers(folder: string): Promise<void> {
  const found = await stat(folder).catch(() => undefined);
  if (!found?.isDirectory() || (found.mode & 0o077) === 0) return;
  await chmod(folder, found.mode & 0o7700).catch((cause: unknown) => {
    // We may be in the folder only by its group, as on a Kubernetes volume after a change of the pod's user.
    if ((found.mode & 0o007) === 0) return;
    throw new Failure('refused', `Every user may read ${folder}, and that cannot be changed: ${describe(cause)}`, {
      remedy: `Have its owner run \`chmod o= ${folder}\`.`,
      cause,
    });
  });
}

/** Changes whenever the file does. Following links notices the swap by which Kubernetes updates a mounted secret. */
export function stampOf(file: string): string {
  try {
    const { ino, size, mtimeMs, ctimeMs } = statSync(file);
    return [ino, size, mtimeMs, ctimeMs].join();
  } catch {
    return '';
  }
}
