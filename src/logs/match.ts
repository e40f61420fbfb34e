// Matches what was found in log events against the indicators.
import type { Sql } from '../backends/database/database.js';
import type { MatchLevel } from '../config/intel.js';
import { groupBy } from '../core/collections.js';
import { canonicalise } from '../core/url-key.js';
import { isBad, type Verdict } from '../records/verdict.js';
import { readAllowEntries } from '../intel/allow-entries.js';
import { badUrlsOn } from '../intel/evidence.js';
import { findIndicators, mostSevere, type Found } from '../intel/find.js';
import type { History } from '../lake/history/past.js';
import { isActive } from '../intel/indicator.js';
import { fieldsOf } from '../intel/subjects/index.js';
import { similarUrls } from '../intel/url-keys.js';
import type { Find } from './extract/search.js';

export interface Match extends Find {
  level: MatchLevel;
  /** At the level `host`, one of the bad URLs on that host. */
  indicator: Found;
}

export interface Matching {
  /** In seconds. */
  active_for: number;
  include_inactive?: boolean;
  /** Whether the events are of the past. A bad hash then always matches, and anything else if it was active at the event's time. */
  isHunt?: boolean;
  /** Default: exact. */
  match?: MatchLevel;
  /** With it, the lake is searched too. */
  history?: History;
}

export interface EventMatches {
  matches: Match[];
  /** How many more there would be with the indicators that are not active. */
  inactive: number;
}

/** What was found in an event, and the earliest Unix second at which the event may have happened. */
export interface EventFinds {
  finds: Find[];
  time(): number;
}

type Hit = Pick<Match, 'level' | 'indicator'>;

const BEST_FIRST: MatchLevel[] = ['exact', 'near', 'host'];

/** A bad URL's verdict does not pass to its host. */
export const verdictOf = ({ level, indicator }: Hit): Verdict | null => (level === 'host' ? null : indicator.verdict);

function bestOf(hits: Hit[]): Hit | undefined {
  for (const level of BEST_FIRST) {
    const indicator = mostSevere(hits.map((hit) => (hit.level === level ? hit.indicator : undefined)));
    if (indicator) return { level, indicator };
  }
  return undefined;
}

/** The hits of each form that has any, active or not. */
async function lookUpForms(sql: Sql, forms: Record<Find['type'], Set<string>>, options: Matching): Promise<Map<string, Hit[]>> {
  const { active_for, match = 'exact', history } = options;
  const similar = await similarUrls(sql, forms.url, match !== 'exact');
  const byHost = groupBy(match === 'host' ? [...forms.url, ...forms.host] : [], (form) => canonicalise(form).host);
  const onHosts = await badUrlsOn(sql, byHost.keys(), false, true);

  const stored = [...similar.values(), onHosts].flat().map(({ url }) => url);
  const indicators = await findIndicators(sql, { file: forms.hash, url: stored }, { active_for, private: true, history });
  for (const [value, { verdict }] of indicators) if (!isBad(verdict)) indicators.delete(value);

  const hits = new Map<string, Hit[]>();
  const add = (form: string, level: MatchLevel, indicator?: Found): unknown =>
    indicator && (hits.get(form)?.push({ level, indicator }) ?? hits.set(form, [{ level, indicator }]));
  for (const [value, indicator] of indicators) if (forms.hash.has(value)) add(value, 'exact', indicator);
  for (const [form, urls] of similar) for (const { url, level } of urls) add(form, level, indicators.get(url));
  for (const [host, bad] of groupBy(onHosts, (row) => row.host)) {
    const onHost = bad.flatMap(({ url }) => indicators.get(url) ?? []);
    // A suspicious URL may be active where no malicious one is.
    for (const alike of groupBy(onHost, ({ verdict }) => verdict).values())
      for (const form of byHost.get(host) ?? []) add(form, 'host', mostSevere(alike));
  }
  // A URL that is allowed matches nothing, whatever it resembles.
  const urls = [...hits.keys()].filter((form) => forms.url.has(form));
  for (const { value } of await readAllowEntries(sql, urls)) hits.delete(value);
  return hits;
}

/** A field matches each indicator once, at its best level. A host is context only for an event that has no other match on it. */
function matchesOf(finds: Find[], hits: Map<string, Hit[]>, counts: (find: Find, hit: Hit) => boolean): Match[] {
  const found: Match[] = [];
  for (const find of finds) {
    const hit = bestOf(find.forms.flatMap((form) => hits.get(form) ?? []).filter((one) => counts(find, one)));
    if (hit) found.push({ ...find, ...hit });
  }
  const [hosts, pairs] = [new Set<string | null>(), new Set<string>()];
  return BEST_FIRST.flatMap((level) => found.filter((one) => one.level === level)).filter(({ level, indicator, field }) => {
    const pair = `${indicator.id} ${field}`;
    const { host } = fieldsOf(indicator.subject);
    if (level === 'host' ? hosts.has(host) : pairs.has(pair)) return false;
    hosts.add(host);
    pairs.add(pair);
    return true;
  });
}

const NO_MATCHES: EventMatches = { matches: [], inactive: 0 };

/** The matches of each event, in one lookup. */
export async function matchAll(sql: Sql, events: EventFinds[], options: Matching): Promise<EventMatches[]> {
  const all = { hash: new Set<string>(), url: new Set<string>(), host: new Set<string>() };
  for (const { finds } of events) for (const { type, forms } of finds) for (const form of forms) all[type].add(form);
  const hits = await lookUpForms(sql, all, options);
  const nowMs = Date.now();
  return events.map((event) => {
    if (!event.finds.some(({ forms }) => forms.some((form) => hits.has(form)))) return NO_MATCHES;
    const possible = matchesOf(event.finds, hits, () => true);
    if (options.include_inactive) return { matches: possible, inactive: 0 };
    let time: number | undefined;
    // A file does not get better with age, but a server may be cleaned or change hands.
    const wasActive = ({ type }: Find, indicator: Found): boolean =>
      type === 'hash' || indicator.active_until === null || isActive(indicator, (time ??= event.time()) * 1000);
    const counts = (find: Find, indicator: Found): boolean =>
      isActive(indicator, nowMs) || (!!options.isHunt && wasActive(find, indicator));
    const matches = matchesOf(event.finds, hits, (find, { indicator }) => counts(find, indicator));
    return { matches, inactive: Math.max(0, possible.length - matches.length) };
  });
}
