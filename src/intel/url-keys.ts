// Finds the bad URLs that are the same as a given one, or near to it. A trigger puts each bad URL in `url_keys`, without its key.
import type { Database, Sql } from '../backends/database/database.js';
import { chunks, groupBy } from '../core/collections.js';
import { canonicalise, compareUrls, nearKeys, urlKey, type CanonicalUrl } from '../core/url-key.js';

export interface SimilarUrl {
  /** As it is stored. */
  url: string;
  level: 'exact' | 'near';
}

interface KnownUrl {
  url: string;
  canonical: CanonicalUrl;
}

const URLS_AT_ONCE = 2000;

const UNKEYED = 'FROM threatweir.url_keys WHERE url_key IS NULL';
const BY_KEY = 'SELECT url FROM threatweir.url_keys WHERE url_key = ANY ($1)';
const IS_CATCHING_UP = "EXISTS (SELECT FROM threatweir.catch_ups WHERE name = 'url_keys')";

/** A URL that has yet to get its key is found by its host, so that a search never depends on how far that work has come. */
const BY_KEY_OR_HOST = `${BY_KEY}
  UNION ALL SELECT url ${UNKEYED} AND (host = ANY ($2) OR host IS NULL)
  UNION ALL SELECT url FROM threatweir.url_reports WHERE ${IS_CATCHING_UP} AND host = ANY ($2) AND verdict IN ('malicious', 'suspicious')`;

/** The stored URLs that may be similar to `urls`, by their keys. */
async function candidates(sql: Sql, urls: string[], keys: string[]): Promise<Map<string, KnownUrl[]>> {
  // The row of null says that some URL lacks its key.
  let rows = await sql.query<{ url: string }>(
    `${BY_KEY} UNION ALL SELECT NULL WHERE ${IS_CATCHING_UP} OR EXISTS (SELECT ${UNKEYED})`,
    [keys],
  );
  if (rows.some(({ url }) => url === null))
    rows = await sql.query(BY_KEY_OR_HOST, [keys, [...new Set(urls.map((url) => canonicalise(url).host))]]);
  const stored = [...new Set(rows.map(({ url }) => url))].sort().map((url) => ({ url, canonical: canonicalise(url) }));
  return groupBy(stored, ({ canonical }) => urlKey(canonical));
}

/** For each of `urls` that has any, the stored URLs that were ever reported as bad and are the same. With `near`, those that are near too. */
export async function similarUrls(sql: Sql, urls: Iterable<string>, near: boolean): Promise<Map<string, SimilarUrl[]>> {
  const keysOf = (url: CanonicalUrl): string[] => (near ? [...new Set(nearKeys(url))] : [urlKey(url)]);
  const wanted = Array.from(urls, (given) => ({ given, keys: keysOf(canonicalise(given)) }));
  const found = new Map<string, SimilarUrl[]>();
  for (const some of chunks(wanted, URLS_AT_ONCE, ({ keys }) => keys.length)) {
    const byKey = await candidates(
      sql,
      some.map(({ given }) => given),
      some.flatMap(({ keys }) => keys),
    );
    for (const { given, keys } of byKey.size > 0 ? some : []) {
      if (!keys.some((key) => byKey.has(key))) continue;
      const canonical = canonicalise(given);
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
  if ((await database.query(`SELECT ${UNKEYED} LIMIT 1`)).length === 0) return false;
  return database.transaction(async (sql) => {
    const rows = await sql.query<{ url_digest: string; url: string }>(
      `SELECT url_digest, url ${UNKEYED} LIMIT ${URLS_AT_ONCE} FOR UPDATE SKIP LOCKED`,
    );
    await sql.query(
      'UPDATE threatweir.url_keys SET url_key = key FROM unnest($1::text[], $2::text[]) AS keyed (digest, key) WHERE url_digest = digest',
      [rows.map(({ url_digest }) => url_digest), rows.map(({ url }) => urlKey(canonicalise(url)))],
    );
    return rows.length === URLS_AT_ONCE;
  });
}
