import PQueue from 'p-queue';
import type { Failure } from '../core/failure.js';
import { sleep } from '../core/retry.js';

/** Books the next slot of a group of endpoints, `intervalMs` after the last one, and returns the milliseconds until it. */
export type Slots = (group: string, intervalMs: number) => Promise<number>;

export function localSlots(): Slots {
  const freeAt = new Map<string, number>();
  return (group, intervalMs) => {
    const now = performance.now();
    const slot = Math.max(now, freeAt.get(group) ?? 0);
    freeAt.set(group, slot + intervalMs);
    return Promise.resolve(slot - now);
  };
}

/**
 * Requests do not arrive as evenly as they leave, so they leave slower than the limit allows. With this much, a limit of
 * five a second holds for one caller however long any of its requests is delayed.
 */
const HEADROOM = 1.25;

/** Decides when the next request to one group of endpoints may leave. */
export class Throttle {
  private readonly line = new PQueue({ concurrency: 1 });
  private hold = { untilMs: 0, failure: undefined as Failure | undefined };

  constructor(
    private readonly group: string,
    private readonly perSecond: number | undefined,
    private readonly slots: Slots,
    private readonly burst = 1,
  ) {}

  async pass(signal?: AbortSignal): Promise<void> {
    await this.line.add(async () => {
      const heldMs = this.hold.untilMs - performance.now();
      if (heldMs > 0 && this.hold.failure) throw this.hold.failure;
      if (heldMs > 0) await sleep(heldMs, signal);
      const waitMs = this.perSecond ? await this.book(this.perSecond * 60) : 0;
      if (waitMs > 0) await sleep(waitMs, signal);
    });
  }

  /** Keeps every request back for a while. With a failure they are refused meanwhile; without, they wait. */
  holdBack(ms: number, failure?: Failure): void {
    const untilMs = performance.now() + ms;
    if (untilMs > this.hold.untilMs) this.hold = { untilMs, failure };
  }

  /** A burst leaves early, and the rest leave so much slower that no minute holds more than the limit. */
  private async book(perMinute: number): Promise<number> {
    const early = Math.max(0, Math.min(this.burst, Math.floor(perMinute / 2)) - 1);
    const intervalMs = (HEADROOM * 60_000) / (perMinute - early);
    return (await this.slots(this.group, intervalMs)) - early * intervalMs;
  }
}
