import { checkReport } from '../../api/worker/report-check.js';
import { aliasesOf, type WorkerOptions } from '../../api/worker/options.js';
import type { JsonObject } from '../../core/json.js';
import { withTimeout } from '../../core/retry.js';
import { LARGE_BODY_BYTES } from '../../core/thread.js';
import { rawPage, type RawPage } from '../../records/page.js';
import type { SourceContext } from '../source.js';
import { learnedHostnames, type LearnedHostnames } from './stored-tasks.js';

/** If archiving a callback takes longer than this, the Worker is told to retry. */
const ARCHIVE_LIMIT_MS = 30_000;

const WRITES_AT_ONCE = 2;

const HOSTNAMES_FRESH_MS = 2000;

interface QueuedCallback {
  page: RawPage;
  done: (written: Promise<void>) => void;
}

/** Receives the Workers' callbacks. Accepting a callback needs only the object store, not the database or the topics. */
export class Inbox {
  private readonly waiting: QueuedCallback[] = [];
  private writers = 0;
  private learned: LearnedHostnames = new Map();
  private isFresh = false;
  private readonly workers: WorkerOptions[];

  constructor(private readonly context: SourceContext) {
    this.workers = context.fleet.map((appliance) => appliance.options);
  }

  /** Resolves once the report is in the raw archive. Rejects as `checkReport` does, or because the archive is down. */
  async receive(body: Buffer, worker?: string): Promise<void> {
    const { hostnames } = await checkReport(body);
    if (!worker && this.workers.length > 0 && !this.isFresh) void this.learnHostnames();
    const page = rawPage('worker_report', this.senderOf(worker, hostnames), body);
    // A large report is written separately, so that small ones do not wait behind it.
    if (body.length > LARGE_BODY_BYTES) return this.write([page]);
    return new Promise((done) => {
      this.waiting.push({ page, done });
      void this.writeWaiting();
    });
  }

  /**
   * The sender of a callback, by the name in the request's path or else by the host names in the report. The page records it, so
   * that a replay gives the same events after the config changes.
   */
  private senderOf(worker: string | undefined, hostnames: string[]): JsonObject {
    if (worker) return { worker: this.configuredName(worker) ?? worker };
    const names = hostnames.flatMap((hostname) => {
      const name = this.configuredName(hostname);
      return name ? [[hostname, name] as const] : [];
    });
    return { worker: null, names: Object.fromEntries(names) };
  }

  /** Returns the name of the configured Worker that `alias` refers to, or undefined if the alias is unknown or ambiguous. */
  private configuredName(alias: string): string | undefined {
    const wanted = alias.toLowerCase();
    const matching = this.workers
      .filter(({ kind }) => kind === 'worker')
      .filter((worker) => aliasesOf(worker).includes(wanted) || this.learned.get(worker.name)?.toLowerCase() === wanted);
    return (matching.find(({ name }) => name.toLowerCase() === wanted) ?? (matching.length === 1 ? matching[0] : undefined))
      ?.name;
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
    const archived = this.context.recorder.publishLater({ source: 'worker_callback', stream: 'callbacks', pages });
    return withTimeout(ARCHIVE_LIMIT_MS, 'Archiving', archived);
  }

  /**
   * Refreshes the Workers' host names from the `worker_tasks` checkpoints. No callback waits for them. They only save work: the
   * reconciler fetches again a report that is stored under its host name, and the views join the two.
   */
  private async learnHostnames(): Promise<void> {
    this.isFresh = true;
    this.learned = await learnedHostnames(this.context).catch(() => this.learned);
    setTimeout(() => (this.isFresh = false), HOSTNAMES_FRESH_MS).unref();
  }
}
