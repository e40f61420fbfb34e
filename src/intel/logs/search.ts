// Finds hashes and URLs in the fields of a log event, and matches them.
import type { Sql } from '../../backends/database/database.js';
import { hashTypeOf } from '../../core/hashes.js';
import { findIndicators, mostSevere } from '../find.js';
import { isActive, type Indicator } from '../indicator.js';
import { readValue } from '../value.js';

export interface Find {
  field: string;
  /** The value as it stands in the log. */
  text: string;
  /** The stored forms that it may stand for. */
  forms: string[];
}

export interface Match extends Find {
  indicator: Indicator;
}

export interface Matching {
  /** In seconds. */
  active_for: number;
  include_inactive?: boolean;
}

const SCHEME = /h(?:tt|xx)ps?(?::\/\/|\[:\]\/\/|\[:\/\/\])/gi;
/** A whole word of hex digits that is not Sysmon's hash of the import table. */
const HASH = /(?<![\da-z])(?<!imphash=)(?:[\da-f]{64}|[\da-f]{40}|[\da-f]{32})(?![\da-z])/gi;
const URL_FIELD = /(?:url|uri|referr?er|link)s?(?:[._](?:full|original))?$/i;
const LONGEST_INNER_URL = 8192;
const MOST_URLS = 1000;
const MOST_CUTS = 8;
const MOST_MATCHES = 100;

/** The possible readings of the URL that `text` starts with. Punctuation may end it, as in a sentence, or be part of it. */
function readingsOf(text: string): string[] {
  const [word = ''] = /^[^\s"<>]*/.exec(text) ?? [];
  let end = word.length;
  while (".,;:!?')]}\\".includes(word.charAt(end - 1))) end--;
  const cuts = [...word.matchAll(/[';|,)\\`]|&&/g)].slice(0, MOST_CUTS);
  return [word, word.slice(0, end), ...cuts.map(({ index }) => word.slice(0, index))];
}

/** The texts in a field that may be URLs. */
function urlsIn(field: string, text: string, named: boolean): Iterable<string> {
  const starts: number[] = [];
  SCHEME.lastIndex = 0;
  for (let found; starts.length < MOST_URLS && (found = SCHEME.exec(text));) starts.push(found.index);
  // A URL that is the whole field may hold spaces.
  const whole = named || starts[0] === 0 || URL_FIELD.test(field) ? [text] : [];
  const inner = starts.filter((start) => start > 0 || /\s/.test(text));
  if (inner.length === 0) return whole;
  return new Set([...whole, ...inner.flatMap((start) => readingsOf(text.slice(start, start + LONGEST_INNER_URL)))]);
}

/** A quick check that rules out most text, so that `searchText` can be skipped for a field that was not named. */
export const mayHoldIndicator = (text: string): boolean => text.length >= 32 || text.includes('/');

/** Searches one field's text. In a field that was `named`, or is called like a URL, the whole text may be a URL without a scheme. */
export function searchText(field: string, text: string, named: boolean, finds: Find[]): void {
  const hashes = hashTypeOf(text) ? [text] : (text.length >= 32 && text.match(HASH)) || [];
  for (const hash of hashes) finds.push({ field, text: hash, forms: [hash.toLowerCase()] });
  if (hashes[0] === text || !(named || text.includes('/'))) return;
  for (const reading of urlsIn(field, text, named)) {
    const value = readValue(reading);
    if (value && value.type !== 'host' && value.type !== 'ip') finds.push({ field, text: reading, forms: value.forms });
  }
}

/** The matches of each event, in one lookup. A file that a field names by several hashes is one match. */
export async function matchAll(sql: Sql, events: Find[][], { active_for, include_inactive }: Matching): Promise<Match[][]> {
  const values = new Set<string>();
  for (const finds of events) for (const { forms } of finds) for (const form of forms) values.add(form);
  const indicators = await findIndicators(sql, values, { active_for, private: true }, true);
  const nowMs = Date.now();
  for (const [value, indicator] of indicators) if (!include_inactive && !isActive(indicator, nowMs)) indicators.delete(value);
  return events.map((finds) => {
    const matches: Match[] = [];
    for (const find of finds) {
      const indicator = mostSevere(find.forms.map((form) => indicators.get(form)));
      if (!indicator || matches.some((match) => match.indicator === indicator && match.field === find.field)) continue;
      if (matches.push({ ...find, indicator }) === MOST_MATCHES) break;
    }
    return matches;
  });
}
