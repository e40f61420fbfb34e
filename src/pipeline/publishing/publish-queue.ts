import PQueue from 'p-queue';
import { isFailure } from '../../core/failure.js';
import type { Log } from '../../core/log.js';
import { sleep } from '../../core/retry.js';
import { sizeOf, type PageSet } from '../../records/page.js';

/** How many bytes of pages may wait in memory. Further sets are read from the archive again when their turn comes. */
const MAX_BYTES = 64_000_000;

/** Sets beyond this many are not queued. They stay pending in the archive, where the next recovery finds them. */
const MAX_SETS = 50_000;

/** Sets that wait for their turn are published together, until they have this many bytes of pages. */
const GROUP_BYTES = 1_000_000;

/** A set of this many pages shows a burst: senders are queueing to be acknowledged. */
const BURST_PAGES = 16;

/** A burst is over once it has paused for this long. */
const BURST_PAUSE_MS = 250;

/** The longest that a set waits for a burst to end. */
const LONGEST_WAIT_MS = 30_000;

/** `set` is absent if it did not fit in memory. */
export interface QueuedSet {
  key: string;
  set?: PageSet;
}

interface Group {
  sets: QueuedSet[];
  bytes: number;
  heldBytes: number;
}

/**
 * Holds the sets that are archived and acknowledged, and wait to be published. Publishing and storing a set takes several times
 * as long as archiving it. So during a burst, publishing waits so that senders are acknowledged quickly.
 */
export class PublishQueue {
  private readonly queue = new PQueue({ concurrency: 4 });
  private readonly keys = new Set<string>();
  private bytes = 0;
  private burstUntilMs = 0;
  /** The last group in the queue, until its turn comes. */
  private open?: Group;

  constructor(
    private readonly publish: (sets: QueuedSet[]) => Promise<unknown>,
    private readonly log: Log,
  ) {}

  has(key: string): boolean {
    return this.keys.has(key);
  }

  add(key: string, set: PageSet): void {
    if (set.pages.length >= BURST_PAGES) this.burstUntilMs = performance.now() + BURST_PAUSE_MS;
    if (this.keys.size >= MAX_SETS) return;
    const [bytes, isHeld] = [sizeOf(set), this.bytes < MAX_BYTES];
    // One large set counts for at most half of the limit, which leaves room for small ones.
    const heldBytes = isHeld ? Math.min(bytes, MAX_BYTES / 2) : 0;
    const group = this.open && this.open.bytes + bytes <= GROUP_BYTES ? this.open : { sets: [], bytes: 0, heldBytes: 0 };
    group.sets.push({ key, set: isHeld ? set : undefined });
    group.bytes += bytes;
    group.heldBytes += heldBytes;
    this.bytes += heldBytes;
    this.keys.add(key);
    if (group !== this.open) this.enqueue(group);
  }

  /** Resolves once every set has been published, or left pending in the archive. */
  settled(): Promise<void> {
    return this.queue.onIdle();
  }

  private enqueue(group: Group): void {
    const latestMs = performance.now() + LONGEST_WAIT_MS;
    this.open = group;
    void this.queue.add(async () => {
      if (this.open === group) this.open = undefined;
      const keys = group.sets.map(({ key }) => key);
      try {
        while (performance.now() < Math.min(this.burstUntilMs, latestMs)) await sleep(BURST_PAUSE_MS / 5);
        await this.publish(group.sets);
      } catch (error) {
        for (const key of keys) this.log.warn({ key, error }, 'A page stays in the archive, to be published later');
        // `publish` gives up on an outage only when the process is ending, so the other sets are left pending too.
        if (isFailure(error, 'unavailable')) this.clear();
      } finally {
        for (const key of keys) this.keys.delete(key);
        this.bytes -= group.heldBytes;
      }
    });
  }

  private clear(): void {
    this.queue.clear();
    this.keys.clear();
    this.open = undefined;
  }
}
