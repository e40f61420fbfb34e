// PGlite cannot cancel a statement, and its thread does nothing else while one runs. So the thread that started it keeps the time,
// and terminates it. To the database that is a crash, from which the next owner recovers with everything that was committed.
import { tryFileLock } from './file-lock.js';

const TICK_MS = 250;

/** How long a statement may go on after its client has gone. Waiting for a short one is cheaper than a recovery. */
const ABANDONED_MS = 1000;

/** The milliseconds that the present statement has left, or 0 if it has no limit. Both threads share this memory. */
export type Countdown = Int32Array;

export const createCountdown = (): Countdown => new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));

/**
 * A client holds this lock while it has a session with a time limit. The kernel releases it when the client dies, which is how
 * the watchdog learns of that without reading the client's socket.
 */
export const tryClientLock = (socketPath: string): (() => void) | undefined => tryFileLock(`${socketPath}.lock`);

/** Runs `work` in PGlite's thread, under the watchdog if there is a limit. */
export async function withCountdown<T>(countdown: Countdown, limitMs: number | undefined, work: () => Promise<T>): Promise<T> {
  // The first tick may come at once, so it does not count.
  if (limitMs) Atomics.store(countdown, 0, limitMs + TICK_MS);
  return work().finally(() => Atomics.store(countdown, 0, 0));
}

function isAbandoned(socketPath: string): boolean {
  try {
    const unlock = tryClientLock(socketPath);
    unlock?.();
    return !!unlock;
  } catch {
    // If the lock's file cannot be opened, the time limit still holds.
    return false;
  }
}

/** Calls `terminate` when a statement outlasts its limit or its client. Returns a function that stops watching. */
export function watch(countdown: Countdown, socketPath: string, terminate: () => void): () => void {
  const timer = setInterval(() => {
    const leftMs = Atomics.load(countdown, 0);
    if (leftMs === 0) return;
    if (leftMs <= TICK_MS) return terminate();
    Atomics.compareExchange(countdown, 0, leftMs, Math.min(leftMs - TICK_MS, isAbandoned(socketPath) ? ABANDONED_MS : Infinity));
  }, TICK_MS);
  return () => clearInterval(timer);
}
