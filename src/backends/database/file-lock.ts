import { closeSync, openSync } from 'node:fs';
import { tryLock } from 'fs-native-extensions';

/**
 * Locks a file and returns a function that unlocks it, or undefined if the file is locked already. The kernel releases the lock
 * when the process dies.
 */
export function tryFileLock(path: string): (() => void) | undefined {
  const file = openSync(path, 'a', 0o600);
  if (tryLock(file)) return () => closeSync(file);
  closeSync(file);
  return undefined;
}
