import { MINUTE } from '../core/time.js';

/** How far inside its window a stream resumes, so that it has not aged out again when the request arrives. */
const MARGIN = 5 * MINUTE;

/** The earliest safe start in a feed that keeps `kept` seconds. In whole minutes, so that a repeated poll likely records the same gap. */
export function windowStart(now: number, kept: number): number {
  return Math.ceil((now - kept + MARGIN) / MINUTE) * MINUTE;
}
