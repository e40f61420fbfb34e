// What a match adds to an event, in every format but JSON.
import { VERDICTS } from '../records/verdict.js';
import type { Field } from './extract/fields.js';
import type { Match } from './match.js';

const joined = (values: string[]): string => [...new Set(values)].join('; ');

/** Each gets the matches sorted with the worst verdict first. */
const MARKS: Record<string, (matches: Match[]) => string> = {
  threat_verdict: ([worst]) => worst?.verdict ?? '',
  threat_indicator: (matches) => joined(matches.map(({ text }) => text)),
  threat_field: (matches) => joined(matches.map(({ field }) => field)),
  threat_families: (matches) => joined(matches.flatMap(({ indicator }) => [...indicator.families, ...indicator.cves])),
  threat_sources: (matches) =>
    joined(matches.flatMap(({ indicator }) => [...indicator.sources, ...(indicator.past.length > 0 ? ['history'] : [])])),
  threat_match: (matches) => joined(matches.map(({ level }) => level)),
};

export const MARK_NAMES = Object.keys(MARKS);

const severity = (match: Match): number => VERDICTS.indexOf(match.verdict ?? 'unknown');

/** One field for each of `MARK_NAMES`. Its value may be empty. */
export function marksOf(matches: Match[]): Field[] {
  const worstFirst = matches.toSorted((a, b) => severity(b) - severity(a));
  return Object.entries(MARKS).map(([name, mark]) => [name, mark(worstFirst)]);
}

const NO_VALUES = MARK_NAMES.map(() => '');

export const markValues = (matches: Match[]): string[] =>
  matches.length === 0 ? NO_VALUES : marksOf(matches).map(([, value]) => value);
