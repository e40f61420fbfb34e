import type { Sql } from '../backends/database/database.js';
import { groupBy } from '../core/collections.js';
import { hashTypeOf } from '../core/hashes.js';
import { isWorse } from '../records/verdict.js';
import { assess, type Indicator } from './indicator.js';
import { readAllowEntries, fileSightings, resolveHashes, servedFiles, urlSightings } from './sightings.js';

export interface IndicatorOptions {
  /** How long an indicator stays active after it was last seen, in seconds. */
  active_for: number;
  /** Whether to include the findings of our own Workers. */
  private: boolean;
}

export function splitValues(values: Iterable<string>): { hashes: string[]; urls: string[] } {
  const split = groupBy(new Set(values), (value) => hashTypeOf(value) !== undefined);
  return { hashes: split.get(true) ?? [], urls: split.get(false) ?? [] };
}

/** Returns the indicator of each subject (a file's main hash, or a URL). A subject without sightings is left out. */
export async function readIndicators(
  sql: Sql,
  subjects: Iterable<string>,
  options: IndicatorOptions,
): Promise<Map<string, Indicator>> {
  const { hashes, urls } = splitValues(subjects);
  const all = [...(await fileSightings(sql, hashes)), ...(await urlSightings(sql, urls))];
  const bySubject = groupBy(all, ({ subject }) => subject);
  const files = groupBy(
    await servedFiles(
      sql,
      urls.filter((url) => bySubject.has(url)),
    ),
    ({ url }) => url,
  );
  // A file is allow-listed if any of its hashes is, even one that only a Worker has reported.
  const namesOf = (sightings: typeof all): string[] =>
    sightings.flatMap(({ subject, sha256, md5 }) => [subject, sha256 ?? subject, md5 ?? subject]);
  const allowed = new Map(
    (await readAllowEntries(sql, new Set(namesOf(all)))).map((allowEntry) => [allowEntry.value, allowEntry]),
  );
  const indicators = new Map<string, Indicator>();
  for (const [subject, ownSightings] of bySubject) {
    const sightings = ownSightings.filter(({ source }) => options.private || source !== 'workers');
    const allowEntry = namesOf(ownSightings)
      .map((name) => allowed.get(name))
      .find(Boolean);
    if (sightings.length > 0)
      indicators.set(subject, assess(subject, { sightings, files: files.get(subject) ?? [], allowEntry }, options.active_for));
  }
  return indicators;
}

/** Returns the candidate with the worst verdict. A tie goes to the one that stays active longest. */
export function mostSevere(candidates: (Indicator | undefined)[]): Indicator | undefined {
  const isMoreSevere = (a: Indicator, b: Indicator): boolean =>
    a.verdict === b.verdict ? (a.active_until ?? '') > (b.active_until ?? '') : isWorse(a.verdict, b.verdict);
  return candidates.reduce((best, next) => (next && (!best || isMoreSevere(next, best)) ? next : best), undefined);
}

/** Returns the indicator of each value, which is any of a file's hashes or a normalised URL. */
export async function findIndicators(
  sql: Sql,
  values: Iterable<string>,
  options: IndicatorOptions,
): Promise<Map<string, Indicator>> {
  const { hashes, urls } = splitValues(values);
  const links = [...(await resolveHashes(sql, hashes)), ...urls.map((url) => ({ hash: url, subject: url }))];
  const indicators = await readIndicators(
    sql,
    links.map(({ subject }) => subject),
    options,
  );
  const found = new Map<string, Indicator>();
  for (const { hash, subject } of links) {
    const indicator = mostSevere([found.get(hash), indicators.get(subject)]);
    if (indicator) found.set(hash, indicator);
  }
  return found;
}
