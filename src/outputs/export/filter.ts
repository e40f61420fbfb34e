import type { ExportFilter, ExportType } from '../../config/export-filter.js';
import { isoTime, resolveTime } from '../../core/time.js';
import { isBad } from '../../records/verdict.js';
import { factsOfFinding, type ListedFinding } from '../../intel/findings/list.js';
import { hashesOf } from '../formats/format.js';
import { isActive, type Facts } from '../../intel/indicator.js';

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

/** The Unix millisecond from which an indicator that matches now no longer does, unless it changes. */
export function matchesUntil({ since, include_inactive }: ExportFilter, { active_until, last_seen }: Facts): number {
  const isAge = since && 'ago' in since && last_seen;
  const tooOld = isAge ? Date.parse(last_seen) + (since.ago + 1) * 1000 : Infinity;
  return Math.min(tooOld, include_inactive || !active_until ? Infinity : Date.parse(active_until));
}

/** The same test for a finding, which never stops being active. `since` goes by when it was made. */
export function findingMatcher(filter: ExportFilter, now: number): (finding: ListedFinding) => boolean {
  const isWanted = matcher({ ...filter, include_inactive: true }, now);
  return (finding) => isWanted(factsOfFinding(finding));
}
