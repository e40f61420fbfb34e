// Sums up what is held under the name of a malware family, or under a CVE.
import { distance } from 'fastest-levenshtein';
import type { Sql } from '../backends/database/database.js';
import type { ExportFilter } from '../config/export-filter.js';
import { Failure } from '../core/failure.js';
import { inAnyScope } from '../pipeline/polling/checkpoints.js';
import { SUBJECT_TYPES, type SubjectType } from '../records/sighting.js';
import { IS_BAD, SEPARATOR, sightingsView } from '../views/sightings.js';
import { isCve } from './indicator.js';

export interface Family {
  /** As its sources spell it. */
  name: string;
  sources: string[];
  counts: Record<'files' | 'urls' | 'domains' | 'ips', number>;
  first_seen: Date | null;
  last_seen: Date | null;
  /** The hashes of the files that were seen last, the last URLs that were listed or served any of its files, and its last hosts. */
  files: string[];
  urls: string[];
  hosts: Record<'domain' | 'ip', string[]>;
}

/** Each family costs a pass over the sightings. */
export const MAX_FAMILIES = 20;

const LATEST = 10;

const badOfType = (type: SubjectType): string => `SELECT *, concat_ws(${SEPARATOR}, names, upper(cves)) AS list
  FROM ${sightingsView(type)} WHERE verdict ${IS_BAD} AND role <> 'names' AND ($2 OR NOT is_private)`;

/** The sightings that call a subject bad under the name $1, each with its own spelling of that. $2 says that private ones count. */
const NAMED = `(${SUBJECT_TYPES.map(badOfType).join(' UNION ALL ')}) AS bad,
  LATERAL (SELECT name FROM string_to_table(list, ${SEPARATOR}) AS name WHERE lower(name) = lower($1) LIMIT 1) AS spelt
  WHERE strpos(lower(list), lower($1)) > 0`;

/** How many names one filter may have. */
const MAX_FILTER_NAMES = 1000;

const isName = (word: string): boolean => /^[^\p{Cc}\p{Cs}]{1,100}$/u.test(word);

/** Which of these words may be the name of a family. */
export async function familyNames(sql: Sql, words: string[]): Promise<Set<string>> {
  const names = words.filter(isName);
  const select =
    'SELECT word FROM unnest($1::text[]) AS word WHERE EXISTS (SELECT FROM threatweir.family_names WHERE name = lower(word) COLLATE "C")';
  const held = names.length > 0 ? await sql.query<{ word: string }>(select, [names]) : [];
  return new Set([...held.map(({ word }) => word), ...names.filter(isCve)]);
}

/** Undefined if nothing has been called bad under this name, in any letter case. */
export async function readFamily(sql: Sql, name: string, withPrivate: boolean): Promise<Family | undefined> {
  const latest = (column: string): string =>
    `(SELECT coalesce(jsonb_agg(${column} ORDER BY at DESC NULLS LAST, ${column}), '[]') FROM (
        SELECT ${column}, max(last_seen) AS at FROM named WHERE ${column} IS NOT NULL GROUP BY 1 ORDER BY 2 DESC NULLS LAST, 1 LIMIT ${LATEST}) AS latest)`;
  const [family] = await sql.query<Family>(
    `WITH named AS MATERIALIZED (
       SELECT CASE WHEN type = 'url' THEN subject WHEN source = 'url_files' THEN origin END AS url, source, first_seen, last_seen, name,
         ${['file', 'domain', 'ip'].map((type) => `CASE type WHEN '${type}' THEN subject END AS ${type}`).join(', ')}
       FROM ${NAMED} AND role <> 'superseded')
     SELECT mode() WITHIN GROUP (ORDER BY name) AS name, jsonb_agg(DISTINCT source) AS sources,
       jsonb_build_object('files', count(DISTINCT file), 'urls', count(DISTINCT url), 'domains', count(DISTINCT domain), 'ips', count(DISTINCT ip)) AS counts,
       jsonb_build_object('domain', ${latest('domain')}, 'ip', ${latest('ip')}) AS hosts,
       min(first_seen) AS first_seen, max(last_seen) AS last_seen, ${latest('file')} AS files, ${latest('url')} AS urls
     FROM named HAVING count(*) > 0`,
    [name, withPrivate],
  );
  return family;
}

/** Whether a feed of this name has had an entry, or anything has been called bad under the name. */
async function isKnown(sql: Sql, name: string, withPrivate: boolean): Promise<boolean> {
  if (!isName(name)) return false;
  const hasRow = async (from: string, parameters: unknown[]): Promise<boolean> =>
    (await sql.query(`SELECT FROM ${from} LIMIT 1`, parameters)).length > 0;
  const polled = `threatweir.streams WHERE ${inAnyScope('family_feed')} AND lower(stream) = lower($1) AND records > 0`;
  if (await hasRow(polled, [name])) return true;
  return (await familyNames(sql, [name])).size > 0 && hasRow(NAMED, [name, withPrivate]);
}

async function similarName(sql: Sql, name: string, withPrivate: boolean): Promise<string | undefined> {
  if (!isName(name) || isCve(name)) return undefined;
  const held = await sql.query<{ name: string }>('SELECT name FROM threatweir.family_names');
  const near = held.map((row) => ({ ...row, edits: distance(name.toLowerCase(), row.name) })).filter(({ edits }) => edits <= 2);
  for (const one of near.sort((a, b) => a.edits - b.edits)) if (await isKnown(sql, one.name, withPrivate)) return one.name;
  return undefined;
}

/**
 * Refuses a filter with a name that is not known, since its empty result would read as "no threats". Without
 * `include_private`, a name that only a Worker has reported is treated like any other that is not known.
 */
export async function checkFamilies(sql: Sql, { family = [], include_private = false }: ExportFilter): Promise<void> {
  if (family.length > MAX_FILTER_NAMES) throw new Failure('usage', `A filter takes at most ${MAX_FILTER_NAMES} families`);
  for (const name of new Set(family)) {
    if (await isKnown(sql, name, include_private)) continue;
    const similar = await similarName(sql, name, include_private);
    throw new Failure('usage', `No family or CVE called ${JSON.stringify(name.slice(0, 100))} is known`, {
      remedy: similar
        ? `Did you mean ${similar}?`
        : 'Check its spelling. What only your Workers found counts only if it is included.',
    });
  }
}
