// The threads of a hunt. They take long to load their code, so they are started as early as can be.
import { statSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import type { Piscina } from 'piscina';
import { threadPool } from '../../core/thread.js';
import type { HuntTask } from './hunt-thread.js';
import type { PartResult } from './part.js';

/** More threads would wait for the disk and the lookups. */
export const CORES = Math.min(16, availableParallelism());

/** A smaller file is searched before a thread could help. */
const LARGE_BYTES = 50_000_000;

export type Threads = Piscina<HuntTask | undefined, PartResult>;

/** Starts `count` threads now. Others start when they are needed. */
export function startThreads(count: number): Threads {
  const pool: Threads = threadPool('logs/hunt/hunt-thread', CORES);
  for (let thread = 0; thread < count; thread++) pool.run(undefined).catch(() => undefined);
  return pool;
}

function isLarge(path: string): boolean {
  try {
    const stats = statSync(path);
    return stats.isDirectory() || stats.size > LARGE_BYTES;
  } catch {
    return false;
  }
}

/** Starts the threads if a glance at the paths shows that they will probably be needed. */
export const threadsFor = (paths: string[]): Threads | undefined =>
  CORES > 1 && paths.slice(0, 100).some(isLarge) ? startThreads(CORES) : undefined;
