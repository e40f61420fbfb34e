import { setTimeout as timeout } from 'node:timers/promises';
import { Failure, isRetryable } from './failure.js';

export interface RetryPolicy {
  /** The most retries after the first attempt. Default: unlimited. */
  retries?: number;
  /** An attempt that fails this long after the first one began is not retried. Default: unlimited. */
  giveUpAfterMs?: number;
  firstDelayMs?: number;
  maxDelayMs?: number;
  signal?: AbortSignal;
  /** By default, the error's own retry flag. */
  shouldRetry?: (error: unknown) => boolean;
  onRetry?: (error: unknown, delayMs: number) => void;
}

/** Rejects when `signal` aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return timeout(ms, undefined, { signal });
}

/** Sleeps, but wakes without an error when `signal` aborts. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return sleep(ms, signal).catch(() => undefined);
}

/** Retries `attempt` with exponential back-off and jitter, and never sooner than the failure's own `retryAfterMs`. */
export async function retry<T>(attempt: () => Promise<T>, policy: RetryPolicy): Promise<T> {
  const {
    retries = Infinity,
    giveUpAfterMs = Infinity,
    firstDelayMs = 250,
    maxDelayMs = 5000,
    shouldRetry = isRetryable,
  } = policy;
  const began = performance.now();
  for (let failures = 0; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (policy.signal?.aborted || failures >= retries || performance.now() - began >= giveUpAfterMs || !shouldRetry(error))
        throw error;
      const backoffMs = Math.min(maxDelayMs, firstDelayMs * 2 ** failures) * (0.5 + Math.random() / 2);
      const delayMs = Math.ceil(backoffMs + ((error instanceof Failure && error.details.retryAfterMs) || 0));
      policy.onRetry?.(error, delayMs);
      await sleep(delayMs, policy.signal);
    }
  }
}

/** Rejects if `work` has not settled after `ms`. The work itself is not cancelled. */
export function withTimeout<T>(ms: number, what: string, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Failure('unavailable', `${what} took longer than ${ms / 1000} s`)), ms);
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Runs `task` every `ms`, never overlapping, until the returned function is called. `task` handles its own errors. */
export function every(ms: number, task: () => Promise<unknown>, firstMs = ms): () => Promise<void> {
  let stopped = false;
  let running = Promise.resolve();
  const run = (): void => void (running = task().then(() => void (stopped || (timer = setTimeout(run, ms)))));
  let timer = setTimeout(run, firstMs);
  return () => {
    stopped = true;
    clearTimeout(timer);
    return running;
  };
}
