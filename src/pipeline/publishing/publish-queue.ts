import PQueue from 'p-queue';
import { isFailure } from '../../core/failure.js';
import type { Log } from '../../core/log.js';
import { sleep } from '../../core/retry.js';
import { sizeOf, type PageSet } from '../../records/page.js';

/** How many bytes of pages may wait in memory. Further sets are read from the archive again when their turn comes. */
const MAX_BYTES = 64_000_000;

/** Sets beyond this many are not queued. They stay pending in the archive, where the next recovery finds them. */
const MAX_SETS = 50_000;

/** A set of this many pages shows a burst: senders are queueing to be acknowledged. */
const BURST_PAGES = 16;

/** A burst is over once it has paused for this long. */
const BURST_PAUSE_MS = 250;

/** The longest that a set waits for a burst to end. */
const LONGEST_WAIT_MS = 30_000;

/**
 * Holds the sets that are archived and acknowledged, and wait to be published. Publishing and storing a set takes several times
 * as long as archiving it. So during a burst, publishing waits so that senders are acknowledged quickly.
 */
export class PublishQueue {
  private readonly queue = new PQueue({ concurrency: 4 });
  private readonly keys = new Set<string>();
  private bytes = 0;
  private burstUntilMs = 0;

  /** `publish` is given the set if it is still in memory. */
  constructor(
    private readonly publish: (key: string, set?: PageSet) => Promise<unknown>,
    private readonly log: Log,
  ) {}

  has(key: string): boolean {
    return this.keys.has(key);
  }

  add(key: string, set: PageSet): void {
    if (set.pages.length >= BURST_PAGES) this.burstUntilMs = performance.now() + BURST_PAUSE_MS;
    if (this.keys.size < MAX_SETS) this.enqueue(key, this.bytes < MAX_BYTES ? set : undefined);
  }

  /** Resolves once every set has been published, or left pending in the archive. */
  settled(): Promise<void> {
    return this.queue.onIdle();
  }

  /** This is apart from `add` so that the queued closure cannot keep a set in memory that did not fit there. */
  private enqueue(key: string, set?: PageSet): void {
    // One large set counts for at most half of the limit, which leaves room for small ones.
    const bytes = set ? Math.min(sizeOf(set), MAX_BYTES / 2) : 0;
    const latestMs = performance.now() + LONGEST_WAIT_MS;
    this.keys.add(key);
    this.bytes += bytes;
    void this.queue.add(async () => {
      try {
        while (performance.now() < Math.min(this.burstUntilMs, latestMs)) await sleep(BURST_PAUSE_MS / 5);
        await this.publish(key, set);
      } catch (error) {
        this.log.warn({ key, error }, 'A page stays in the archive, to be published later');
        // `publish` gives up on an outage only when the process is ending, so the other sets are left pending too.
        if (isFailure(error, 'unavailable')) for (const waiting of [this.queue, this.keys]) waiting.clear();
      } finally {
        this.keys.delete(key);
        this.bytes -= bytes;
      }
    });
  }
}
