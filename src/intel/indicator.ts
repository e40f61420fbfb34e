// The indicator that lookups, exports and feeds all share, and the rule that decides its verdict.
import { z } from 'zod';
import { groupBy, sum } from '../core/collections.js';
import { hashTypeOf } from '../core/hashes.js';
import type { Json } from '../core/json.js';
import { lazy } from '../core/lazy.js';
import { isoTime } from '../core/time.js';
import { normaliseUrl } from '../core/url.js';
import { isBad, isWorse, VERDICTS, type Verdict } from '../records/verdict.js';
import { SOURCES, type AllowEntry, type ServedFile, type Sighting } from './sightings.js';

const verdict = z.enum(VERDICTS);
const time = z.iso.datetime().nullable();
const optionalText = z.string().nullable();
const names = z.array(z.string());

const evidence = z.object({
  source: z.enum(SOURCES),
  origin: optionalText.describe("The feed, the URL that served the file, the Worker, or the reason for a URL's verdict"),
  verdict,
  superseded: z.boolean().describe('The source has since said something else'),
  threat_name: optionalText,
  first_seen: time,
  last_seen: time,
  count: z.int(),
  reference: z.string().describe("The latest event's id, or for a Worker its task's key"),
  history: z.literal(true).optional().describe('Present if it came from the lake'),
});

/** The fields of an indicator that exports contain. */
export const facts = z.object({
  verdict,
  sha1: optionalText,
  sha256: optionalText,
  md5: optionalText,
  size: z.number().nullable(),
  url: optionalText,
  host: optionalText,
  sources: z.array(z.enum(SOURCES)),
  families: names,
  actors: names,
  cves: names,
  threat_names: names,
  first_seen: time,
  last_seen: time,
  active_until: time.describe('Null unless it is malicious or suspicious'),
});

/** The fields of an indicator that only a lookup returns. */
export const context = z.object({
  evidence: z.array(evidence),
  files: z
    .array(z.object({ sha1: z.string(), sha256: optionalText, verdict, threat_name: optionalText }))
    .describe("That the URL served, or a family's latest"),
  allowed: z
    .object({ value: z.string(), author: optionalText, reason: optionalText, expires_at: time })
    .nullable()
    .describe('The author and the reason need the scope private'),
  history: z.literal(true).optional().describe('Present if some of the evidence came from the lake'),
});

export type Facts = z.infer<typeof facts>;
type Evidence = z.infer<typeof evidence>;

export interface Indicator extends Facts, z.infer<typeof context> {
  /** When the latest event about this indicator was observed. */
  updated_at: string;
}

export const subjectOf = ({ url, sha1, sha256, md5 }: Facts): string => url ?? sha1 ?? sha256 ?? md5 ?? '';
export const typeOf = ({ url }: Facts): 'file' | 'url' => (url === null ? 'file' : 'url');
export const isActive = ({ active_until }: Facts, nowMs: number): boolean =>
  active_until !== null && Date.parse(active_until) > nowMs;

const onlyFacts = lazy(() => z.compile(facts));
export const factsOf = (indicator: Indicator): Facts => onlyFacts().parse(indicator);

/** The facts of a subject of which nothing is known. */
export function bareFacts(subject: string): Facts {
  const type = hashTypeOf(subject);
  return {
    ...{ verdict: 'unknown', sha1: null, sha256: null, md5: null, size: null, url: null, host: null },
    ...(type ? { [type]: subject } : { url: subject, host: normaliseUrl(subject).host }),
    ...{
      sources: [],
      families: [],
      actors: [],
      cves: [],
      threat_names: [],
      first_seen: null,
      last_seen: null,
      active_until: null,
    },
  };
}

/** The same facts, active until `nowMs` at the latest. */
export function endedAt(given: Facts, nowMs: number): Facts {
  if (given.active_until && !isActive(given, nowMs)) return given;
  const active_until = new Date(nowMs).toISOString();
  // STIX requires `valid_until` to be after `valid_from`, even if the service's clock is ahead of ours.
  const first_seen =
    given.first_seen && given.first_seen < active_until ? given.first_seen : new Date(nowMs - 1000).toISOString();
  return { ...given, first_seen, active_until };
}

export const isCve = (text: string): boolean => /^CVE-\d{4}-\d+$/i.test(text);
const LAST_DAY = Date.parse('9999-12-31') / 1000;

const distinct = <T extends string>(values: (T | null | undefined)[]): T[] =>
  [...new Set(values.filter((value) => !!value) as T[])].sort();
const worst = (verdicts: Verdict[]): Verdict => verdicts.reduce((a, b) => (isWorse(b, a) ? b : a), 'unknown');
const texts = (tags: Json | undefined): string[] =>
  (Array.isArray(tags) ? tags : [tags]).filter((tag) => typeof tag === 'string');

function seenRange(sightings: Sighting[]): Pick<Facts, 'first_seen' | 'last_seen'> {
  let [firstMs, lastMs] = [Infinity, -Infinity];
  for (const { first_seen, last_seen } of sightings) {
    firstMs = Math.min(firstMs, first_seen?.getTime() ?? Infinity, last_seen?.getTime() ?? Infinity);
    lastMs = Math.max(lastMs, first_seen?.getTime() ?? -Infinity, last_seen?.getTime() ?? -Infinity);
  }
  return firstMs > lastMs
    ? { first_seen: null, last_seen: null }
    : { first_seen: isoTime(firstMs / 1000), last_seen: isoTime(lastMs / 1000) };
}

/**
 * Identifies who gave a verdict. Each feed and each Worker is a separate reporter. The cloud's reports on a file count as one
 * reporter, whichever URL they came with.
 */
const reporterOf = ({ source, origin }: Sighting): string => (source.startsWith('url_') ? source : `${source} ${origin}`);

/** Returns the sightings that agree with their reporter's latest verdict. The others are superseded. */
function currentSightings(sightings: Sighting[]): Sighting[] {
  return [...groupBy(sightings, reporterOf).values()].flatMap((reported) => {
    const latest = Math.max(...reported.map(({ said_at }) => said_at?.getTime() ?? 0));
    const last = worst(
      reported.filter(({ said_at }) => (said_at?.getTime() ?? 0) === latest).map((sighting) => sighting.verdict),
    );
    return reported.filter((sighting) => sighting.verdict === last);
  });
}

export function formatAllowEntry(allowEntry?: AllowEntry): z.infer<typeof context>['allowed'] {
  return allowEntry ? { ...allowEntry, expires_at: allowEntry.expires_at?.toISOString() ?? null } : null;
}

const markOf = (sightings: Sighting[]): { history?: true } => (sightings.some(({ history }) => history) ? { history: true } : {});

function evidenceOf(sightings: Sighting[], current: Sighting[]): Evidence[] {
  return [
    ...groupBy(sightings, ({ source, origin, verdict: said, history }) => `${source} ${said} ${history} ${origin}`).values(),
  ].flatMap((group) =>
    group.slice(0, 1).map((latest) => ({
      source: latest.source,
      origin: latest.origin,
      verdict: latest.verdict,
      superseded: !current.includes(latest),
      threat_name: latest.threat_name,
      ...seenRange(group),
      count: sum(group.map(({ count }) => count)),
      reference: latest.reference,
      ...markOf([latest]),
    })),
  );
}

export interface IndicatorInputs {
  /** At least one sighting. Those of each source are ordered newest first. */
  sightings: Sighting[];
  files: ServedFile[];
  allowEntry?: AllowEntry;
}

/** Builds an indicator. Its verdict is the worst of the reporters' latest verdicts, or `known` if it is allow-listed. */
export function assess(subject: string, { sightings, files, allowEntry }: IndicatorInputs, activeSeconds: number): Indicator {
  const current = currentSightings(sightings);
  const bad = current.filter((sighting) => isBad(sighting.verdict));
  const result = allowEntry ? 'known' : worst(current.map((sighting) => sighting.verdict));
  const { last_seen: listed } = seenRange([...bad, ...current.filter(({ source }) => source === 'url_notifications')]);
  const named = distinct([
    ...bad.flatMap(({ source, origin, family }) => (source === 'family_feed' ? [family, origin] : family)),
    ...files.flatMap((file) => (isBad(file.verdict) ? file.family : [])),
  ]);
  const tagged = (...types: string[]): string[] => bad.flatMap(({ tags }) => types.flatMap((type) => texts(tags?.[type])));
  const hashType = hashTypeOf(subject);
  const size = sightings.find((sighting) => sighting.size != null)?.size;
  return {
    verdict: result,
    sha1: hashType === 'sha1' ? subject : null,
    sha256: sightings.find(({ sha256 }) => sha256)?.sha256 ?? null,
    md5: sightings.find(({ md5 }) => md5)?.md5 ?? null,
    size: size == null ? null : Number(size),
    url: hashType ? null : subject,
    host: hashType ? null : normaliseUrl(subject).host,
    sources: distinct(sightings.map(({ source }) => source)),
    families: named.filter((name) => !isCve(name)),
    actors: distinct(tagged('actors', 'actor')),
    cves: distinct([...named, ...tagged('cves', 'cve')].filter(isCve).map((name) => name.toUpperCase())),
    threat_names: distinct(bad.map(({ threat_name }) => threat_name)),
    ...seenRange(sightings),
    active_until: isBad(result) && listed ? isoTime(Math.min(LAST_DAY, Date.parse(listed) / 1000 + activeSeconds)) : null,
    evidence: evidenceOf(sightings, current),
    files: files.map((file) => ({ sha1: file.sha1, sha256: file.sha256, verdict: file.verdict, threat_name: file.threat_name })),
    allowed: formatAllowEntry(allowEntry),
    ...markOf(sightings),
    updated_at: new Date(Math.max(...sightings.map(({ observed_at }) => observed_at.getTime()))).toISOString(),
  };
}
