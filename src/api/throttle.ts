import PQueue from 'p-queue';
import type { Failure } from '../core/failure.js';
import { sleep } from '../core/retry.js';

/** Reserves the next request slot for a group of endpoints, `intervalMs` after the last. Resolves to the milliseconds to wait. */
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
 * Requests do not arrive as evenly as they are sent, so they are spaced this much further apart than the limit requires. With
 * this factor, one caller stays within a limit of five a second, however long any of its requests is delayed.
 */
const HEADROOM = 1.25;

/** Decides when the next request to one group of endpoints may be sent. */
export class Throttle {
  private readonly queue = new PQueue({ concurrency: 1 });
  private hold = { untilMs: 0, failure: undefined as Failure | undefined };

  constructor(
    private readonly group: string,
    private readonly perSecond: number | undefined,
    private readonly slots: Slots,
    private readonly burst = 1,
  ) {}

  async waitForTurn(signal?: AbortSignal): Promise<void> {
    await this.queue.add(async () => {
      const heldMs = this.hold.untilMs - performance.now();
      if (heldMs > 0 && this.hold.failure) throw this.hold.failure;
      if (heldMs > 0) await sleep(heldMs, signal);
      const waitMs = this.perSecond ? await this.reserveSlot(this.perSecond * 60) : 0;
      if (waitMs > 0) await sleep(waitMs, signal);
    });
  }

  /** Pauses the group for `ms`. Meanwhile requests are rejected with `failure` if it is given, and otherwise wait. */
  holdBack(ms: number, failure?: Failure): void {
    const untilMs = performance.now() + ms;
    if (untilMs > this.hold.untilMs) this.hold = { untilMs, failure };
  }

  /**
   * Resolves to the milliseconds to wait. A burst is sent early, so the interval is lengthened to keep every minute within the
   * limit.
   */
  private async reserveSlot(perMinute: number): Promise<number> {
    const early = Math.max(0, Math.min(this.burst, Math.floor(perMinute / 2)) - 1);
    const intervalMs = (HEADROOM * 60_000) / (perMinute - early);
    return (await this.slots(this.group, intervalMs)) - early * intervalMs;
  }
}
