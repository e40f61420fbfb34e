// Finds the URLs that are the same as a given one, or near to it. A trigger puts each URL that has a verdict or an allow decision in
// `url_keys`, and the store's writer adds its key.
import type { Sql } from '../backends/database/database.js';
import { chunks, groupBy } from '../core/collections.js';
import {
  canonicalise,
  canonicalText,
  compareDecoded,
  compareUrls,
  escapedAgain,
  nearKeys,
  urlKey,
  type CanonicalUrl,
} from '../core/url-key.js';
import { digest } from '../records/kind.js';

export interface SimilarUrl {
  /** As it is stored. */
  url: string;
  level: 'exact' | 'near';
  /** Set if it has that level only once it is decoded, as some sensors write URLs. */
  isDecoded?: true;
}

/** URLs by their keys. */
type KnownUrls = Map<string, { url: string; canonical: CanonicalUrl }[]>;

interface Wanted {
  given: string;
  keys: string[];
}

const URLS_AT_ONCE = 2000;

const UNKEYED = 'FROM threatweir.url_keys WHERE url_key IS NULL';
const BY_KEY = 'SELECT url FROM threatweir.url_keys WHERE url_key = ANY ($1)';

export function knownUrls(urls: Iterable<string>): KnownUrls {
  const known = [...new Set(urls)].sort().map((url) => ({ url, canonical: canonicalise(url) }));
  return groupBy(known, ({ canonical }) => urlKey(canonical));
}

/** The stored URLs that may be similar to the given ones, by their keys. */
async function candidates(sql: Sql, wanted: Wanted[]): Promise<KnownUrls> {
  const keys = wanted.flatMap((one) => one.keys);
  // The row of null says that some URL lacks its key. That one is found by its host, so a search never waits for the writer.
  let rows = await sql.query<{ url: string }>(`${BY_KEY} UNION ALL SELECT NULL WHERE EXISTS (SELECT ${UNKEYED})`, [keys]);
  if (rows.some(({ url }) => url === null)) {
    const hosts = [...new Set(wanted.map(({ given }) => canonicalise(given).host))];
    rows = await sql.query(`${BY_KEY} UNION ALL SELECT url ${UNKEYED} AND (host = ANY ($2) OR host IS NULL)`, [keys, hosts]);
  }
  return knownUrls(rows.map(({ url }) => url));
}

/** The stored URLs that have the key of one of these. Among them are all that differ from one only in scheme, user, fragment or letter case. */
export async function urlsWithSameKey(sql: Sql, urls: string[]): Promise<string[]> {
  const wanted = urls.map((given) => ({ given, keys: [urlKey(canonicalise(given))] }));
  return [...(await candidates(sql, wanted)).values()].flat().map(({ url }) => url);
}

/** The keys under which the URLs that are the same as `url` are known. With `near`, those that are near too. */
export function keysToSeek(url: string, near: boolean): string[] {
  const [canonical, whole] = [canonicalise(url), escapedAgain(url)];
  const keys = near ? nearKeys(canonical) : [urlKey(canonical)];
  if (whole !== url) keys.push(urlKey(canonicalise(whole)));
  return keys.length > 1 ? [...new Set(keys)] : keys;
}

/** The known URLs that are the same as `given`, or with `near` are near to it. `keys` are its `keysToSeek`. */
export function similarAmong(known: KnownUrls, { given, keys }: Wanted, near: boolean): SimilarUrl[] {
  if (!keys.some((key) => known.has(key))) return [];
  const seen = canonicalise(given);
  return keys
    .flatMap((key) => known.get(key) ?? [])
    .flatMap(({ url, canonical }): SimilarUrl | [] => {
      const plain = compareUrls(seen, canonical);
      const decoded = plain !== 'exact' && /[%+]/.test(url) ? compareDecoded(given, url) : undefined;
      const level = decoded === 'exact' ? decoded : (plain ?? decoded);
      if (!level || (level === 'near' && !near)) return [];
      return level === plain ? { url, level } : { url, level, isDecoded: true };
    });
}

/** For each of a log's `urls` that has any, the stored URLs that are the same. With `near`, those that are near too. */
export async function similarUrls(sql: Sql, urls: Iterable<string>, near: boolean): Promise<Map<string, SimilarUrl[]>> {
  const wanted = Array.from(urls, (given) => ({ given, keys: keysToSeek(given, near) }));
  const found = new Map<string, SimilarUrl[]>();
  for (const some of chunks(wanted, URLS_AT_ONCE, ({ keys }) => keys.length)) {
    const known = await candidates(sql, some);
    for (const one of some) {
      const similar = similarAmong(known, one, near);
      if (similar.length > 0) found.set(one.given, similar);
    }
  }
  return found;
}

/** The same for URLs that a user gave. No sensor has decoded those, so an escaped separator never equals the separator. */
export async function similarToGiven(sql: Sql, urls: Iterable<string>, near: boolean): Promise<Map<string, SimilarUrl[]>> {
  const found = await similarUrls(sql, urls, near);
  return new Map(Array.from(found, ([given, similar]) => [given, similar.filter(({ isDecoded }) => !isDecoded)]));
}

/** Gives those of these URLs that lack a key theirs. */
export async function addUrlKeys(sql: Sql, urls: (string | null)[]): Promise<void> {
  const digests = urls.flatMap((url) => (url === null ? [] : digest(url)));
  const select = `SELECT url_digest, url ${UNKEYED} AND url_digest = ANY ($1)`;
  const rows = await sql.query<{ url_digest: string; url: string }>(select, [digests]);
  const forms = rows.map(({ url }) => canonicalise(url));
  await sql.query(
    `UPDATE threatweir.url_keys SET url_key = key, canonical = keyed.canonical
     FROM unnest($1::text[], $2::text[], $3::uuid[]) AS keyed (digest, key, canonical) WHERE url_digest = digest`,
    [rows.map(({ url_digest }) => url_digest), forms.map(urlKey), forms.map((form) => digest(canonicalText(form)))],
  );
}
