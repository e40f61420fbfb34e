// Files are imported in any order, and an older version of a STIX indicator must not undo a newer one, or its revocation.
import type { Sql } from '../../backends/database/database.js';
import { queryInChunks } from '../../backends/database/by-index.js';
import { chunks } from '../../core/collections.js';
import { isoTime } from '../../core/time.js';
import { epochMs } from '../../core/time-sql.js';
import type { ListingRow } from '../../sources/feeds/listings.js';
import type { Reading, Statement } from '../../sources/feeds/statement.js';

const ROWS_IN_A_PAGE = 5000;

const VERSIONS = `SELECT entry, ${epochMs('max(last_seen)')} AS ms FROM threatweir.listings
  WHERE entry = ANY ($1) AND source = $2 GROUP BY entry HAVING max(last_seen) IS NOT NULL`;

/** Moves the entries of which the source has a later version to the reading's `unusable`, and forgets the revocations that are on record. */
export async function dropOlderVersions(sql: Sql, source: string, { entries, revoked, unusable }: Reading): Promise<void> {
  if (entries.has('')) return;
  for (const { entry, ms } of await queryInChunks<{ entry: string; ms: number }>(sql, VERSIONS, entries.keys(), source)) {
    const statement = entries.get(entry)?.[0] ?? revoked?.get(entry);
    const versionMs = Math.round((statement?.last_seen ?? Infinity) * 1000);
    if (versionMs <= ms) revoked?.delete(entry);
    if (!statement || versionMs >= ms) continue;
    entries.delete(entry);
    unusable.push({ text: statement.value, reason: 'A later version of this indicator has been imported' });
  }
}

/** The removals, each with the version that revokes it; and then one for each revoked indicator that was never listed. */
export function* withRevocations(
  removals: Iterable<ListingRow[]>,
  { revoked = new Map<string, Statement>() }: Reading,
  by: Pick<ListingRow, 'source' | 'author' | 'is_private'>,
): Generator<ListingRow[]> {
  const versionOf = (entry: string): string | null => {
    const seconds = revoked.get(entry)?.last_seen;
    return seconds === undefined ? null : isoTime(seconds);
  };
  const unlisted = new Map(revoked);
  for (const rows of removals) {
    for (const { entry } of rows) unlisted.delete(entry);
    yield rows.map((row) => ({ ...row, last_seen: versionOf(row.entry) }));
  }
  const rows = Array.from(unlisted, ([entry, { type, value, tlp = null }]): ListingRow => ({
    ...{ ...by, entry, type, value, tlp, action: 'remove', listed_at: new Date().toISOString(), last_seen: versionOf(entry) },
    ...{ sha256: null, md5: null, host: null, verdict: null, families: [], actors: [], is_relayed: false },
    ...{ first_seen: null, expires_at: null, reason: null },
  }));
  yield* chunks(rows, ROWS_IN_A_PAGE);
}
