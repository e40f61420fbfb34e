/** How long one batch may keep every other topic waiting. Pausing a topic at once would slow an ordinary catch-up. */
const PATIENCE_MS = 3000;

/** Lets a consumer go on with its other topics while the subscriber is stuck on one. */
export class SlowBatches {
  private readonly unfinished = new Map<Promise<void>, string>();

  /** Whether a batch of this topic has outlasted its patience, and is still not handled. */
  has(topic: string): boolean {
    return [...this.unfinished.values()].includes(topic);
  }

  /**
   * Waits for `handling`, but only briefly. After that it calls `pause`, and resolves. The function that `pause` returns is
   * called when the handling ends, with its error if it failed.
   */
  async wait(topic: string, handling: Promise<void>, pause: () => (error?: unknown) => void): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<'late'>((resolve) => (timer = setTimeout(resolve, this.has(topic) ? 0 : PATIENCE_MS, 'late')));
    if ((await Promise.race([handling, late]).finally(() => clearTimeout(timer))) !== 'late') return;
    const resume = pause();
    this.unfinished.set(handling, topic);
    void handling.finally(() => this.unfinished.delete(handling)).then(() => resume(), resume);
  }

  async finish(): Promise<void> {
    await Promise.allSettled(this.unfinished.keys());
  }
}
