import type { ExportFilter, ExportType } from '../../config/export-filter.js';
import { isoTime, resolveTime } from '../../core/time.js';
import { indicatorOfFinding, type ListedFinding } from '../../intel/findings/list.js';
import { firstHandUntil, type Facts, type Indicator } from '../../intel/indicator.js';
import { hashesOf } from '../../intel/subjects/file.js';
import { byType } from '../../intel/subjects/index.js';
import type { Tlp } from '../../records/marking.js';
import { SUBJECT_TYPES, type SubjectType } from '../../records/sighting.js';
import { isBad } from '../../records/verdict.js';

export interface ExportRequest extends ExportFilter {
  /** The most entries of a list. */
  limit?: number;
  /** Whether the reader is another threatweir. */
  isForPeer?: boolean;
  /** The marking that the reader has been told. The export fails rather than hold a stricter one. */
  announcedTlp?: Tlp;
}

/** An indicator as the export's reader is to see it. For another threatweir, it ends when its first-hand sources do. */
export const asSeenBy = <T extends Indicator>({ isForPeer }: ExportRequest, indicator: T): T =>
  isForPeer ? { ...indicator, active_until: firstHandUntil(indicator), first_hand_until: undefined } : indicator;

/** The filter's `since` as an ISO time, or '' if it has none. */
export const sinceOf = ({ since }: ExportFilter, now: number): string =>
  since ? isoTime(Math.max(0, resolveTime(since, now))) : '';

/** Whether a subject has a value of the type that a filter asks for. */
export const hasType = byType<boolean, [ExportType | undefined]>({
  file: (file, type) => !type || hashesOf(file, type).length > 0,
  url: (_, type) => !type || type === 'url',
  domain: (_, type) => !type || type === 'domain',
  ip: (_, type) => !type || type === 'ip',
});

/** Whether the filter's verdict and one of its families are among these names, which are in lower case. */
export function hasNames({ verdict, family = [] }: ExportFilter, names: string[]): boolean {
  const hasFamily = family.length === 0 || family.some((name) => names.includes(name.toLowerCase()));
  return names.length > 0 && hasFamily && (!verdict || names.includes(verdict));
}

/** Makes the test of whether an export at the Unix second `now` holds an indicator. */
export function matcher(filter: ExportFilter, now: number): (indicator: Indicator) => boolean {
  const families = new Set(filter.family?.map((name) => name.toLowerCase()));
  const [since, today] = [sinceOf(filter, now), new Date(now * 1000).toISOString()];
  return (indicator) =>
    isBad(indicator.verdict) &&
    indicator.verdict === (filter.verdict ?? indicator.verdict) &&
    (filter.include_inactive || (indicator.active_until ?? '') > today) &&
    (indicator.last_seen ?? '') >= since &&
    hasType(indicator.subject, filter.type) &&
    (families.size === 0 || [...indicator.families, ...indicator.cves].some((name) => families.has(name.toLowerCase())));
}

/**
 * An SQL condition on `facts`, which every indicator that `matcher` takes meets, and few others. It saves reading those. Its
 * parameters begin at $3.
 */
export function roughCondition(facts: string, filter: ExportFilter, now: number, activeFor: number): [string, unknown[]] {
  const names = `lower(concat_ws(' ', (${facts}).families, (${facts}).cves))`;
  const condition = `greatest((${facts}).listed_at, (${facts}).expires_at, (${facts}).relayed_until) >= $3 AND (${facts}).last_seen >= $4 AND (${facts}).verdict = coalesce($5, (${facts}).verdict)
    AND ($6::text IS NULL OR stored.type = $6) AND ($7::text[] IS NULL OR EXISTS (SELECT FROM unnest($7) AS name WHERE strpos(${names}, lower(name)) > 0))`;
  const listedSince = filter.include_inactive ? '-infinity' : isoTime(Math.max(0, now - activeFor - 1));
  const { verdict = null, type, family } = filter;
  const kinds = [verdict, type ? subjectTypeOf(type) : null, family?.length ? family : null];
  return [condition, [listedSince, sinceOf(filter, now) || '-infinity', ...kinds]];
}

/** An export's type is that of a subject, or else one of a file's hashes. */
export const subjectTypeOf = (type: ExportType): SubjectType => SUBJECT_TYPES.find((known) => known === type) ?? 'file';

/** The Unix millisecond from which an indicator that matches now no longer does, unless it changes. */
export function matchesUntil({ since, include_inactive }: ExportFilter, { active_until, last_seen }: Facts): number {
  const isAge = since && 'ago' in since && last_seen;
  const tooOld = isAge ? Date.parse(last_seen) + (since.ago + 1) * 1000 : Infinity;
  return Math.min(tooOld, include_inactive || !active_until ? Infinity : Date.parse(active_until));
}

/** The same test for a finding, which never stops being active. `since` goes by when it was made. */
export function findingMatcher(filter: ExportFilter, now: number): (finding: ListedFinding) => boolean {
  const isWanted = matcher({ ...filter, include_inactive: true }, now);
  return (finding) => isWanted(indicatorOfFinding(finding));
}
