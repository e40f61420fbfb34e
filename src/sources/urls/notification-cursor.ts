// The rule by which URL notifications are paged. A notification often appears up to an hour after its timestamp, so each poll makes
// two passes. The trailing pass rereads the range that has just become an hour old, and the leading pass reads what is new.
import { z } from 'zod';
import { HOUR, MINUTE } from '../../core/time.js';

/** The usual limit, in seconds, of the delay before a notification appears in the feed. The sweep finds later ones. */
export const LATENESS = HOUR + MINUTE;

/** A trailing pass stops only when this many entries in a row are past its end, so that one wrong time cannot stop it. */
const ENTRIES_PAST_END = 3;

const pass = z.object({
  trailing: z.boolean(),
  /** The pass's start time. A page token is valid only with the start time that it was issued for. */
  start: z.number(),
  token: z.string().nullable(),
  /** Where to start again if the token is refused. */
  fallback: z.number(),
  /** The service's clock before the first request of the pass. */
  began: z.number().nullable(),
});

export const notificationCursor = z.object({
  /** Everything before this second was read when it was at least an hour old. */
  settled: z.number(),
  /** Everything before this second has been read, except for notifications that appeared late. */
  lead: z.number(),
  /** The pass that is under way. */
  pass: pass.nullable(),
});

export type NotificationCursor = z.infer<typeof notificationCursor>;
export type Pass = z.infer<typeof pass>;

export interface ServedNotifications {
  /** The readable times of the page's entries, in the order served. */
  times: number[];
  token: string | null;
  /** The service's clock before the request. */
  now: number;
}

function passFrom(start: number, trailing: boolean): Pass {
  return { trailing, start, token: null, fallback: start, began: null };
}

/** The pass that a poll starts or resumes. */
export function currentPass(cursor: NotificationCursor): Pass {
  return cursor.pass ?? passFrom(cursor.settled, true);
}

/** The time that a page has reached. A page without times has come no further than `start`. */
export const reachedBy = (times: number[], start: number): number =>
  times.length > 0 ? Math.min(...times.slice(-ENTRIES_PAST_END)) : start;

export const startingAt = (second: number): NotificationCursor => ({ settled: second, lead: second, pass: null });

/** Whether the cursor was moved by a clock that was ahead of the service's present one. */
export const isPastPresent = ({ lead, pass }: NotificationCursor, now: number): boolean =>
  Math.max(lead, pass?.began ?? 0) > now + MINUTE;

/** Returns the cursor after a page. The poll is over once the cursor's `pass` is null. */
export function advance(cursor: NotificationCursor, { times, token, now }: ServedNotifications): NotificationCursor {
  const current = currentPass(cursor);
  const began = current.began ?? now;
  const finalBefore = began - LATENESS;
  const settled = current.trailing ? Math.max(cursor.settled, finalBefore) : cursor.settled;
  if (token === null) return { settled, lead: Math.max(cursor.lead, began), pass: null };

  const reached = reachedBy(times, current.start);
  if (current.trailing && reached > finalBefore && reached < cursor.lead)
    return { ...cursor, settled, pass: passFrom(cursor.lead, false) };
  const fallback = Math.max(current.fallback, times.length > 0 ? Math.min(now, ...times) : 0);
  return { ...cursor, pass: { ...current, token, began, fallback } };
}

/** Drops the page token, so that the pass resumes from its fallback time, or from `earliest` if that is later. */
export function withoutToken(cursor: NotificationCursor, earliest = 0): NotificationCursor {
  const current = currentPass(cursor);
  const start = Math.max(current.fallback, earliest);
  return { ...cursor, pass: { ...current, start, fallback: start, token: null } };
}
