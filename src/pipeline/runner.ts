import PQueue from 'p-queue';
import { describe, isFailure } from '../core/failure.js';
import type { Log } from '../core/log.js';
import { every, pause } from '../core/retry.js';
import { redact } from '../core/secrets.js';
import { allStreams, type Range, type Source, type Step } from '../sources/source.js';
import type { Metrics } from './metrics.js';
import type { Persist, Publisher } from './publisher.js';
import type { Lease, StreamId, Streams } from './streams.js';

export interface RunnerContext {
  streams: Streams;
  publisher: Publisher;
  persist: Persist;
  leaseSeconds: number;
  /** The process ends when it is caught up. */
  once: boolean;
  metrics: Metrics;
  log: Log;
  /** Ends the polls. A step that has been fetched is still saved. */
  stop: AbortSignal;
}

export interface PollFailure {
  stream: string;
  error: string;
}

/** The source under which backfills keep their leases and cursors. */
export const BACKFILL = 'backfill';

/** A poll of a past range, beside the live one. */
export interface Aside extends Range {
  name: string;
}

const HELD_LEASE_POLL_MS = 1000;

/** Runs one source: for each step of each stream it archives, transforms, publishes and checkpoints, in that order. */
export class Runner {
  /** As of the last tick. */
  streams: string[];
  private readonly slots: PQueue;
  /** The streams that are being polled or waited for, with the first and the latest position of the poll. */
  private readonly busy = new Map<string, { first: number; latest: number } | undefined>();

  constructor(
    readonly name: string,
    readonly source: Source,
    private readonly context: RunnerContext,
    private readonly aside?: Aside,
  ) {
    this.streams = source.streams;
    this.slots = new PQueue({ concurrency: source.concurrency });
  }

  /** Polls every stream that is not busy with an earlier tick. Never rejects. */
  async serve(tick: string): Promise<PollFailure[]> {
    const { source } = this;
    const failures = await this.serveAll(source.streams, tick);
    try {
      this.streams = await this.context.persist('Listing streams', () => allStreams(source));
    } catch (error) {
      return [...failures, { stream: 'all', error: redact(describe(error)) }];
    }
    return [...failures, ...(await this.serveAll(this.streams.slice(source.streams.length), tick))];
  }

  /** For each stream, how much of its current catch-up is done, from 0 to 1. */
  progress(): number[] {
    const now = this.aside?.to ?? Date.now() / 1000;
    return this.streams.map((stream) => {
      const span = this.busy.get(stream);
      if (!span) return this.busy.has(stream) ? 0 : 1;
      return now > span.latest ? (span.latest - span.first) / (now - span.first) : 1;
    });
  }

  /** Where the stream's lease and cursor are kept. */
  idOf(stream: string): StreamId {
    return this.aside ? { source: BACKFILL, stream: `${this.name} ${stream} ${this.aside.name}` } : { source: this.name, stream };
  }

  /** Polls those of these streams that are not busy. Never rejects. */
  async serveAll(streams: string[], tick: string): Promise<PollFailure[]> {
    const idle = streams.filter((stream) => !this.busy.has(stream));
    return (await Promise.all(idle.map((stream) => this.serveStream(stream, tick)))).flat();
  }

  private async serveStream(stream: string, tick: string): Promise<PollFailure[]> {
    const { stop, log, metrics } = this.context;
    this.busy.set(stream, undefined);
    try {
      // Waiting for another process's lease takes no slot.
      while (!stop.aborted && !(await this.slots.add(() => this.tryToPoll(stream, tick)))) await pause(HELD_LEASE_POLL_MS, stop);
      return [];
    } catch (error) {
      metrics.countError(this.name, error);
      log.error({ source: this.name, stream, error }, 'A poll failed');
      return [{ stream, error: redact(describe(error)) }];
    } finally {
      this.busy.delete(stream);
    }
  }

  /** Resolves to whether the tick has been served. */
  private async tryToPoll(stream: string, tick: string): Promise<boolean> {
    const { streams, persist, stop, log } = this.context;
    if (stop.aborted) return false;
    const lease = await persist('Taking a lease', () => streams.acquire(this.idOf(stream), tick));
    if (typeof lease === 'string') return lease === 'served';
    try {
      await this.whileRenewing(lease, (signal) => this.poll(stream, lease, signal));
      await persist('Ending a poll', () => streams.finish(lease, tick, null));
      return true;
    } catch (error) {
      const interrupted = stop.aborted || isFailure(error, 'lease_lost');
      const ending = interrupted ? streams.release(lease) : streams.finish(lease, tick, redact(describe(error)));
      await ending.catch((problem: unknown) =>
        log.warn({ source: this.name, stream, error: problem }, 'A lease was not given back'),
      );
      if (interrupted) return false;
      throw error;
    }
  }

  private async whileRenewing(lease: Lease, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const { streams, leaseSeconds, stop } = this.context;
    const ended = new AbortController();
    const end = (): void => ended.abort();
    stop.addEventListener('abort', end);
    if (stop.aborted) end();
    // A renewal that fails in an outage does no harm: the fence, not the clock, decides who may checkpoint.
    const stopRenewing = every((leaseSeconds * 1000) / 3, () =>
      streams.renew(lease).catch((error: unknown) => isFailure(error, 'lease_lost') && ended.abort(error)),
    );
    try {
      await work(ended.signal);
    } catch (error) {
      throw ended.signal.aborted ? ended.signal.reason : error;
    } finally {
      end();
      stop.removeEventListener('abort', end);
      await stopRenewing();
    }
  }

  /** The next step is fetched while this one is saved, and no further ahead: that is the backpressure. */
  private async poll(stream: string, lease: Lease, signal: AbortSignal): Promise<void> {
    const began = performance.now();
    const steps = this.source.poll(stream, lease.cursor, signal)[Symbol.asyncIterator]();
    let records = 0;
    for (let step = await steps.next(); !step.done;) {
      const next = this.source.inLockstep ? undefined : steps.next();
      // Its failure is thrown below, once this step is safe.
      next?.catch(() => undefined);
      records += await this.save(stream, lease, step.value);
      step = await (next ?? steps.next());
    }
    const facts = { source: this.name, stream, records, ms: Math.round(performance.now() - began) };
    this.context.log[records > 0 ? 'info' : 'debug'](facts, 'Caught up');
  }

  private async save(stream: string, lease: Lease, step: Step): Promise<number> {
    const { streams, publisher, persist } = this.context;
    // A replay must not take a backfill's cursor for the stream's.
    const set = { source: this.name, stream, pages: step.pages, cursor: this.aside ? undefined : step.cursor };
    const hurry = this.source.perishable && !this.context.once && set.pages.length > 0;
    // What a page holds is not known until it is published, so in a hurry each counts as one record.
    const records = hurry
      ? await persist('Archiving a page', () => publisher.accept(set)).then(() => set.pages.length)
      : await publisher.publish(set);
    await persist('Saving a checkpoint', () => streams.checkpoint(lease, step, records));
    const { position } = step;
    if (position !== undefined)
      this.busy.set(stream, { first: this.aside?.from ?? this.busy.get(stream)?.first ?? position, latest: position });
    return records;
  }
}
