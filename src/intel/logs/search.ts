// Finds hashes and URLs in the fields of a log event, and matches them.
import type { Sql } from '../../backends/database/database.js';
import { findIndicators, gravest } from '../find.js';
import { isActive, type Indicator } from '../indicator.js';
import { readValue } from '../value.js';

export interface Find {
  field: string;
  /** As it stands in the log. */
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

/** A URL, or a whole word of hex digits that is not Sysmon's hash of the import table. */
const CANDIDATE = /h(?:tt|xx)ps?(?::\/\/|\[:\]\/\/|\[:\/\/\])[^\s"<>]+|(?<![\da-z])(?<!imphash=)[\da-f]{32,64}(?![\da-z])/gi;
const URL_FIELD = /(?:url|uri|referr?er|link)s?(?:[._](?:full|original))?$/i;
const SHORTEST = 'http://a.b'.length;
const MOST_MATCHES = 100;

/** Searches one field's text. In a field that was `named`, or is called like a URL, the whole text may be a URL without a scheme. */
export function searchText(field: string, text: string, named: boolean, finds: Find[]): void {
  const before = finds.length;
  for (const found of (text.length >= SHORTEST && text.match(CANDIDATE)) || []) {
    if (!found.includes(':')) {
      if (found.length === 32 || found.length === 40 || found.length === 64)
        finds.push({ field, text: found, forms: [found.toLowerCase()] });
      continue;
    }
    // Punctuation after a URL may belong to the sentence, and a URL that is the whole field may hold spaces.
    let end = found.length;
    while (".,;:!?')]}".includes(found.charAt(end - 1))) end--;
    const readings = new Set([text.startsWith(found) ? text : found, found, found.slice(0, end)]);
    for (const reading of readings) finds.push({ field, text: reading, forms: readValue(reading)?.forms ?? [] });
  }
  if (finds.slice(before).some((find) => find.text === text) || !(named || (text.includes('/') && URL_FIELD.test(field)))) return;
  const value = readValue(text);
  if (value && value.type !== 'host' && value.type !== 'ip') finds.push({ field, text, forms: value.forms });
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
      const indicator = gravest(find.forms.map((form) => indicators.get(form)));
      if (!indicator || matches.some((match) => match.indicator === indicator && match.field === find.field)) continue;
      if (matches.push({ ...find, indicator }) === MOST_MATCHES) break;
    }
    return matches;
  });
}
