import { join } from 'node:path';
import { makeDataDir } from '../core/disk.js';
import { Failure } from '../core/failure.js';

/**
 * Takes the lock that allows only one `run` command on an embedded database. The lock is held until the returned function is
 * called or the process ends.
 */
export async function lockForRun(dataDir: string): Promise<() => void> {
  const { tryFileLock } = await import('../backends/database/file-lock.js');
  await makeDataDir(dataDir);
  const unlock = tryFileLock(join(dataDir, 'run.lock'));
  if (unlock) return unlock;
  throw new Failure('refused', `Another threatweir is already running on ${dataDir}`, {
    remedy: 'Stop it first. To run several processes, configure postgres.',
  });
}
