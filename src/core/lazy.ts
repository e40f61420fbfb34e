// These defer costly loading and building, so that commands that do not need it start quickly.
import { createRequire } from 'node:module';

/** Calls `make` once, when its result is first wanted. */
export function lazy<T extends object>(make: () => T): () => T {
  let made: T | undefined;
  return () => (made ??= make());
}

/** Loads a package synchronously at the point of use, for code that cannot use `await import()`. */
export const loadPackage: (name: string) => unknown = createRequire(import.meta.url);
