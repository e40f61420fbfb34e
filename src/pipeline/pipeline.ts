import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { migrate } from '../backends/database/migrate.js';
import type { Config } from '../config/index.js';
import { Failure, isFailure, isRetryable } from '../core/failure.js';
import type { Log } from '../core/log.js';
import { every, retry, type RetryPolicy } from '../core/retry.js';
import { FeedWriter } from '../intel/feed-writer.js';
import type { Source } from '../sources/source.js';
import type { Backends } from './backends.js';
import { Drain, type DrainContext } from './drain.js';
import { enrichment } from './enrichment.js';
import { Inbox } from './inbox.js';
import { indicatorFeed } from './indicator-feed.js';
import { Metrics } from './metrics.js';
import { Publisher, type Persist } from './publisher.js';
import { applyRetention } from './retention.js';
import { Runner, type Aside, type PollFailure, type RunnerContext } from './runner.js';
import { onSchedule } from './schedule.js';
import { catchUp, ensureTopics, SINKS } from './sinks.js';
import { openSources, sharedSlots, type OpenSources } from './sources.js';
import type { Stage } from './stage.js';
import { Streams } from './streams.js';
import { endFrozenSessions } from './takeover.js';

export const ROLES = ['sources', 'sinks', 'server', 'enrich'] as const;
export type Role = (typeof ROLES)[number];

export interface Plan {
  roles: readonly Role[];
  /** Gives up on an outage after `outage_limit`, rather than never. */
  once: boolean;
}

/** A backend that is down when a single run starts is more likely misconfigured than restarting. */
const START_PATIENCE_MS = 10_000;

/** How often pages that a dead process left unpublished are looked for, and how old they must be by then. */
const RECOVERY_MS = 30_000;

/** How often it looks for what a dead or frozen process has left. */
const TAKEOVER_MS = 5000;

const RETENTION_MS = 600_000;

/** Joins the sources, the publisher and the sinks of one process. */
export class Pipeline {
  readonly metrics = new Metrics();
  readonly sources: OpenSources;
  readonly streams: Streams;
  readonly publisher: Publisher;
  readonly inbox: Inbox;
  readonly feed: FeedWriter;
  readonly runners: Runner[];
  readonly shared: DrainContext;
  started = false;

  private readonly stopping = new AbortController();
  private readonly closing = new AbortController();
  private readonly runnerContext: RunnerContext;
  private impatientSinceMs: number;
  private readonly polls = new Set<Promise<unknown>>();
  private readonly timers: (() => unknown)[] = [];
  private drains: Drain[] = [];
  private stages: Stage[] = [];
  private stopWatching?: () => Promise<void>;

  constructor(
    readonly config: Config,
    readonly backends: Backends,
    readonly log: Log,
    private readonly plan: Plan,
  ) {
    const { metrics } = this;
    setMaxListeners(0, this.stopping.signal, this.closing.signal);
    this.impatientSinceMs = plan.once ? 0 : Infinity;
    const persist = this.patientPersistence();
    const publisher = (this.publisher = new Publisher(backends, persist, metrics, log));
    const slots = sharedSlots(backends.database);
    this.shared = { backends, publisher, persist, metrics, log };
    this.streams = new Streams(backends.database, config.takeover);
    this.inbox = new Inbox(publisher, config.workers, backends.database, log);
    this.feed = new FeedWriter(backends.database, config.intel);
    this.sources = openSources(config, backends.database, {
      log,
      slots: (group, intervalMs) => persist('Keeping a rate limit', () => slots(group, intervalMs)),
      onQuotaSpent: (group, cost) => metrics.quotaSpent.inc({ group }, cost),
      onRequest(group, outcome, seconds) {
        metrics.requests.inc({ group, outcome });
        metrics.requestSeconds.observe({ group }, seconds);
      },
    });
    this.runnerContext = {
      ...this.shared,
      streams: this.streams,
      leaseSeconds: config.takeover,
      once: plan.once,
      stop: this.stopping.signal,
    };
    const polled = plan.roles.includes('sources') ? [...this.sources.sources] : [];
    this.runners = polled.map(([name, source]) => new Runner(name, source, this.runnerContext));
  }

  /** Migrates, creates the topics, and starts the sinks. */
  async start(): Promise<void> {
    const { backends, config, log } = this;
    const persist = this.persistence({
      patienceMs: this.plan.once ? Math.min(START_PATIENCE_MS, config.outage_limit * 1000) : Infinity,
      signal: this.stopping.signal,
    });
    const applied = await persist('Migrating', () => migrate(backends.database));
    if (applied.length > 0) log.info({ applied }, 'Migrated the database');
    // Only one `run` can use a PGlite directory, so any lease in it is a dead process's.
    if (!config.postgres && this.runners.length > 0) await this.streams.releaseAll();
    await persist('Creating the topics', () => ensureTopics(backends));
    await persist('Reading the object store', () => backends.objects.get('probe/absent'));
    if (this.plan.roles.includes('sinks')) {
      const context = { ...this.shared, persist: this.persistence({ shouldRetry: (error) => !isFailure(error, 'unstorable') }) };
      this.drains = Object.values(SINKS).map((create) => new Drain(create(backends, config), context));
    }
    this.stages = this.openStages();
    if (config.postgres) this.stopWatching = every(TAKEOVER_MS, () => endFrozenSessions(backends.database, config.takeover, log));
    this.publisher.open();
    this.started = true;
  }

  /** Polls every stream until it is caught up. Resolves to what failed, by source. */
  async pollOnce(): Promise<Map<string, PollFailure[]>> {
    const { publisher, persist } = this.shared;
    const unpublished = await persist('Reading the archive', () => publisher.recover(0));
    const tick = randomUUID();
    const failures = new Map<string, PollFailure[]>();
    const serve = (runners: Runner[]): Promise<unknown> =>
      Promise.all(runners.map(async (runner) => failures.set(runner.name, await runner.serve(tick))));
    for (const { name } of this.runners) failures.set(name, []);
    await serve(this.runners.filter(({ source }) => !source.followsSinks));
    const followers = this.runners.filter(({ source }) => source.followsSinks);
    // If the sinks are stuck, the last drain reports it.
    if (followers.length > 0) await this.catchUp().catch(() => undefined);
    await serve(followers);
    await this.applyRetention();
    if (unpublished > 0)
      failures.set('archive', [{ stream: 'pending', error: `${unpublished} pages could not be published; the log names them` }]);
    return failures;
  }

  /** Polls a past range until it is done. It goes on from where it stopped, unless it was done before. */
  async runAside(name: string, source: Source, aside: Aside): Promise<PollFailure[]> {
    const runner = new Runner(name, source, this.runnerContext, aside);
    this.runners.push(runner);
    await this.streams.restartIfDone(runner.streams.map((stream) => runner.idOf(stream)));
    return runner.serve(randomUUID());
  }

  /** Polls now, and then on each source's schedule, until `drain` or `close`. */
  pollOnSchedule(): void {
    const track = (poll: Promise<unknown>): void => {
      this.polls.add(poll);
      void poll.finally(() => this.polls.delete(poll));
    };
    const recover = (minAgeMs: number): Promise<unknown> =>
      this.publisher.recover(minAgeMs).catch((error: unknown) => this.log.warn({ error }, 'The archive could not be read'));
    track(recover(0));
    track(this.applyRetention());
    this.timers.push(every(RETENTION_MS, () => this.applyRetention()));
    this.timers.push(every(RECOVERY_MS, () => recover(RECOVERY_MS)));
    const takeOver = async (): Promise<void> => {
      for (const { source, stream, fence } of await this.streams.abandoned().catch(() => [])) {
        const runner = this.runners.find(({ name, streams }) => name === source && streams.includes(stream));
        if (runner) track(runner.serveAll([stream], `after ${fence}`));
      }
    };
    if (this.runners.length > 0) this.timers.push(every(TAKEOVER_MS, takeOver));
    for (const runner of this.runners) {
      track(runner.serve(randomUUID()));
      this.timers.push(onSchedule(runner.source.schedule, (tick) => track(runner.serve(tick))));
    }
  }

  /** Asks the polls to end. What they have fetched is still published. */
  interrupt(): void {
    this.impatientSinceMs = Math.min(this.impatientSinceMs, performance.now());
    this.stopping.abort();
  }

  /** Ends the polls, and resolves once this process's sinks hold all that has been published. */
  async drain(): Promise<void> {
    this.interrupt();
    await Promise.all([...this.timers.splice(0).map((stop) => stop()), ...this.polls]);
    await this.publisher.settled();
    if (!this.plan.once && (await this.publisher.recover(0)) > 0) {
      throw new Failure('unavailable', 'Some pages are archived and not published', {
        remedy: 'Nothing is lost: the next run publishes them.',
      });
    }
    await this.catchUp();
    if (this.plan.once) for (const stage of this.stages) await stage.catchUp();
  }

  /** Stops retrying. What is not committed by now is delivered again to the next process. */
  async close(): Promise<void> {
    this.interrupt();
    this.closing.abort();
    await Promise.all([
      ...this.timers.splice(0).map((stop) => stop()),
      ...[...this.drains, ...this.stages].map((part) => part.stop()),
      this.stopWatching?.(),
      this.sources.close(),
    ]);
  }

  private openStages(): Stage[] {
    const { plan, shared } = this;
    const { intel, outage_limit } = this.config;
    const { userTopics } = this.backends;
    const topic = plan.roles.includes('sinks') ? intel.indicator_topic : undefined;
    const servesTaxii = intel.taxii && plan.roles.includes('server') && !plan.once;
    const routes = plan.roles.includes('enrich') ? intel.enrich : [];
    return [
      ...(topic || servesTaxii ? [indicatorFeed(this.feed, intel, topic, shared)] : []),
      ...(userTopics ? routes.map((route) => enrichment(route, intel, userTopics, shared, outage_limit * 1000)) : []),
    ];
  }

  private async catchUp(): Promise<void> {
    if (this.drains.length > 0) await catchUp(this.drains, this.shared, this.config.outage_limit * 1000);
  }

  private async applyRetention(): Promise<void> {
    if (this.runners.length + this.drains.length === 0) return;
    await applyRetention(this.backends.database, this.config, this.sources.sources.values()).catch((error: unknown) =>
      this.log.warn({ error }, 'Old rows were not deleted'),
    );
  }

  /** A process that would wait for ever waits, once it is asked to stop, only as long as a single run does. */
  private patientPersistence(): Persist {
    // Shared by all who are doing the same thing, so that a queue of them does not wait once for each.
    const failingSinceMs = new Map<string, number>();
    return async (what, work) => {
      const shouldRetry = (error: unknown): boolean => {
        if (!isRetryable(error)) return false;
        const since = failingSinceMs.get(what) ?? performance.now();
        failingSinceMs.set(what, since);
        return performance.now() - Math.max(since, this.impatientSinceMs) < this.config.outage_limit * 1000;
      };
      const result = await this.persistence({ shouldRetry })(what, work);
      failingSinceMs.delete(what);
      return result;
    };
  }

  private persistence(policy: RetryPolicy): Persist {
    return (what, work) =>
      retry(work, {
        signal: this.closing.signal,
        ...policy,
        onRetry: (error, delayMs) => {
          this.metrics.countError('backends', error);
          this.log.warn({ error, retry_in_ms: delayMs }, `${what} failed, and will be tried again`);
        },
      });
  }
}
