import { MINUTE } from '../core/time.js';

/** A stream resumes this far inside the feed's retention window, so that its start has not expired when the request arrives. */
const MARGIN = 5 * MINUTE;

/**
 * The earliest safe start in a feed that keeps `kept` seconds. It is rounded up to a whole minute, so that a repeated poll is
 * likely to record the same gap.
 */
export function windowStart(now: number, kept: number): number {
  return Math.ceil((now - kept + MARGIN) / MINUTE) * MINUTE;
}
