// What a running pipeline does by itself when its backends have disagreed: it replays the archive.
import { Failure } from '../core/failure.js';
import { pause } from '../core/retry.js';
import { isoTime } from '../core/time.js';
import { auditedUntil } from '../pipeline/deployment/audit-progress.js';
import type { Replay } from '../pipeline/deployment/replays.js';
import { HELD_LEASE_POLL_MS, startJob, withLease, type Job } from '../pipeline/job.js';
import { WRITER_CLOCK_LAG } from '../pipeline/publishing/archive.js';
import { LOST_SIGHTINGS } from '../pipeline/retention.js';
import type { Services } from '../pipeline/services.js';
import { gaps } from '../records/gap.js';
import { AUDIT_SOURCE } from './audit/differences.js';
import { readRequests, replay } from './replay.js';

/** A single run is `stopping` while it drains, and must finish its replays then. */
const stopSignal = ({ once, shutdown }: Services): AbortSignal => (once ? shutdown.closing : shutdown.stopping);

/** Replays whatever the rolling audit has not verified. Resolves to false if another process is at it. */
function serveRequests(services: Services): Promise<boolean> {
  const { unaudited, log } = services;
  return withLease(services, 'replay', stopSignal(services), async (signal) => {
    const reasons = [...new Set((await readRequests(services)).map(({ reason }) => reason))];
    if (reasons.length === 0) return;
    const unverified = Math.max(0, Math.min((await auditedUntil(services)) - WRITER_CLOCK_LAG, await unaudited.oldest()));
    const from = reasons.includes(LOST_SIGHTINGS) ? 0 : unverified;
    log.warn({ from: isoTime(from) }, `${reasons.join('. ')}. Replaying the archive`);
    const options = { requested: true, resumes: true, trustClaims: true, signal };
    const { summaries } = await replay(services, { from }, options);
    log.info({ summaries }, 'Replayed the archive');
  });
}

/** Resolves once no request that `matters` is open, whichever process serves it. */
async function untilServed(services: Services, matters: (request: Replay) => boolean): Promise<void> {
  const { retryBackend } = services;
  const signal = stopSignal(services);
  const unlessStopped = (error: unknown): false => {
    if (signal.aborted) return false;
    throw error;
  };
  while ((await retryBackend('Replaying', () => readRequests(services))).some(matters)) {
    const hasServed = await retryBackend('Replaying', () => serveRequests(services).catch(unlessStopped));
    signal.throwIfAborted();
    if (!hasServed) await pause(HELD_LEASE_POLL_MS, signal);
  }
}

/** Resolves once a database that is new, or was restored from a backup, has caught up with the archive. */
export function catchUpDatabase(services: Services): Promise<void> {
  return untilServed(services, ({ restore_cursors }) => restore_cursors);
}

/** A single run serves every open request before it polls. A long-running process waits only for its database to catch up. */
export function replayBeforeStart(services: Services): Promise<void> {
  return services.once ? untilServed(services, () => true) : catchUpDatabase(services);
}

export function startReplays(services: Services): Job {
  const { stop } = startJob(services, {
    name: 'Replaying',
    everyMs: services.config.takeover * 500,
    signal: stopSignal(services),
    async step() {
      if ((await readRequests(services)).length > 0) await serveRequests(services);
    },
  });
  async function catchUp(): Promise<void> {
    await untilServed(services, () => true);
    if ((await services.metrics.countPublished({ source: AUDIT_SOURCE, kind: gaps.name })) === 0) return;
    throw new Failure('refused', 'Postgres or the lake differs from the archive in a way that cannot be mended automatically', {
      remedy: '`threatweir gaps list --source audit` says how, and `threatweir audit --repair` mends what it can.',
    });
  }
  return { catchUp, stop };
}
