// Reads what a source of listings has last said of each value.
import { inIndexOrder } from '../../backends/database/by-index.js';
import type { Database } from '../../backends/database/database.js';
import { chunks } from '../../core/collections.js';
import { epochMs } from '../../core/time-sql.js';
import type { Envelope } from '../../records/kind.js';
import { LISTS_ALLOWED, type Listing } from '../../records/listing.js';

export type ListingRow = Omit<Listing, keyof Envelope>;

/** The latest listing of an entry and a value, which may be a removal. */
export interface Held extends Omit<ListingRow, 'source' | 'first_seen' | 'last_seen' | 'listed_at' | 'expires_at'> {
  listedMs: number;
  expiresMs: number | null;
  firstSeenMs: number | null;
  lastSeenMs: number | null;
  /** Its place in its entry. */
  last: string;
}

const ENTRIES_AT_ONCE = 1000;
const ROWS_AT_ONCE = 10_000;
const LOWEST_HASH = -(2n ** 63n);

const NEXT_PART = `
  SELECT DISTINCT ON (entry, hash, value COLLATE "C", ${LISTS_ALLOWED})
    entry, hash::text AS last, action, type, value, sha256, md5, host, verdict, families, actors, tlp, is_private, is_relayed, reason, author,
    ${epochMs('first_seen')} AS "firstSeenMs", ${epochMs('last_seen')} AS "lastSeenMs",
    ${epochMs('listed_at')} AS "listedMs", ${epochMs('expires_at')} AS "expiresMs"
  FROM unnest($2::text[], $3::text[]::bigint[]) AS place (id, after), LATERAL (
    SELECT *, hashtextextended(value, 0) AS hash FROM threatweir.listings
    WHERE source = $1 AND entry = place.id AND hashtextextended(value, 0) > place.after
    ORDER BY hash FETCH FIRST ${ROWS_AT_ONCE} ROWS WITH TIES) AS part
  ORDER BY entry, hash, value COLLATE "C", ${LISTS_ALLOWED}, listed_at DESC, event_id DESC`;

/** The latest listings of these entries, in parts. A value has one for `add` and `remove`, and one for `allow` and `disallow`. */
export async function* readHeld(database: Database, source: string, entries: Iterable<string>): AsyncGenerator<Held[]> {
  for (const some of chunks(entries, ENTRIES_AT_ONCE)) {
    let places = new Map(some.map((entry) => [entry, String(LOWEST_HASH)]));
    while (places.size > 0) {
      const rows = await inIndexOrder<Held>(database, NEXT_PART, [source, [...places.keys()], [...places.values()]]);
      places = new Map(rows.map(({ entry, last }) => [entry, last]));
      yield rows;
    }
  }
}

export const isListed = ({ action }: Held): boolean => action === 'add' || action === 'allow';

const ENTRIES = 'SELECT DISTINCT entry AS id FROM threatweir.listings WHERE source = $1';

/** All the listings of a source that have not been removed, expired ones too, in parts. */
export async function* readStanding(database: Database, source: string): AsyncGenerator<Held[]> {
  const entries = (await inIndexOrder<{ id: string }>(database, ENTRIES, [source])).map(({ id }) => id);
  for await (const part of readHeld(database, source, entries)) yield part.filter(isListed);
}

/** A condition on a row `listing`: that it is in force. `isForFew` has Postgres look up each row, and not join them all. */
export const inForce = (
  isForFew: boolean,
): string => `action IN ('add', 'allow') AND coalesce(expires_at > now(), true) AND NOT EXISTS (
  SELECT FROM threatweir.listings
  WHERE source = listing.source AND entry = listing.entry AND hashtextextended(value, 0) = hashtextextended(listing.value, 0) AND value = listing.value
    AND (${LISTS_ALLOWED}) = (listing.action = 'allow') AND (listed_at, event_id) > (listing.listed_at, listing.event_id)${isForFew ? ' OFFSET 0' : ''})`;

/** Whether a listing of the source `$1` that meets `condition` is in force. The first that is found ends the search. */
const hasInForce = (condition = 'true'): string =>
  `EXISTS (SELECT FROM threatweir.listings AS listing WHERE source = $1 AND ${condition} AND ${inForce(true)})`;

export async function listsAnything(database: Database, source: string): Promise<boolean> {
  return (await inIndexOrder(database, `SELECT WHERE ${hasInForce()}`, [source])).length > 0;
}

/** Whether an operator has withdrawn the last of a source's listings since then. Only an operator's rows have an author. */
export async function wasEmptiedSince(database: Database, source: string, sinceMs: number): Promise<boolean> {
  if (await listsAnything(database, source)) return false;
  const select =
    'SELECT FROM threatweir.listings WHERE source = $1 AND author IS NOT NULL AND listed_at >= to_timestamp($2) LIMIT 1';
  return (await inIndexOrder(database, select, [source, sinceMs / 1000])).length > 0;
}

/** The ids of a source's entries that have a listing in force. */
export async function heldEntries(database: Database, source: string): Promise<string[]> {
  const select = `SELECT id FROM (${ENTRIES} OFFSET 0) AS entries
    WHERE (SELECT ${hasInForce('entry = entries.id')} OFFSET 0)`;
  return (await inIndexOrder<{ id: string }>(database, select, [source])).map(({ id }) => id);
}
