// The rule by which URL notifications are paged. One may show up to an hour after its time, so each poll makes a trailing
// pass over what has just become final, and then jumps ahead to a leading pass over what is new.
import { z } from 'zod';
import { HOUR, MINUTE } from '../../core/time.js';

/** After this long, no more notifications appear for a second. */
export const LATENESS = HOUR + MINUTE;

/** A trailing pass stops only when this many entries in a row are past its end, so that one wrong time cannot stop it. */
const WITNESSES = 3;

const pass = z.object({
  trailing: z.boolean(),
  /** A token belongs to the start time that it was issued for. */
  start: z.number(),
  token: z.string().nullable(),
  /** Where to start again if the token is refused. */
  fallback: z.number(),
  /** The service's clock before its first request. */
  began: z.number().nullable(),
});

export const notificationCursor = z.object({
  /** Everything before this second is final, and has been read. */
  settled: z.number(),
  /** Everything before this second has been read, but for what has appeared late. */
  lead: z.number(),
  /** The pass that is under way. */
  pass: pass.nullable(),
});

export type NotificationCursor = z.infer<typeof notificationCursor>;
export type Pass = z.infer<typeof pass>;

export interface ServedNotifications {
  /** The readable times of its entries, in the order served. */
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

/** The cursor after a page. The poll is over once it has no pass. */
export function advance(cursor: NotificationCursor, { times, token, now }: ServedNotifications): NotificationCursor {
  const current = currentPass(cursor);
  const began = current.began ?? now;
  const horizon = began - LATENESS;
  const settled = current.trailing ? Math.max(cursor.settled, horizon) : cursor.settled;
  if (token === null) return { settled, lead: Math.max(cursor.lead, began), pass: null };

  const reached = times.length > 0 ? Math.min(...times.slice(-WITNESSES)) : current.start;
  if (current.trailing && reached > horizon && reached < cursor.lead)
    return { ...cursor, settled, pass: passFrom(cursor.lead, false) };
  const fallback = Math.max(current.fallback, times.length > 0 ? Math.min(now, ...times) : 0);
  return { ...cursor, pass: { ...current, token, began, fallback } };
}

/** Goes on by time alone, from no earlier than `earliest`. */
export function withoutToken(cursor: NotificationCursor, earliest = 0): NotificationCursor {
  const current = currentPass(cursor);
  const start = Math.max(current.fallback, earliest);
  return { ...cursor, pass: { ...current, start, fallback: start, token: null } };
}
