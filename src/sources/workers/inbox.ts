import { checkReport } from '../../api/worker/report-check.js';
import { MAX_WORKER_NAME, type WorkerOptions } from '../../api/worker/options.js';
import { withTimeout } from '../../core/retry.js';
import { LARGE_BODY_BYTES } from '../../core/thread.js';
import type { RawPage } from '../../records/page.js';
import type { SourceContext } from '../source.js';
import { callbackPage } from './callback-page.js';
import { learnedHostnames, type LearnedHostnames } from './stored-tasks.js';

/** If archiving a callback takes longer than this, the Worker is told to retry. */
const ARCHIVE_LIMIT_MS = 30_000;

const WRITES_AT_ONCE = 2;
const MAX_WARNINGS = 100;

const HOSTNAMES_FRESH_MS = 2000;
const HOSTNAMES_LIMIT_MS = 1000;
/** The first read gets longer, since without it a task would be stored under a second name of its Worker. */
const FIRST_HOSTNAMES_LIMIT_MS = 10_000;

interface QueuedCallback {
  page: RawPage;
  done: (written: Promise<void>) => void;
}

/** Receives the Workers' callbacks. Accepting a callback needs only the object store, not the database or the topics. */
export class Inbox {
  private readonly waiting: QueuedCallback[] = [];
  private readonly unknownHostnames = new Set<string>();
  private writers = 0;
  private learned: LearnedHostnames = new Map();
  private learning?: Promise<unknown>;
  private learningLimitMs = FIRST_HOSTNAMES_LIMIT_MS;
  private readonly workers: WorkerOptions[];

  constructor(private readonly context: SourceContext) {
    this.workers = context.fleet.map((appliance) => appliance.options);
  }

  /** Resolves once the report is in the raw archive. Rejects as `checkReport` does, or because the archive is down. */
  async receive(body: Buffer, worker?: string): Promise<void> {
    const { hostnames } = await checkReport(body);
    if (!worker && this.workers.length > 0) await this.learnHostnames();
    const page = callbackPage({ worker, hostnames, body }, this.workers, this.learned);
    if (!worker && this.workers.length > 0)
      this.warnUnknownHostname(hostnames.filter((name) => !Object.hasOwn(page.context.names as object, name)));
    // A large report is written separately, so that small ones do not wait behind it.
    if (body.length > LARGE_BODY_BYTES) return this.write([page]);
    return new Promise((done) => {
      this.waiting.push({ page, done });
      void this.writeWaiting();
    });
  }

  /** Archives the queued callbacks. Those that arrive during a write are batched into the next write. */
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
    return withTimeout(
      ARCHIVE_LIMIT_MS,
      'Archiving',
      this.context.recorder.publishLater({ source: 'worker_callback', stream: 'callbacks', pages }),
    );
  }

  private warnUnknownHostname([name]: string[]): void {
    const hostname = name?.slice(0, MAX_WORKER_NAME);
    if (!hostname || this.unknownHostnames.has(hostname) || this.unknownHostnames.size >= MAX_WARNINGS) return;
    this.unknownHostnames.add(hostname);
    this.context.log.warn(
      { hostname },
      'A callback comes from no configured Worker. If it is one, give it this hostname, or its tasks may be stored under two names',
    );
  }

  /**
   * Refreshes the Workers' host names from the `worker_tasks` checkpoints. If the database is down, the cached names are kept.
   */
  private learnHostnames(): Promise<unknown> {
    const read = async (): Promise<void> => {
      this.learned = await learnedHostnames(this.context);
    };
    return (this.learning ??= withTimeout(this.learningLimitMs, 'Reading host names', read())
      .catch(() => undefined)
      .finally(() => {
        this.learningLimitMs = HOSTNAMES_LIMIT_MS;
        setTimeout(() => (this.learning = undefined), HOSTNAMES_FRESH_MS).unref();
      }));
  }
}
