import { z } from 'zod';
import { LISTINGS, readListing, type ListingType } from '../api/cloud/listings.js';
import { readUsage, type Figure } from '../api/cloud/usage-documents.js';
import { firstDayOf } from '../core/calendar.js';
import { draft } from '../records/kind.js';
import type { RawPage } from '../records/page.js';
import { accountChanges, usage } from '../records/usage.js';
import { withDropped, type Outcome } from './transform.js';

/** `changed` names the parts of the page that are new, each with its `reported_at`. */
const changes = z.object({ account: z.string(), changed: z.array(z.tuple([z.string(), z.string()])) });

const usageContext = changes.extend({
  username: z.string().nullable(),
  period: z.enum(['day', 'month']),
  from: z.string(),
  to: z.string(),
});
const listingContext = changes.extend({ type: z.enum(Object.keys(LISTINGS) as ListingType[]) });

const NO_USAGE = { product_code: null, product_name: null, queries: 0, used_bytes: null, allocation: [], extra: null };

export function usagePage({ context, lenient, ...page }: RawPage): Outcome[] {
  const { account, username, changed, ...range } = usageContext.parse(context);
  const { period } = range;
  const readings = readUsage(page, range, lenient);
  return changed.flatMap(([key, reported_at]): Outcome[] => {
    const { value, problem, payload = null } = readings.get(key) ?? {};
    // A snapshot that lacked a product would imply that the product was not used, so one invalid product rejects all of it.
    if (!value) return [{ reason: `Invalid usage report: ${problem}`, payload }];
    const figures: (Figure | (typeof NO_USAGE & { dropped?: never }))[] = value.length > 0 ? value : [NO_USAGE];
    const day = period === 'day' ? key : firstDayOf(key);
    const snapshot = { account, period, day, username, reported_at, snapshot_rows: figures.length };
    return figures.map(({ dropped, ...figure }) => withDropped(draft(usage, { ...snapshot, ...figure }), dropped));
  });
}

export function accountListing({ context, lenient, ...page }: RawPage): Outcome[] {
  const { account, type, changed } = listingContext.parse(context);
  const { entries, mendedKeys } = readListing(type, page, lenient);
  return changed.map(([archivedKey, reported_at]) => {
    const key = mendedKeys.get(archivedKey) ?? archivedKey;
    const { value, dropped, problem, payload = null } = entries.get(key) ?? {};
    return value
      ? withDropped(draft(accountChanges, { account, type, key, reported_at, data: value }), dropped)
      : { reason: `Invalid entry among the ${type}: ${problem}`, payload };
  });
}

export function accountRemovals({ context }: RawPage): Outcome[] {
  const { account, type, changed } = listingContext.parse(context);
  return changed.map(([key, reported_at]) => draft(accountChanges, { account, type, key, reported_at, data: null }));
}
