// Runs the background work on what is stored.
import { isFailure } from '../core/failure.js';
import { every, pause } from '../core/retry.js';
import { Lease } from './lease.js';
import type { Services } from './services.js';

/** Background work that is running beside the sources and sinks. A job recovers from failures by itself. */
export interface Job {
  /** Resolves once the job has processed everything that exists now. A single run calls this after its sinks are drained. */
  catchUp(): Promise<void>;
  /** Does what is quick to do before a long-running process ends, after its sinks are drained. It must not reject. */
  finish?(): Promise<void>;
  /** Starts no further pass, and resolves once the one that is under way has ended. */
  stop: () => Promise<void>;
}

export interface JobOptions {
  /** Names the work in the log, such as "Recording findings". */
  name: string;
  /** The label under which `errors_total` counts the job's failures, if it does. */
  component?: string;
  /** The time between passes. A pass takes steps until no more work waits. Without this, only `catchUp` makes a pass. */
  everyMs?: number;
  /** The time before the first pass. Default: `everyMs`. */
  firstMs?: number;
  /** How long to rest between two steps, given how long the first took. */
  restMs?: (stepMs: number) => number;
  /** A pass begins no further step after this long. */
  limitMs?: number;
  /** The name of a lease that each pass holds. A pass is skipped while another process holds that lease. */
  lease?: string;
  /** Ends the job's work. Default: `shutdown.closing`, so that the job goes on while the sinks are drained. */
  signal?: AbortSignal;
  /** Does one bounded piece of work, which must be safe to repeat. Resolves to true if more may be waiting. */
  step: (signal: AbortSignal, lease?: Lease) => Promise<boolean | void>;
}

/**
 * Runs `work` under the lease of this name. Resolves to false if another process holds the lease, or takes it over. A process that
 * was paused may go on beside its successor, so each write must be safe to do twice, or be fenced with `lease.renew`.
 */
export async function withLease(
  { backends, config, deployment }: Services,
  name: string,
  stop: AbortSignal,
  work: (signal: AbortSignal, lease: Lease) => Promise<void>,
): Promise<boolean> {
  const lease = new Lease(backends.database, 'work_leases', [await deployment.scope(), name], config.takeover);
  if (!(await lease.acquire())) return false;
  try {
    await lease.hold(stop, (signal) => work(signal, lease));
    return true;
  } catch (error) {
    if (isFailure(error, 'lease_lost')) return false;
    throw error;
  } finally {
    await lease.update('leased_until = NULL').catch(() => undefined);
  }
}

/** How often a process asks for a lease that another holds. */
export const HELD_LEASE_POLL_MS = 300;

/** Like `withLease`, but it waits for the lease, and begins again if it loses that. */
export async function whenLeased<T>(
  services: Services,
  name: string,
  stop: AbortSignal,
  work: (signal: AbortSignal, lease: Lease) => Promise<T>,
): Promise<T> {
  let result: T | undefined;
  while (!(await withLease(services, name, stop, async (...held) => void (result = await work(...held))))) {
    await pause(HELD_LEASE_POLL_MS, stop);
    stop.throwIfAborted();
  }
  return result as T;
}

/** A pass that fails is logged, and the next one tries again. `report` logs in the same way an error that a step gets past. */
export function startJob(services: Services, options: JobOptions): Job & { report: (error: unknown) => void } {
  const { name, component, everyMs, firstMs, restMs, limitMs = Infinity, step, signal = services.shutdown.closing } = options;
  async function takeSteps(until: AbortSignal, lease?: Lease): Promise<void> {
    const start = performance.now();
    for (let began = start; !until.aborted && (await step(until, lease)); began = performance.now()) {
      if (performance.now() - start > limitMs) return;
      if (restMs) await pause(restMs(performance.now() - began), until);
    }
  }
  function report(error: unknown): void {
    if (signal.aborted) return;
    if (component) services.metrics.countError(component, error);
    services.log.warn({ error }, `${name} failed, and will be tried again`);
  }
  const pass = (): Promise<unknown> =>
    options.lease ? withLease(services, options.lease, signal, takeSteps) : takeSteps(signal);
  const stop = everyMs ? every(everyMs, () => pass().catch(report), firstMs) : () => Promise.resolve();
  return {
    report,
    stop,
    async catchUp() {
      await stop();
      await services.retryBackend(name, pass);
    },
  };
}
