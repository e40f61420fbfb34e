import type { Sql } from '../backends/database/database.js';
import { groupBy } from '../core/collections.js';
import { hashTypeOf, isEmptyFileHash } from '../core/hashes.js';
import { isWorse } from '../records/verdict.js';
import type { History } from '../lake/history/past.js';
import { assess, type Indicator, type IndicatorInputs } from './indicator.js';
import { readAllowEntries, fileSightings, resolveHashes, servedFiles, urlSightings, type Sighting } from './sightings.js';

export interface IndicatorOptions {
  /** How long an indicator stays active after it was last seen, in seconds. */
  active_for: number;
  /** Whether to include the findings of our own Workers. */
  private: boolean;
  /** With it, the lake is searched too. */
  history?: History;
}

export function splitValues(values: Iterable<string>): { hashes: string[]; urls: string[] } {
  const split = groupBy(new Set(values), (value) => hashTypeOf(value) !== undefined);
  return { hashes: split.get(true) ?? [], urls: split.get(false) ?? [] };
}

/** The subjects that these hashes and URLs stand for. The allow-list may name a file by any of its hashes. */
export async function subjectsOf(sql: Sql, values: string[]): Promise<string[]> {
  const { hashes, urls } = splitValues(values);
  const others = await resolveHashes(
    sql,
    hashes.filter(({ length }) => length !== 40),
  );
  return [...new Set([...hashes, ...others.map(({ subject }) => subject), ...urls])];
}

/** A file is allow-listed if any of its hashes is, even one that only a Worker has reported. */
function namesOf(sightings: Sighting[]): string[] {
  const names = new Set<string>();
  for (const { subject, sha256, md5 } of sightings)
    names
      .add(subject)
      .add(sha256 ?? subject)
      .add(md5 ?? subject);
  return [...names];
}

/** The sightings of those files that a public source has seen. Most of the Workers' files are not among them. */
async function ofPublicFiles(sql: Sql, hashes: string[]): Promise<Sighting[]> {
  const seen = await fileSightings(sql, hashes, 'public');
  return seen.concat(await fileSightings(sql, new Set(seen.map(({ subject }) => subject)), 'private'));
}

/** The sightings that only the lake has. Those of our Workers are among them. */
async function pastSightings(sql: Sql, subjects: string[], history: History): Promise<Sighting[]> {
  const found = new Map([...(await history(subjects))].filter(([, events]) => events.length > 0));
  const [{ hashes, urls }, events] = [splitValues(found.keys()), [...found.values()].flat()];
  return [...(await fileSightings(sql, hashes, 'all', events)), ...(await urlSightings(sql, urls, events))];
}

const newestFirst = (a: Sighting, b: Sighting): number =>
  a.source.localeCompare(b.source) || Number(b.said_at) - Number(a.said_at);

/** Reads what is known of each subject (a file's main hash, or a URL). A subject without sightings is left out. */
export async function readInputs(
  sql: Sql,
  subjects: Iterable<string>,
  withPrivate: boolean,
  history?: History,
): Promise<Map<string, IndicatorInputs>> {
  const { hashes, urls } = splitValues(subjects);
  const past = history ? await pastSightings(sql, [...hashes.filter((hash) => !isEmptyFileHash(hash)), ...urls], history) : [];
  const all = [
    ...(await (withPrivate ? fileSightings(sql, hashes, 'all') : ofPublicFiles(sql, hashes))),
    ...(await urlSightings(sql, urls)),
    ...past,
  ];
  if (past.length > 0) all.sort(newestFirst);
  const bySubject = groupBy(all, ({ subject }) => subject);
  const files = groupBy(
    await servedFiles(
      sql,
      urls.filter((url) => bySubject.has(url)),
    ),
    ({ url }) => url,
  );
  const allowed = new Map((await readAllowEntries(sql, namesOf(all))).map((allowEntry) => [allowEntry.value, allowEntry]));
  const inputs = new Map<string, IndicatorInputs>();
  for (const [subject, ownSightings] of bySubject) {
    const sightings = ownSightings.filter(({ source }) => withPrivate || source !== 'workers');
    const allowedName = allowed.size > 0 ? namesOf(ownSightings).find((name) => allowed.has(name)) : undefined;
    if (sightings.length > 0)
      inputs.set(subject, { sightings, files: files.get(subject) ?? [], allowEntry: allowed.get(allowedName ?? '') });
  }
  return inputs;
}

export function assessAll(inputs: Map<string, IndicatorInputs>, activeSeconds: number): Map<string, Indicator> {
  return new Map(Array.from(inputs, ([subject, known]) => [subject, assess(subject, known, activeSeconds)]));
}

/** Returns the indicator of each subject that has sightings. */
export async function readIndicators(
  sql: Sql,
  subjects: Iterable<string>,
  options: IndicatorOptions,
): Promise<Map<string, Indicator>> {
  return assessAll(await readInputs(sql, subjects, options.private, options.history), options.active_for);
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
  const past = (await options.history?.(hashes.filter((hash) => !isEmptyFileHash(hash)))) ?? [];
  const pastLinks = [...past].flatMap(([hash, events]) => events.map(({ subject }) => ({ hash, subject })));
  const links = [...(await resolveHashes(sql, hashes)), ...pastLinks, ...urls.map((url) => ({ hash: url, subject: url }))];
  const inputs = await readInputs(
    sql,
    links.map(({ subject }) => subject),
    options.private,
    options.history,
  );
  const indicators = assessAll(inputs, options.active_for);
  const found = new Map<string, Indicator>();
  for (const { hash, subject } of links) {
    // That a hash belongs to a public file is private, if only a Worker has said so.
    if (!options.private && !namesOf(inputs.get(subject)?.sightings ?? []).includes(hash)) continue;
    const indicator = mostSevere([found.get(hash), indicators.get(subject)]);
    if (indicator) found.set(hash, indicator);
  }
  return found;
}
