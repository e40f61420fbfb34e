import { closeSync, openSync } from 'node:fs';
import { tryLock } from 'fs-native-extensions';

/** Locks a file, unless someone holds it, and returns the way to unlock it. The kernel unlocks when the process dies. */
export function tryFileLock(path: string): (() => void) | undefined {
  const file = openSync(path, 'a');
  if (tryLock(file)) return () => closeSync(file);
  closeSync(file);
  return undefined;
}
