// Keeps the routes that read the database from taking the connections that the sinks and the polls need.
import { setTimeout as sleep } from 'node:timers/promises';
import PQueue from 'p-queue';
import { delegate, isTimeLimit, type Database, type DatabasePool } from '../backends/database/database.js';
import { Failure } from '../core/failure.js';
import type { Services } from '../pipeline/services.js';

type Refusal = 'busy' | 'time_limit';

interface Share {
  connections: number;
  /** How many requests may be open beyond `connections`, before a new one is refused. */
  queue: number;
  limitMs: number;
  /** Whether a statement keeps the pipeline out of the database, as on PGlite. */
  exclusive: boolean;
  onRefusal(reason: Refusal): void;
}

/** A share of the database's connections. A request holds one only while a statement or a transaction of its own runs. */
export class Readers {
  /** For a reader that has no request of its own, such as a cache. Each call on it is one request. */
  readonly database: Database = delegate((call) => this.answer(call));

  private readonly turns: PQueue;
  private readonly limited: Database;
  private openRequests = 0;

  constructor(
    database: DatabasePool,
    private readonly share: Share,
  ) {
    this.turns = new PQueue({ concurrency: share.connections });
    this.limited = database.withTimeLimit(share.limitMs);
  }

  /** Runs one request. It fails as `overloaded` if the queue is full, or if it is not done within the time limit. */
  async answer<T>(work: (database: Database) => Promise<T>): Promise<T> {
    if (this.openRequests >= this.share.connections + this.share.queue) throw this.refuse('busy');
    this.openRequests++;
    const deadline = new AbortController();
    // The oldest request goes first. If all took turns, then under overload all would get halfway, and none would finish.
    const priority = -performance.now();
    const timer = setTimeout(() => deadline.abort(), this.share.limitMs);
    const late = new Promise<never>((_, reject) => (deadline.signal.onabort = () => reject(this.refuse('time_limit'))));
    const database = delegate((call) => this.inTurn(call, priority, deadline.signal));
    try {
      return await Promise.race([work(database), late]);
    } finally {
      clearTimeout(timer);
      this.openRequests--;
    }
  }

  /**
   * The database for a request of any length. Its first statement is admitted like a request. Each later one has the time limit
   * to itself, and waits for its turn however long that takes, so that other readers cannot break off what has begun.
   */
  forStream(): Database {
    let admitted = false;
    return delegate((call) => {
      if (admitted) return this.inTurn(call, -performance.now());
      admitted = true;
      return this.answer(call);
    });
  }

  /** Counts a refusal, and returns its error. */
  refuse(reason: Refusal): Failure {
    this.share.onRefusal(reason);
    const limit = `The database did not answer within the time limit of ${this.share.limitMs / 1000} s`;
    return new Failure('overloaded', reason === 'busy' ? 'The server is busy with other readers' : limit, {
      remedy: 'Try again later. The limits are under server.readers in its config.',
    });
  }

  /** `deadline` ends only the wait. A statement that has begun keeps its place until it ends, since it still has its connection. */
  private async inTurn<T>(call: (database: Database) => Promise<T>, priority: number, deadline?: AbortSignal): Promise<T> {
    deadline?.throwIfAborted();
    const waiting = new AbortController();
    const leave = (): void => waiting.abort();
    deadline?.addEventListener('abort', leave);
    const run = (): Promise<T> => {
      deadline?.removeEventListener('abort', leave);
      const began = performance.now();
      return call(this.limited).finally(() => this.giveWayAfter(performance.now() - began));
    };
    return this.turns.add(run, { priority, signal: waiting.signal }).catch((error: unknown) => {
      throw isTimeLimit(error) && !deadline?.aborted ? this.refuse('time_limit') : error;
    });
  }

  /** Gives the pipeline as much time as a slow statement took from it. Otherwise it would get one statement between each two. */
  private giveWayAfter(tookMs: number): void {
    const { exclusive, limitMs } = this.share;
    const giveWay = async (): Promise<void> => {
      // Ending a statement takes PGlite down. This waits out its recovery, during which the pipeline cannot work either.
      await this.limited.query('SELECT 1').catch(() => undefined);
      await sleep(Math.min(tookMs, limitMs), undefined, { ref: false });
    };
    if (exclusive && tookMs > limitMs / 3) void this.turns.add(giveWay, { priority: Infinity });
  }
}

/** `/metrics` and the health checks have a connection of their own, so that they can still report when the other readers are being refused. */
export function openReaders({ config, backends, metrics }: Services): Record<'readers' | 'scrapers', Readers> {
  const { connections, queue, time_limit } = config.server.readers;
  const refused = metrics.counter('reads_refused_total', 'Reads that were refused to protect the pipeline', ['reason']);
  for (const reason of ['busy', 'time_limit']) refused.inc({ reason }, 0);
  const share = {
    queue,
    limitMs: Math.round(time_limit * 1000),
    exclusive: !config.postgres,
    onRefusal: (reason: Refusal): void => refused.inc({ reason }),
  };
  const allowed = config.postgres ? (connections ?? Math.floor(config.postgres.max_connections / 3)) : 1;
  return {
    readers: new Readers(backends.database, { ...share, connections: allowed }),
    scrapers: new Readers(backends.database, { ...share, connections: 1 }),
  };
}

/** The same services, whose statements go through `database`. */
export function readingThrough(database: Database, services: Services): Services {
  return { ...services, backends: { ...services.backends, database: { ...services.backends.database, ...database } } };
}
