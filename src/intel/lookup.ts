import { z } from 'zod';
import type { Sql } from '../backends/database/database.js';
import { asHost } from '../core/address.js';
import { groupBy } from '../core/collections.js';
import { isEmptyFileHash } from '../core/hashes.js';
import { normaliseUrl } from '../core/url.js';
import { sightingsSince } from '../pipeline/retention.js';
import { isBad, VERDICTS } from '../records/verdict.js';
import { MAX_RELATED } from '../views/evidence.js';
import { readAllowEntries, type AllowEntry } from './allow-entries.js';
import { findCovering, type Covering } from './covering.js';
import { badUrlsOn, evidenceSchema, readEvidence, servedFiles, type Evidence } from './evidence.js';
import { familyNames, MAX_FAMILIES, readFamily, type Family } from './families.js';
import { findIndicators, mostSevere, type Found, type IndicatorOptions } from './find.js';
import { isActive, isCve, NO_FACTS, plainFacts, type Indicator } from './indicator.js';
import { shortReaches } from './reach.js';
import { NO_FIELDS } from './subjects/index.js';
import { similarToGiven, type SimilarUrl } from './url-keys.js';
import { NO_INDICATOR, readValue, SEVERAL_VALUES, type Value } from '../core/value.js';

export const MAX_LOOKUPS = 10_000;

const verdict = z.enum(VERDICTS);
const time = z.iso.datetime().nullable();
const optionalText = z.string().nullable();
const size = z.number().nullable();
const names = z.array(z.string());
const urlList = z.array(z.object({ url: z.string(), verdict, active: z.boolean() }));

const LISTS = ['evidence', 'urls', 'near', 'files'] as const;

export const lookupResult = z.object({
  query: z.unknown().describe('As it was given'),
  type: z.enum(['md5', 'sha1', 'sha256', 'url', 'host', 'ip', 'family', 'cve']).nullable(),
  found: z.boolean(),
  active: z.boolean().describe('It is malicious or suspicious, not allow-listed, and was seen recently'),
  verdict: verdict.nullable().describe('Null for a family, an error, and a host or an address that no indicator covers'),
  match: z
    .enum(['equal', 'within'])
    .optional()
    .describe('Present if the verdict is that of the domain in `domain`, or of the address or network in `ip`'),
  ...{ sha1: optionalText, sha256: optionalText, md5: optionalText, size, url: optionalText, host: optionalText },
  ...{ domain: optionalText, ip: optionalText },
  ...{ sources: names, families: names, actors: names, cves: names, threat_names: names, first_seen: time, last_seen: time },
  active_until: time.describe('Null unless it is malicious or suspicious'),
  workers: z.array(z.string()).describe('Those of yours that saw the file'),
  urls: urlList.describe("That served the file, the bad ones on the host, or the latest that served a family's files"),
  near: urlList.describe('The bad URLs that resemble this one. They are context, and give it no verdict.'),
  counts: z
    .object({ files: z.int(), urls: z.int(), domains: z.int(), ips: z.int() })
    .nullable()
    .describe('For a family or a CVE: all that was ever reported under its name'),
  evidence: z.array(evidenceSchema),
  files: z
    .array(z.object({ sha1: z.string(), sha256: optionalText, verdict, threat_name: optionalText }))
    .describe("That the URL served, or a family's latest"),
  allowed: z
    .object({ value: z.string(), author: optionalText, reason: optionalText, expires_at: time })
    .nullable()
    .describe('The author and the reason need the scope private'),
  history: z.literal(true).optional().describe('Present if some of the evidence came from the lake'),
  searched_since: z.iso
    .datetime()
    .optional()
    .describe(
      "Present on a miss if older events were not searched: an earlier release's retention has deleted them, or the source began later than intel.active_for ago",
    ),
  more: z
    .array(z.enum(LISTS))
    .optional()
    .describe(`The lists that have reached their limit of ${MAX_RELATED}, and may go on. Present if there is one.`),
  error: z.string().optional(),
});

export type LookupResult = z.infer<typeof lookupResult>;

type Known = Partial<LookupResult>;

const EMPTY_RESULT: Omit<LookupResult, 'query' | 'type'> = {
  found: false,
  ...NO_FACTS,
  verdict: null,
  active: false,
  ...NO_FIELDS,
  ...{ workers: [], urls: [], near: [], counts: null, files: [], evidence: [], allowed: null },
};

const isHostOrIp = ({ type }: Value): boolean => type === 'host' || type === 'ip';

const shownEntry = (entry?: AllowEntry): LookupResult['allowed'] =>
  entry ? { ...entry, expires_at: entry.expires_at?.toISOString() ?? null } : null;

const spellingsIn = (similar: SimilarUrl[]): string[] => similar.flatMap(({ url, level }) => (level === 'exact' ? url : []));

function originsOf(evidence: Evidence[], wanted: string): string[] {
  return [...new Set(evidence.flatMap(({ source, origin }) => (source === wanted && origin) || []))];
}

function summariseUrl(url: string, indicator?: Indicator): LookupResult['urls'][number] {
  return { url, verdict: indicator?.verdict ?? 'unknown', active: !!indicator && isActive(indicator, Date.now()) };
}

/** Names the lists that have reached their limit. */
function limitsOf(lists: Partial<Record<(typeof LISTS)[number], unknown[]>>): Pick<LookupResult, 'more'> {
  const more = LISTS.filter((name) => (lists[name]?.length ?? 0) >= MAX_RELATED);
  return more.length > 0 ? { more } : {};
}

/** The host that a value is, or is on. An IPv6 address has brackets. */
function hostOf({ type, forms: [form] }: Value): string[] {
  if (type === 'url') return [normaliseUrl(form).host ?? []].flat();
  return type === 'host' ? [form] : type === 'ip' ? [form.includes('/') ? form : asHost(form)] : [];
}

/** Of a value's own indicator and those that cover it, the one that a log would match: an active one first, and then the worst. */
function decisive(own: Found | undefined, covering?: Covering): Found | undefined {
  const wider = covering?.allowed || own?.allowedAs ? [] : (covering?.indicators ?? []);
  const bad = [own, ...wider].filter((one) => one && isBad(one.verdict));
  return mostSevere(bad.filter((one) => one && isActive(one, Date.now()))) ?? mostSevere(bad) ?? own;
}

/** Returns what is known of each of the values. */
async function readValues(sql: Sql, values: Value[], options: IndicatorOptions): Promise<(value: Value) => Known> {
  const formsOf = (isWanted: (value: Value) => boolean): Set<string> =>
    new Set(values.filter(isWanted).flatMap(({ forms }) => forms));
  const urls = formsOf(({ type }) => type === 'url');
  const hashes = formsOf((value) => !isHostOrIp(value) && value.type !== 'url');
  const similar = await similarToGiven(sql, urls, true);
  const resembled = [...similar.values()].flat();
  const indicators = await findIndicators(sql, { file: hashes, url: [...urls, ...resembled.map(({ url }) => url)] }, options);
  const covered = await findCovering(sql, values.flatMap(hostOf), options);
  const shown = [...hashes, ...urls, ...spellingsIn(resembled)].flatMap((one) => indicators.get(one) ?? []);
  const wider = [...covered.values()].flatMap((covering) => covering.indicators);
  const evidence = await readEvidence(sql, [...shown, ...wider], options.private);
  const shownUrls = new Set(shown.flatMap(({ subject }) => (subject.type === 'url' ? subject.value : [])));
  const served = groupBy(await servedFiles(sql, shownUrls), ({ url }) => url);
  const missed = [...hashes, ...urls].filter((one) => !indicators.has(one));
  const listed = [...missed, ...spellingsIn(resembled), ...shown.flatMap(({ allowedAs }) => allowedAs ?? [])];
  const allowed = new Map((await readAllowEntries(sql, new Set(listed))).map((entry) => [entry.value, entry]));
  const onHosts = await badUrlsOn(sql, new Set(values.filter(isHostOrIp).flatMap(hostOf)), true, options.private);
  const serving = [...evidence.values()].flatMap((some) => originsOf(some, 'url_files'));
  // Postgres always has a URL's latest report, which is all that is shown of a related one.
  const relatedUrls = [...serving, ...onHosts.map(({ url }) => url)];
  const related = await findIndicators(sql, { url: relatedUrls }, { ...options, history: undefined });
  const byHost = groupBy(onHosts, ({ host }) => host);
  const summariseRelated = (url: string): LookupResult['urls'][number] => summariseUrl(url, related.get(url));

  function describeIndicator(indicator: Found, lists: Pick<Known, 'urls' | 'near'>): Known {
    const said = evidence.get(indicator.subject.value) ?? [];
    const all = {
      urls: originsOf(said, 'url_files').map(summariseRelated),
      files: (served.get(indicator.subject.value) ?? []).map(({ url, ...file }) => file),
      ...{ evidence: said, ...lists },
    };
    return {
      ...{ ...plainFacts(indicator), found: true, active: isActive(indicator, Date.now()), workers: originsOf(said, 'workers') },
      ...{ ...all, allowed: shownEntry(allowed.get(indicator.allowedAs ?? '')) },
      ...(indicator.past.length > 0 && { history: true }),
      ...limitsOf(all),
    };
  }

  function describeHost(host: string): Known {
    const urls = (byHost.get(host) ?? []).map(({ url }) => summariseRelated(url)).filter((url) => isBad(url.verdict));
    const covering = covered.get(host);
    const own = covering?.indicators.find(({ subject }) => subject.value === covering.value);
    const indicator = decisive(own, covering);
    const sources = [...new Set(urls.flatMap(({ url }) => related.get(url)?.sources ?? []))].sort();
    return {
      ...{ found: urls.length > 0, sources, urls, ...limitsOf({ urls: byHost.get(host) }) },
      ...(indicator && { ...describeIndicator(indicator, { urls }), match: indicator === own ? 'equal' : 'within' }),
      ...(covering?.allowed && { verdict: 'known', allowed: shownEntry(covering.allowed) }),
      host: host.includes('/') ? null : host,
    };
  }

  return (value) => {
    const [[form], [host = '']] = [value.forms, hostOf(value)];
    if (isHostOrIp(value)) return describeHost(host);
    const resembling = value.forms.flatMap((one) => similar.get(one) ?? []);
    const [entry] = [form, ...spellingsIn(resembling)].flatMap((one) => allowed.get(one) ?? []);
    // A URL that has a record of its own goes by that, and otherwise by another spelling of it.
    const worstOf = (some: string[]): Found | undefined => mostSevere(some.map((one) => indicators.get(one)));
    const own = worstOf(value.forms) ?? worstOf(spellingsIn(resembling));
    const covering = entry ? undefined : covered.get(host);
    const indicator = decisive(own, covering);
    const near = [...new Set(resembling.map(({ url }) => url))]
      .map((url) => summariseUrl(url, indicators.get(url)))
      .filter((other) => isBad(other.verdict) && other.url !== indicator?.subject.value)
      .slice(0, MAX_RELATED);
    if (!indicator) return { verdict: entry ? 'known' : 'unknown', allowed: shownEntry(entry), near, ...limitsOf({ near }) };
    const match = indicator.subject.value === covering?.value ? 'equal' : 'within';
    return { ...describeIndicator(indicator, { near }), ...(indicator !== own && { match, url: form, host }) };
  };
}

async function describeFamily(
  sql: Sql,
  { name, files, urls, hosts, ...family }: Family,
  options: IndicatorOptions,
): Promise<Known> {
  const indicators = await findIndicators(sql, { file: files, url: urls, ...hosts }, options);
  const latest = files.flatMap((hash) => indicators.get(hash) ?? []).map(plainFacts);
  return {
    ...family,
    found: true,
    active: [...indicators.values()].some((indicator) => isActive(indicator, Date.now())),
    [isCve(name) ? 'cves' : 'families']: [name],
    first_seen: family.first_seen?.toISOString() ?? null,
    last_seen: family.last_seen?.toISOString() ?? null,
    files: latest.flatMap(({ sha1, sha256, verdict: said, threat_names }) =>
      sha1 ? { sha1, sha256, verdict: said, threat_name: threat_names[0] ?? null } : [],
    ),
    urls: urls.map((url) => summariseUrl(url, indicators.get(url))),
  };
}

/** Replaces the results that found nothing, and whose query is a family's name or a CVE. Such a name may look like a host's. */
async function withFamilies(sql: Sql, results: LookupResult[], options: IndicatorOptions): Promise<LookupResult[]> {
  const wordOf = ({ query, found, type }: LookupResult): string =>
    typeof query === 'string' && !found && (type ?? 'host') === 'host' ? query.trim().replace(/^["'](.*)["']$/, '$1') : '';
  const isLikely = (word: string): boolean => /^\p{L}[\p{L}\p{N} _-]*$/u.test(word);
  const words = [...new Set(results.map(wordOf))];
  const held = await familyNames(sql, words);
  // If only the names that are held counted toward the limit, its error would give away those that only a Worker has reported.
  const names = words.filter((word) => held.has(word) || (!options.private && isLikely(word)));
  const answers = new Map<string, Known>();
  for (const [index, name] of names.entries()) {
    const type = isCve(name) ? 'cve' : 'family';
    const family = index < MAX_FAMILIES && (held.has(name) ? await readFamily(sql, name, options.private) : undefined);
    if (family) answers.set(name, { type, ...(await describeFamily(sql, family, options)) });
    else if (family === false)
      answers.set(name, { type: null, error: `At most ${MAX_FAMILIES} families or CVEs are looked up at once.` });
    else if (type === 'cve') answers.set(name, { type, counts: { files: 0, urls: 0, domains: 0, ips: 0 } });
  }
  return results.map((result) => {
    const answer = answers.get(wordOf(result));
    return answer ? { query: result.query, type: null, ...EMPTY_RESULT, ...answer } : result;
  });
}

/** Tells each miss how far back the search went, if that was cut short. The lake is searched only for hashes and URLs. */
async function withReach(sql: Sql, results: LookupResult[], { history, active_for }: IndicatorOptions): Promise<LookupResult[]> {
  const isMiss = ({ found, error }: LookupResult): boolean => !found && !error;
  if (!results.some(isMiss)) return results;
  const [retained, reaches] = [await sightingsSince(sql), await shortReaches(sql, active_for)];
  return results.map((result) => {
    const type = result.type ?? '';
    const source = ['url', 'host', 'ip'].includes(type) ? 'url_notifications' : 'family_feed';
    const cut = history && ['md5', 'sha1', 'sha256', 'url'].includes(type) ? undefined : retained;
    const sinceMs = Math.max(Number(cut ?? 0), Number(reaches.find((reach) => reach.source === source)?.since ?? 0));
    return isMiss(result) && sinceMs > 0 ? { ...result, searched_since: new Date(sinceMs).toISOString() } : result;
  });
}

/** Who allowed a value, and why, is private. So is the hash that the entry names, which only a Worker may have reported. */
function publicAllowance({ forms: [value] }: Value, { allowed }: Known): Pick<LookupResult, 'allowed'> {
  return { allowed: allowed ? { ...allowed, ...(!isEmptyFileHash(value) && { value, author: null, reason: null }) } : null };
}

/** One result for each query, in their order. */
export async function lookUp(sql: Sql, queries: unknown[], options: IndicatorOptions): Promise<LookupResult[]> {
  const values = queries.map((query) => (typeof query === 'string' ? readValue(query) : undefined));
  const readable = values.filter((value) => value !== undefined);
  const describe = await readValues(sql, readable, options);
  const results = values.map((value, index): LookupResult => {
    const query = queries[index];
    const known = value && describe(value);
    if (known && (!value.maybeSeveral || known.found || known.allowed))
      return { query, type: value.type, ...EMPTY_RESULT, ...known, ...(!options.private && publicAllowance(value, known)) };
    return { query, type: null, ...EMPTY_RESULT, error: value ? SEVERAL_VALUES : NO_INDICATOR };
  });
  return withReach(sql, await withFamilies(sql, results, { ...options, history: undefined }), options);
}

export const FLAGGED_COLUMNS = [
  'flagged_at',
  'feeds',
  'sha1',
  'sha256',
  'file_name',
  'worker',
  'task_id',
  'submitted',
  'worker_verdict',
];

/** Files that our Workers saw before a feed listed them, the latest listing first. */
export function flaggedLater(sql: Sql, since: number, limit: number): Promise<Record<string, unknown>[]> {
  return sql.query(
    `SELECT ${FLAGGED_COLUMNS.join(', ')} FROM threatweir.flagged_later
     WHERE flagged_at >= to_timestamp($1) ORDER BY flagged_at DESC, task_key, sha1 LIMIT $2`,
    [since, limit],
  );
}
