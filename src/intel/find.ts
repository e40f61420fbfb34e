import type { Sql } from '../backends/database/database.js';
import { groupBy } from '../core/collections.js';
import { hashTypeOf } from '../core/hashes.js';
import { isBad, isWorse } from '../records/verdict.js';
import { assess, type Indicator } from './indicator.js';
import { allowances, fileSightings, onceBadUrls, resolveHashes, servedFiles, urlSightings } from './sightings.js';

export interface View {
  /** In seconds. */
  active_for: number;
  /** Whether what our own Workers found is part of it. */
  private: boolean;
}

export function splitValues(values: Iterable<string>): { hashes: string[]; urls: string[] } {
  const split = groupBy(new Set(values), (value) => hashTypeOf(value) !== undefined);
  return { hashes: split.get(true) ?? [], urls: split.get(false) ?? [] };
}

/** By subject. One of which nothing is known is left out. */
export async function readIndicators(sql: Sql, subjects: Iterable<string>, view: View): Promise<Map<string, Indicator>> {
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
  // A file is allowed by any of its hashes, also one that only a Worker has reported.
  const namesOf = (sightings: typeof all): string[] =>
    sightings.flatMap(({ subject, sha256, md5 }) => [subject, sha256 ?? subject, md5 ?? subject]);
  const allowed = new Map((await allowances(sql, new Set(namesOf(all)))).map((allowance) => [allowance.value, allowance]));
  const indicators = new Map<string, Indicator>();
  for (const [subject, its] of bySubject) {
    const sightings = its.filter(({ source }) => view.private || source !== 'workers');
    const allowance = namesOf(its)
      .map((name) => allowed.get(name))
      .find(Boolean);
    if (sightings.length > 0)
      indicators.set(subject, assess(subject, { sightings, files: files.get(subject) ?? [], allowance }, view.active_for));
  }
  return indicators;
}

/** Of several that a value may stand for: the worst, and of those the one that is active longest. */
export function gravest(candidates: (Indicator | undefined)[]): Indicator | undefined {
  const outweighs = (a: Indicator, b: Indicator): boolean =>
    a.verdict === b.verdict ? (a.active_until ?? '') > (b.active_until ?? '') : isWorse(a.verdict, b.verdict);
  return candidates.reduce((best, next) => (next && (!best || outweighs(next, best)) ? next : best), undefined);
}

/** By value, which is any of a file's hashes or a normalised URL. `onlyBad` spares the work on URLs that cannot match. */
export async function findIndicators(
  sql: Sql,
  values: Iterable<string>,
  view: View,
  onlyBad = false,
): Promise<Map<string, Indicator>> {
  const { hashes, urls } = splitValues(values);
  const links = [
    ...(await resolveHashes(sql, hashes)),
    ...(onlyBad ? await onceBadUrls(sql, urls) : urls).map((url) => ({ hash: url, subject: url })),
  ];
  const indicators = await readIndicators(
    sql,
    links.map(({ subject }) => subject),
    view,
  );
  const found = new Map<string, Indicator>();
  for (const { hash, subject } of links) {
    const indicator = gravest([found.get(hash), indicators.get(subject)]);
    if (indicator && (!onlyBad || isBad(indicator.verdict))) found.set(hash, indicator);
  }
  return found;
}
