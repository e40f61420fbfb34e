import { checkReport } from '../api/report-check.js';
import { MAX_WORKER_NAME, type WorkerOptions } from '../api/worker-options.js';
import type { Database } from '../backends/database/database.js';
import type { Log } from '../core/log.js';
import { withinMs } from '../core/retry.js';
import { LARGE_BODY_BYTES } from '../core/thread.js';
import type { RawPage } from '../records/page.js';
import { callbackPage, type LearnedHostnames } from '../sources/worker-callback.js';
import type { Publisher } from './publisher.js';

/** A Worker is told to try again, rather than kept waiting for longer than this. */
const ARCHIVE_LIMIT_MS = 30_000;

const WRITES_AT_ONCE = 2;
const MAX_WARNINGS = 100;

const HOSTNAMES_FRESH_MS = 2000;
const HOSTNAMES_LIMIT_MS = 1000;

interface Waiting {
  page: RawPage;
  done: (written: Promise<void>) => void;
}

/** Takes the Workers' callbacks. It needs nothing but the object store to accept one. */
export class Inbox {
  private readonly waiting: Waiting[] = [];
  private readonly strangers = new Set<string>();
  private writers = 0;
  private learned: LearnedHostnames = new Map();
  private learning?: Promise<unknown>;

  constructor(
    private readonly publisher: Publisher,
    private readonly workers: WorkerOptions[],
    private readonly database: Database,
    private readonly log: Log,
  ) {}

  /** Resolves once the report is in the raw archive. Rejects as `checkReport` does, or because the archive is down. */
  async receive(body: Buffer, worker?: string): Promise<void> {
    const { hostnames } = await checkReport(body);
    if (!worker && this.workers.length > 0) await this.learnHostnames();
    const page = callbackPage({ worker, hostnames, body }, this.workers, this.learned);
    if (!worker && this.workers.length > 0)
      this.warnOfStrangers(hostnames.filter((name) => !Object.hasOwn(page.context.names as object, name)));
    // Small ones must not wait behind a large one.
    if (body.length > LARGE_BODY_BYTES) return this.write([page]);
    return new Promise((done) => {
      this.waiting.push({ page, done });
      void this.writeWaiting();
    });
  }

  /** Callbacks that come during a write share the next one. */
  private async writeWaiting(): Promise<void> {
    if (this.writers >= WRITES_AT_ONCE) return;
    this.writers++;
    while (this.waiting.length > 0) {
      const group = this.waiting.splice(0);
      const written = this.write(group.map(({ page }) => page));
      for (const { done } of group) done(written);
      await written.catch(() => undefined);
    }
    this.writers--;
  }

  private write(pages: RawPage[]): Promise<void> {
    return withinMs(
      ARCHIVE_LIMIT_MS,
      'Archiving',
      this.publisher.accept({ source: 'worker_callback', stream: 'callbacks', pages }),
    );
  }

  private warnOfStrangers([name]: string[]): void {
    const hostname = name?.slice(0, MAX_WORKER_NAME);
    if (!hostname || this.strangers.has(hostname) || this.strangers.size >= MAX_WARNINGS) return;
    this.strangers.add(hostname);
    this.log.warn(
      { hostname },
      'A callback comes from no configured Worker. If it is one, give it this hostname, or its tasks may be stored under two names',
    );
  }

  /** From the reconciler's checkpoints. While the database is down, what was learned before has to do. */
  private learnHostnames(): Promise<unknown> {
    const read = async (): Promise<void> => {
      const rows = await this.database.query<{ stream: string; hostname: string }>(
        "SELECT stream, cursor->>'hostname' AS hostname FROM threatweir.streams WHERE source = 'worker_tasks' AND cursor->>'hostname' <> ''",
      );
      this.learned = new Map(rows.map(({ stream, hostname }) => [stream, hostname]));
    };
    return (this.learning ??= withinMs(HOSTNAMES_LIMIT_MS, 'Reading host names', read())
      .catch(() => undefined)
      .finally(() => setTimeout(() => (this.learning = undefined), HOSTNAMES_FRESH_MS).unref()));
  }
}
