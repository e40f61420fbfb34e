// How a process waits out an outage of the database, the topics or the object store.
import { isRetryable } from '../core/failure.js';
import type { Log } from '../core/log.js';
import { retry, type RetryPolicy } from '../core/retry.js';
import type { BackendErrors } from './backend-errors.js';
import type { Metrics } from './metrics.js';
import type { Shutdown } from './shutdown.js';

/** Calls `work` until it succeeds, or until the policy gives up. `what` names the work in the log, such as "Publishing". */
export type RetryBackend = <T>(what: string, work: () => Promise<T>) => Promise<T>;

interface RetryContext {
  shutdown: Shutdown;
  metrics: Metrics;
  backendErrors: BackendErrors;
  log: Log;
}

/** Retries by `policy`, and logs, counts and reports each failed attempt. Retries always end when the process closes. */
export function backendRetry({ shutdown, metrics, backendErrors, log }: RetryContext, policy: RetryPolicy): RetryBackend {
  return (what, work) => {
    let hasFailed = false;
    const onRetry = (error: unknown, delayMs: number): void => {
      hasFailed = true;
      metrics.countError('backends', error);
      backendErrors.report(what, error);
      log.warn({ error, retry_in_ms: delayMs }, `${what} failed, and will be tried again`);
    };
    return retry(work, { signal: shutdown.closing, ...policy, onRetry }).finally(() => hasFailed && backendErrors.report(what));
  };
}

/**
 * The usual policy. A single run (`once`) gives up on an outage after `limitMs`. A long-running process retries for ever,
 * until it is asked to stop; from then on the same limit applies.
 */
export function outageRetry(context: RetryContext, { once, limitMs }: { once: boolean; limitMs: number }): RetryBackend {
  // Callers that do the same work share one deadline. Otherwise a queue of them would wait out the limit one after another.
  const failingSinceMs = new Map<string, number>();
  return async (what, work) => {
    const shouldRetry = (error: unknown): boolean => {
      if (!isRetryable(error)) return false;
      const sinceMs = failingSinceMs.get(what) ?? performance.now();
      failingSinceMs.set(what, sinceMs);
      return performance.now() - Math.max(sinceMs, once ? 0 : context.shutdown.stoppedAtMs) < limitMs;
    };
    const result = await backendRetry(context, { shouldRetry })(what, work);
    failingSinceMs.delete(what);
    return result;
  };
}
