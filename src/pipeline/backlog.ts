import PQueue from 'p-queue';
import { isFailure } from '../core/failure.js';
import type { Log } from '../core/log.js';
import { sleep } from '../core/retry.js';
import { sizeOf, type PageSet } from '../records/page.js';

/** How much may wait in memory. The rest is read from the archive again when its turn comes. */
const MAX_BYTES = 64_000_000;

/** More than this are left to whoever next looks for pending pages. */
const MAX_SETS = 50_000;

/** A set of this many pages shows that senders are queueing for their answers. */
const RUSH_PAGES = 16;

/** A rush is over once it has paused for this long. */
const LULL_MS = 250;

/** The longest that a set waits for a rush to end. */
const LONGEST_WAIT_MS = 30_000;

/**
 * What has been archived and acknowledged, and waits to be published. Storing a report takes several times as long as
 * archiving it, so in a rush the answers go first.
 */
export class Backlog {
  private readonly queue = new PQueue({ concurrency: 4 });
  private readonly keys = new Set<string>();
  private bytes = 0;
  private rushUntilMs = 0;

  /** `publish` is given the set if it is still in memory. */
  constructor(
    private readonly publish: (key: string, set?: PageSet) => Promise<unknown>,
    private readonly log: Log,
  ) {}

  has(key: string): boolean {
    return this.keys.has(key);
  }

  add(key: string, set: PageSet): void {
    if (set.pages.length >= RUSH_PAGES) this.rushUntilMs = performance.now() + LULL_MS;
    if (this.keys.size < MAX_SETS) this.enqueue(key, this.bytes < MAX_BYTES ? set : undefined);
  }

  /** Resolves once all has been published, or left pending in the archive. */
  settled(): Promise<void> {
    return this.queue.onIdle();
  }

  /** A method of its own, so that its task does not keep a set in memory that it was not given. */
  private enqueue(key: string, set?: PageSet): void {
    // One large report must leave room for the small ones.
    const bytes = set ? Math.min(sizeOf(set), MAX_BYTES / 2) : 0;
    const latestMs = performance.now() + LONGEST_WAIT_MS;
    this.keys.add(key);
    this.bytes += bytes;
    void this.queue.add(async () => {
      try {
        while (performance.now() < Math.min(this.rushUntilMs, latestMs)) await sleep(LULL_MS / 5);
        await this.publish(key, set);
      } catch (error) {
        this.log.warn({ key, error }, 'A page stays in the archive, to be published later');
        // It has waited out an outage in vain, so the process is ending.
        if (isFailure(error, 'unavailable')) for (const waiting of [this.queue, this.keys]) waiting.clear();
      } finally {
        this.keys.delete(key);
        this.bytes -= bytes;
      }
    });
  }
}
