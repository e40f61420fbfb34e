// Finds the bad URLs that are the same as a given one, or near to it. A trigger puts each bad URL in `url_keys`, without its key.
import type { Database, Sql } from '../backends/database/database.js';
import { chunks, groupBy } from '../core/collections.js';
import { canonicalise, compareUrls, nearKeys, urlKey } from '../core/url-key.js';

export interface SimilarUrl {
  /** As it is stored. */
  url: string;
  level: 'exact' | 'near';
}

const URLS_AT_ONCE = 2000;

/** A URL that has yet to get its key is found by its host, so that a search never depends on how far that work has come. */
const CANDIDATES = `
  SELECT url FROM threatweir.url_keys WHERE url_key = ANY ($1)
  UNION ALL SELECT url FROM threatweir.url_keys WHERE url_key IS NULL AND (host = ANY ($2) OR host IS NULL)
  UNION ALL SELECT url FROM threatweir.url_reports
    WHERE EXISTS (SELECT FROM threatweir.catch_ups WHERE name = 'url_keys') AND host = ANY ($2) AND verdict IN ('malicious', 'suspicious')`;

/** For each of `urls` that has any, the stored URLs that were ever reported as bad and are the same. With `near`, those that are near too. */
export async function similarUrls(sql: Sql, urls: Iterable<string>, near: boolean): Promise<Map<string, SimilarUrl[]>> {
  const wanted = Array.from(urls, (given) => {
    const canonical = canonicalise(given);
    return { given, canonical, keys: near ? [...new Set(nearKeys(canonical))] : [urlKey(canonical)] };
  });
  const found = new Map<string, SimilarUrl[]>();
  for (const some of chunks(wanted, URLS_AT_ONCE, ({ keys }) => keys.length)) {
    const hosts = [...new Set(some.map(({ canonical }) => canonical.host))];
    const rows = await sql.query<{ url: string }>(CANDIDATES, [some.flatMap(({ keys }) => keys), hosts]);
    if (rows.length === 0) continue;
    const stored = [...new Set(rows.map(({ url }) => url))].sort().map((url) => ({ url, canonical: canonicalise(url) }));
    const byKey = groupBy(stored, ({ canonical }) => urlKey(canonical));
    for (const { given, canonical, keys } of some) {
      const similar = keys
        .flatMap((key) => byKey.get(key) ?? [])
        .flatMap((known) => {
          const level = compareUrls(canonical, known.canonical);
          return level === 'exact' || (level && near) ? { url: known.url, level } : [];
        });
      if (similar.length > 0) found.set(given, similar);
    }
  }
  return found;
}

/** Gives some of the URLs that lack a key theirs. Resolves to whether more may be waiting. */
export async function addUrlKeys(database: Database): Promise<boolean> {
  const unkeyed = 'FROM threatweir.url_keys WHERE url_key IS NULL';
  if ((await database.query(`SELECT ${unkeyed} LIMIT 1`)).length === 0) return false;
  return database.transaction(async (sql) => {
    const rows = await sql.query<{ url_digest: string; url: string }>(
      `SELECT url_digest, url ${unkeyed} LIMIT ${URLS_AT_ONCE} FOR UPDATE SKIP LOCKED`,
    );
    await sql.query(
      'UPDATE threatweir.url_keys SET url_key = key FROM unnest($1::text[], $2::text[]) AS keyed (digest, key) WHERE url_digest = digest',
      [rows.map(({ url_digest }) => url_digest), rows.map(({ url }) => urlKey(canonicalise(url)))],
    );
    return rows.length === URLS_AT_ONCE;
  });
}
