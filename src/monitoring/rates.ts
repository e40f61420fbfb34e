import { MINUTE } from '../core/time.js';

/** Rates are averaged over this time. It spans two polls on the usual schedule, so a rate does not swing between a burst and zero. */
export const RATE_WINDOW = 10 * MINUTE;

/** Turns readings of totals into rates. The totals come from the backends, so the rates are those of all replicas together. */
export class Rates {
  private readonly readings = new Map<string, { at: number; total: number }[]>();

  /** Adds a reading of the total `name`, and returns its rate. That is null until there is an earlier reading to compare with. */
  perMinute(name: string, total: number, at = Date.now() / 1000): number | null {
    const recent = (this.readings.get(name) ?? []).filter((reading) => at - reading.at <= RATE_WINDOW);
    // A total that fell has been reset, so the earlier readings are dropped.
    const kept = recent.some((reading) => reading.total > total) ? [] : recent;
    this.readings.set(name, [...kept, { at, total }]);
    const [first] = kept;
    return first && at > first.at ? ((total - first.total) * MINUTE) / (at - first.at) : null;
  }
}
