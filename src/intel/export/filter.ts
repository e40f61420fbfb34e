import { isoTime, resolveTime, type TimeSpec } from '../../core/time.js';
import { isBad } from '../../records/verdict.js';
import { hashesOf, type ExportType } from '../formats/format.js';
import { isActive, type Facts } from '../indicator.js';

export interface ExportFilter {
  /** Families or CVEs, in any case. */
  family?: string[];
  type?: ExportType;
  since?: TimeSpec;
  verdict?: 'malicious' | 'suspicious';
  include_inactive?: boolean;
  include_private?: boolean;
}

/** The filter's `since` as an ISO time, or '' if it has none. */
export const sinceOf = ({ since }: ExportFilter, now: number): string =>
  since ? isoTime(Math.max(0, resolveTime(since, now))) : '';

export function hasType(facts: Facts, type?: ExportType): boolean {
  return facts.url === null ? hashesOf(facts, type).length > 0 : !type || type === 'url';
}

/** Makes the test of whether an export at the Unix second `now` holds an indicator. */
export function matcher(filter: ExportFilter, now: number): (facts: Facts) => boolean {
  const families = filter.family?.map((name) => name.toLowerCase()) ?? [];
  const since = sinceOf(filter, now);
  return (facts) =>
    isBad(facts.verdict) &&
    facts.verdict === (filter.verdict ?? facts.verdict) &&
    (filter.include_inactive || isActive(facts, now * 1000)) &&
    (facts.last_seen ?? '') >= since &&
    hasType(facts, filter.type) &&
    (families.length === 0 || [...facts.families, ...facts.cves].some((name) => families.includes(name.toLowerCase())));
}
