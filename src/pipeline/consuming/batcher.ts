import PQueue from 'p-queue';
import type { Batching } from '../../sinks/sink.js';

interface Waiting<Item> {
  items: Item[];
  rows: number;
  bytes: number;
  commits: (() => Promise<void>)[];
  timer?: NodeJS.Timeout;
}

/** Collects the items of one topic, and writes them once there are enough or they are old enough. Commits follow in arrival order. */
export class Batcher<Item> {
  private waiting: Waiting<Item> = { items: [], rows: 0, bytes: 0, commits: [] };
  private readonly writers: PQueue;
  private committed: Promise<void> = Promise.resolve();
  private due = false;

  /** `write` must reject only when it gives up for good, because nothing is committed after a rejection. */
  constructor(
    private readonly limits: Batching,
    private readonly write: (items: Item[]) => Promise<void>,
  ) {
    this.writers = new PQueue({ concurrency: limits.concurrency });
    this.writers.on('next', () => this.writeIfDue());
  }

  /** Resolves when there is room for more items. `commit` is called once this item, and all earlier ones, are written. */
  async add(item: Item, { rows, bytes }: { rows: number; bytes: number }, commit: () => Promise<void>): Promise<void> {
    const { waiting, limits } = this;
    waiting.items.push(item);
    waiting.rows += rows;
    waiting.bytes += bytes;
    waiting.commits.push(commit);
    waiting.timer ??= setTimeout(() => this.flush(), limits.ageMs);
    if (!this.isFull()) return;
    this.flush();
    while (this.waiting === waiting) await new Promise((resolve) => this.writers.once('next', () => resolve(undefined)));
  }

  /** Writes the waiting items as soon as a writer is free. */
  flush(): void {
    this.due = this.waiting.commits.length > 0;
    this.writeIfDue();
  }

  /** Resolves once every item has been written and committed, or given up. */
  async finish(): Promise<void> {
    while (this.waiting.commits.length > 0 || this.writers.pending > 0) {
      this.flush();
      await this.writers.onIdle();
    }
  }

  private isFull(): boolean {
    return this.waiting.rows >= this.limits.rows || this.waiting.bytes >= this.limits.bytes;
  }

  private writeIfDue(): void {
    // Each write has a fixed cost, so a batch that can still grow waits for the one before it.
    if (!this.due || this.writers.pending + this.writers.size >= (this.isFull() ? this.limits.concurrency : 1)) return;
    const { items, commits, timer } = this.waiting;
    clearTimeout(timer);
    this.waiting = { items: [], rows: 0, bytes: 0, commits: [] };
    this.due = false;
    const earlier = this.committed;
    // A writer is not free until it has committed, or commits that fall behind would pile up without limit.
    this.committed = this.writers.add(async () => {
      await Promise.all([this.write(items), earlier]);
      await Promise.all(commits.map((commit) => commit()));
    });
    this.committed.catch(() => undefined);
  }
}
