// The rule by which a stream is read again for entries that appear up to a day after their time.
import { z } from 'zod';
import { DAY, HOUR, MINUTE } from '../core/time.js';

/** The longest delay, in seconds, between an entry's time and its appearance in the feed. */
export const MAX_LATENESS = DAY + MINUTE;

/** Once this many seconds of the stream are due for their last reading, that goes before the rotation. */
const URGENT = HOUR;

/** Only a pause in the polls leaves this many seconds due. They are then read at once, whatever that costs. */
const OVERDUE = 3 * HOUR;

const place = z.object({
  time: z.number(),
  /** The token of the page that begins at `time`, and the start time that the token was issued for. */
  page: z.object({ start: z.number(), token: z.string() }).optional(),
});

export const sweepCursor = z.object({
  /** Where the stream began. It is null if the cursor came from a release that did not save that. */
  since: z.number().nullable(),
  /** Everything before this place was read when it was at least a day old, and is never read again. */
  final: place,
  /** Where the rotation goes on. It moves from `final` to the newest entries, and then begins again. */
  next: place,
  /** The time of the newest entry. Unlike the other times, it does not depend on the clock of a response. */
  newest: z.number(),
  /** The event ids of the entries that were published last, until Postgres is seen to have them. */
  awaited: z.array(z.string()),
});

export type Place = z.infer<typeof place>;
export type SweepCursor = z.infer<typeof sweepCursor>;

/** The sweep of a stream that begins at `since`. Its late entries are looked for from `from` on. */
export function sweepFrom(from: number, since: number | null = from): SweepCursor {
  return { since, final: { time: from }, next: { time: from }, newest: from, awaited: [] };
}

/** How many seconds of the stream are due for their last reading. */
export const dueSeconds = ({ final }: SweepCursor, now: number): number => now - MAX_LATENESS - final.time;

export const isOverdue = (cursor: SweepCursor, now: number): boolean => dueSeconds(cursor, now) > OVERDUE;

/** Where the next page is read. */
export function nextPlace(cursor: SweepCursor, now: number): Place {
  const { final, next } = cursor;
  return dueSeconds(cursor, now) > URGENT || next.time < final.time ? final : next;
}

/** Returns the cursor after the stream was read from the second `from` up to `to`, no earlier than `now`. */
export function afterReading(cursor: SweepCursor, from: number, to: Place, now: number): SweepCursor {
  const horizon = now - MAX_LATENESS;
  const reached = to.time <= horizon ? to : { time: horizon };
  return from <= cursor.final.time && reached.time >= cursor.final.time ? { ...cursor, final: reached } : cursor;
}

/** Returns the cursor after a clock that was ahead has been put right. Nothing since the newest entry can be taken as read. */
export function rewound(cursor: SweepCursor, now: number): SweepCursor {
  const newest = Math.min(cursor.newest, now);
  const final = { time: Math.min(cursor.final.time, Math.max(newest - MAX_LATENESS, cursor.since ?? 0)) };
  return { ...cursor, final, next: final, newest };
}
