// Keeps what is costly to load or to build out of the start of commands that do not use it.
import { createRequire } from 'node:module';

/** Calls `make` once, when its result is first wanted. */
export function lazy<T extends object>(make: () => T): () => T {
  let made: T | undefined;
  return () => (made ??= make());
}

/** Loads a package at the point of use, where `await import()` cannot stand. */
export const loadPackage: (name: string) => unknown = createRequire(import.meta.url);
