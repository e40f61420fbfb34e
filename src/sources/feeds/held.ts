// Reads what a source of listings has last said of each value.
import type { Database, Sql } from '../../backends/database/database.js';
import { chunks } from '../../core/collections.js';
import type { Envelope } from '../../records/kind.js';
import { LISTS_ALLOWED, type Listing } from '../../records/listing.js';

export type ListingRow = Omit<Listing, keyof Envelope>;

/** The latest listing of an entry and a value, which may be a removal. */
export interface Held extends Omit<ListingRow, 'source' | 'first_seen' | 'last_seen' | 'author' | 'listed_at' | 'expires_at'> {
  listedMs: number;
  expiresMs: number | null;
}

const ENTRIES_AT_ONCE = 1000;
const ROWS_AT_ONCE = 10_000;
const LOWEST_HASH = -(2n ** 63n);

const ms = (column: string): string => `round(date_part('epoch', ${column}) * 1000)`;

const NEXT_PART = `
  SELECT DISTINCT ON (entry, hash, value COLLATE "C", ${LISTS_ALLOWED})
    entry, hash::text AS last, action, type, value, sha256, md5, host, verdict, families, actors, tlp, is_private, is_relayed, reason,
    ${ms('listed_at')} AS "listedMs", ${ms('expires_at')} AS "expiresMs"
  FROM unnest($2::text[], $3::text[]::bigint[]) AS place (id, after), LATERAL (
    SELECT *, hashtextextended(value, 0) AS hash FROM threatweir.listings
    WHERE source = $1 AND entry = place.id AND hashtextextended(value, 0) > place.after
    ORDER BY hash FETCH FIRST ${ROWS_AT_ONCE} ROWS WITH TIES) AS part
  ORDER BY entry, hash, value COLLATE "C", ${LISTS_ALLOWED}, listed_at DESC, event_id DESC`;

/** A table that has just been filled has no statistics, and Postgres would then sort the whole list for each part. */
const IN_INDEX_ORDER = ['enable_seqscan', 'enable_bitmapscan', 'enable_sort', 'jit'].map((name) => `SET LOCAL ${name} = off;`);

/** The latest listings of these entries, in parts. A value has one for `add` and `remove`, and one for `allow` and `disallow`. */
export async function* readHeld(database: Database, source: string, entries: Iterable<string>): AsyncGenerator<Held[]> {
  for (const some of chunks(entries, ENTRIES_AT_ONCE)) {
    let places = new Map(some.map((entry) => [entry, String(LOWEST_HASH)]));
    while (places.size > 0) {
      const rows = await database.transaction(async (sql) => {
        await sql.script(IN_INDEX_ORDER.join(''));
        return sql.query<Held & { last: string }>(NEXT_PART, [source, [...places.keys()], [...places.values()]]);
      });
      places = new Map(rows.map(({ entry, last }) => [entry, last]));
      yield rows;
    }
  }
}

/** The SQL for the listings that are in force, among those that meet `condition`. */
export const inForce = (condition: string): string => `
  SELECT * FROM (
    SELECT DISTINCT ON (source, entry, hashtextextended(value, 0), ${LISTS_ALLOWED}) source, entry, action, expires_at
    FROM threatweir.listings WHERE ${condition}
    ORDER BY source, entry, hashtextextended(value, 0), ${LISTS_ALLOWED}, listed_at DESC, event_id DESC) AS latest
  WHERE action IN ('add', 'allow') AND coalesce(expires_at > now(), true)`;

/** The ids of a source's entries that have a listing in force. */
export async function heldEntries(sql: Sql, source: string): Promise<string[]> {
  const rows = await sql.query<{ entry: string }>(`SELECT DISTINCT entry FROM (${inForce('source = $1')}) AS held`, [source]);
  return rows.map(({ entry }) => entry);
}
