// The rule by which a family feed is paged. The API's own advice, to pass `time_range.to` back, stalls on a second that fills a
// whole page. Passing `to + 1` loses the rest of that second. Both lose entries that become visible late.
import { z } from 'zod';
import { FEED_MIN_AGE, FEED_PAGE_SIZE } from '../../api/cloud/family-feed.js';

/** This much of the recent past is read again by every poll, in seconds. */
export const OVERLAP = 180;

/** A safety margin in seconds, because the Date header is rounded and a request takes time to arrive. */
const CLOCK_MARGIN = 10;

/** `seen` holds this prefix plus a second once the gap for that second is recorded, so that it is recorded only once. */
const OVERFULL = 'overfull:';

export const feedCursor = z.object({
  /** The last `time_range.to`. */
  to: z.number(),
  /** Everything before this second has been read. The next poll starts here. */
  settled: z.number(),
  /** The ids that have been published at or after `settled`, each with its second. */
  seen: z.array(z.tuple([z.string(), z.number()])),
});

export type FeedCursor = z.infer<typeof feedCursor>;

export interface ServedPage {
  from: number;
  to: number;
  /** The service's clock before the request. */
  now: number;
  /** The entries in the order served. An entry without a readable time has no `second`. */
  entries: { id: string; second?: number }[];
}

export interface Advance {
  cursor: FeedCursor;
  /** The indexes of the page's entries that were published before. */
  repeats: number[];
  /** A second that may hold more entries than a request can return. */
  overfull?: number;
  /** Where the next request of this poll starts, unless the feed is caught up. */
  next?: number;
}

export function startingAt(second: number): FeedCursor {
  return { to: second, settled: second, seen: [] };
}

/** Whether the cursor was moved by a clock that was ahead of the service's present one, so that a request from it is refused. */
export const isPastPresent = ({ settled }: FeedCursor, now: number): boolean => settled > now - FEED_MIN_AGE - CLOCK_MARGIN;

export function advance(cursor: FeedCursor, { from, to, now, entries }: ServedPage, pageSize = FEED_PAGE_SIZE): Advance {
  const full = entries.length >= pageSize;
  const last = entries.findLast(({ second }) => second !== undefined && second >= from && second <= now)?.second;
  const covered = full ? Math.min(to, last ?? to) : to;
  const stuck = covered <= from;
  const reached = !stuck ? covered : full ? from + 1 : now;

  const seen = new Map(cursor.seen);
  const repeats = entries.flatMap(({ id }, index) => (seen.has(id) ? [index] : []));
  const overfull = stuck && full && !seen.has(OVERFULL + from) ? from : undefined;
  if (overfull !== undefined) seen.set(OVERFULL + from, from);

  const settled = Math.max(cursor.settled, Math.min(reached, now - OVERLAP));
  for (const { id, second = reached } of entries) {
    // The time is capped, or an entry dated in the future would stay in `seen` for ever.
    if (second >= settled) seen.set(id, Math.min(second, now + OVERLAP));
  }
  const next = reached <= now - FEED_MIN_AGE - CLOCK_MARGIN ? reached : undefined;
  return { cursor: { to, settled, seen: [...seen].filter(([, second]) => second >= settled) }, repeats, overfull, next };
}
