// Finds the indicators of given values. It runs the store's rule on their sightings, so it never has to wait for the store's writer.
import { queryInChunks } from '../backends/database/by-index.js';
import type { Sql } from '../backends/database/database.js';
import { isEmptyFileHash } from '../core/hashes.js';
import { pastParameter, type History, type PastSighting } from '../lake/history/past.js';
import { SUBJECT_TYPES, type SubjectType } from '../records/sighting.js';
import { isWorse } from '../records/verdict.js';
import { factColumns, toIndicator, uuidOf, type FactsRow, type Indicator } from './indicator.js';
import { MODULES } from './subjects/index.js';

export interface IndicatorOptions {
  /** How long an indicator stays active after it was last seen, in seconds. */
  active_for: number;
  /** Whether private sightings count, such as those of our own Workers. */
  private: boolean;
  /** With it, the lake is searched too. */
  history?: History;
}

export interface Found extends Indicator {
  /** The value under which the allow-list has it. */
  allowedAs: string | null;
  /** Its sightings that came from the lake. */
  past: PastSighting[];
}

type Values = Partial<Record<SubjectType, Iterable<string>>>;

async function readPast(options: IndicatorOptions, values: string[]): Promise<Map<string, PastSighting[]>> {
  const found = (await options.history?.(values.filter((value) => !isEmptyFileHash(value)))) ?? [];
  return new Map(Array.from(found, ([value, past]) => [value, past.filter(({ is_private }) => options.private || !is_private)]));
}

/** The indicators of these subjects. One without sightings is left out. */
export async function assess(sql: Sql, type: SubjectType, subjects: string[], options: IndicatorOptions): Promise<Found[]> {
  const past = await readPast(options, subjects);
  const select = `SELECT value, allowed, ${factColumns('facts')} FROM threatweir.assess_${type}($1, $2, $3::text::jsonb)
    WHERE (facts).sources IS NOT NULL`;
  const given = pastParameter([...past.values()].flat());
  const rows = await queryInChunks<FactsRow & { allowed: string | null }>(sql, select, subjects, options.private, given);
  return rows.map((row) => {
    const indicator = toIndicator(Object.assign(row, { type, id: uuidOf(row.value) }), options.active_for);
    return Object.assign(indicator, { allowedAs: row.allowed, past: past.get(row.value) ?? [] });
  });
}

/** Returns the candidate with the worst verdict. A tie goes to the one that stays active longest. */
export function mostSevere<T extends Indicator>(candidates: (T | undefined)[]): T | undefined {
  const isMoreSevere = (a: T, b: T): boolean =>
    a.verdict === b.verdict ? (a.active_until ?? '') > (b.active_until ?? '') : isWorse(a.verdict, b.verdict);
  return candidates.reduce((best, next) => (next && (!best || isMoreSevere(next, best)) ? next : best), undefined);
}

/** Returns the indicator of each value that has one. A file is given by any of its hashes, and a URL in its stored form. */
export async function findIndicators(sql: Sql, values: Values, options: IndicatorOptions): Promise<Map<string, Found>> {
  const found = new Map<string, Found>();
  for (const type of SUBJECT_TYPES) {
    const wanted = [...new Set(values[type])];
    const links =
      (await MODULES[type].resolve?.(sql, wanted, options.private)) ?? wanted.map((value) => ({ value, subject: value }));
    for (const [value, past] of await readPast(options, wanted)) for (const { subject } of past) links.push({ value, subject });
    const assessed = await assess(sql, type, [...new Set(links.map(({ subject }) => subject))], options);
    const bySubject = new Map(assessed.map((indicator) => [indicator.subject.value, indicator]));
    for (const { value, subject } of links) {
      const indicator = mostSevere([found.get(value), bySubject.get(subject)]);
      if (indicator) found.set(value, indicator);
    }
  }
  return found;
}
