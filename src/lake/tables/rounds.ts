// Runs the committer: in the background of `run`, or until it has caught up.
import { Failure } from '../../core/failure.js';
import { pause } from '../../core/retry.js';
import { HELD_LEASE_POLL_MS, startJob, withLease, type Job } from '../../pipeline/job.js';
import type { Services } from '../../pipeline/services.js';
import type { Kind } from '../../records/kind.js';
import { Committer } from './committer.js';
import { secondsBetweenRounds } from './losses.js';
import { errorOf, Schedule, type TableRow } from './schedule.js';

const LAST_COMMIT_MS = 10_000;

type OnRound = () => Promise<void>;

/** What is left to do after each kind has had one step. */
interface Round {
  unfinished: Kind[];
  errors: unknown[];
}

/** A kind that fails does not stop the others. Resolves to nothing if another process has the lease. */
async function takeRound(
  services: Services,
  committer: Committer,
  kinds: Kind[],
  signal: AbortSignal,
): Promise<Round | undefined> {
  const round: Round = { unfinished: [], errors: [] };
  const withWork = (rows: TableRow[]): TableRow[] =>
    rows.filter((row) => committer.hasWork(row) && kinds.some(({ name }) => name === row.kind));
  const rows = await committer.schedule.tables();
  if (withWork(rows).length === 0 && !rows.some((row) => committer.lagsInGlue(row))) return round;
  const hasRun = await withLease(services, 'tables', signal, async () => {
    for (const row of withWork(await committer.schedule.tables())) {
      const kind = kinds.find(({ name }) => name === row.kind);
      if (!kind || signal.aborted) continue;
      if (await committer.step(kind, row).catch((error: unknown) => void round.errors.push(error))) round.unfinished.push(kind);
    }
    if (services.config.lake.glue && !signal.aborted) await committer.updateGlue();
  });
  return hasRun ? round : undefined;
}

/** Resolves once all that was due is done, whichever process did it. A date that fails, or Glue, is only put on record. */
export async function updateTables(services: Services, kinds = services.catalog.kinds, onRound?: OnRound): Promise<void> {
  const signal = services.shutdown.closing;
  const committer = new Committer(services, signal);
  await services.retryBackend('Committing the tables', async () => {
    const errors: unknown[] = [];
    await committer.lookForLosses(kinds);
    for (let left = kinds; left.length > 0; signal.throwIfAborted()) {
      const round = await takeRound(services, committer, left, signal);
      if (!round) await pause(HELD_LEASE_POLL_MS, signal);
      errors.push(...(round?.errors ?? []));
      left = round?.unfinished ?? left;
      await onRound?.();
    }
    if (errors.length > 0) throw errors[0];
  });
}

/** Compares the tables with the object store, and mends what differs. */
export async function surveyTables(services: Services, kinds = services.catalog.kinds, onRound?: OnRound): Promise<void> {
  for (const kind of kinds) await new Schedule(services).update(kind, { settings: null });
  await updateTables(services, kinds, onRound);
}

/** Commits what waits, and merges every date before today. */
export async function compactTables(services: Services, onRound?: OnRound): Promise<void> {
  for (const kind of services.catalog.kinds) await new Schedule(services).hasten(kind);
  await surveyTables(services, services.catalog.kinds, onRound);
}

/** Rejects if the last work on a date, or on Glue, has failed. */
export async function requireNoFailures(services: Services): Promise<void> {
  const errors = new Set((await new Schedule(services).tables()).flatMap((row) => errorOf(row) ?? []));
  if (errors.size > 0) throw new Failure('refused', `Not every table is up to date. ${[...errors].join(' ')}`);
}

/** Appends the files that the lake sink wrote as the process stopped, if that can be done at once. Otherwise the next run does. */
async function appendLastFiles(services: Services): Promise<Round | undefined> {
  const signal = AbortSignal.timeout(LAST_COMMIT_MS);
  const committer = new Committer(services, signal, false);
  const waiting = (await committer.schedule.tables()).filter((row) => row.waiting > 0).map(({ kind }) => kind);
  const kinds = services.catalog.kinds.filter(({ name }) => waiting.includes(name));
  return takeRound(services, committer, kinds, signal);
}

/** `catchUp` is what a single run does once the rounds in the background have ended. */
export function startCommitter(services: Services, catchUp: () => Promise<void>): Job {
  const { catalog, shutdown, once, log } = services;
  const committer = new Committer(services, shutdown.stopping);
  const { stop, report } = startJob(services, {
    name: 'Committing the tables',
    component: 'tables',
    everyMs: secondsBetweenRounds(services) * 1000,
    firstMs: once ? undefined : 0,
    // The rest lets `lake compact` take the lease.
    restMs: () => 2 * HELD_LEASE_POLL_MS,
    signal: shutdown.stopping,
    async step(signal): Promise<boolean> {
      await committer.lookForLosses(catalog.kinds).catch(report);
      const round = await takeRound(services, committer, catalog.kinds, signal);
      round?.errors.forEach(report);
      return !!round?.unfinished.length;
    },
  });
  return {
    stop,
    catchUp: () => stop().then(catchUp),
    async finish() {
      await stop();
      const round = await appendLastFiles(services).catch((error: unknown) => ({ errors: [error] }));
      for (const error of round?.errors ?? [])
        log.warn({ error }, 'The last files were not committed. The next run commits them');
    },
  };
}
