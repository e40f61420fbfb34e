// Matches what was found in log events against the indicators.
import type { Sql } from '../../backends/database/database.js';
import type { MatchLevel } from '../../config/intel.js';
import { groupBy } from '../../core/collections.js';
import { canonicalise } from '../../core/url-key.js';
import { isBad, type Verdict } from '../../records/verdict.js';
import { findIndicators, mostSevere } from '../find.js';
import type { History } from '../history/past.js';
import { isActive, type Indicator } from '../indicator.js';
import { badUrlsOn, readAllowEntries } from '../sightings.js';
import { similarUrls } from '../url-keys.js';
import type { Find } from './extract/search.js';

export interface Match extends Find {
  level: MatchLevel;
  /** At the level `host`, one of the bad URLs on that host. */
  indicator: Indicator;
}

export interface Matching {
  /** In seconds. */
  active_for: number;
  include_inactive?: boolean;
  /** Default: exact. */
  match?: MatchLevel;
  /** With it, the lake is searched too. */
  history?: History;
}

type Hit = Pick<Match, 'level' | 'indicator'>;

const MOST_MATCHES = 100;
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

/** The hits of each form that has any. */
async function lookUpForms(sql: Sql, forms: Record<Find['type'], Set<string>>, options: Matching): Promise<Map<string, Hit[]>> {
  const { active_for, include_inactive, match = 'exact', history } = options;
  const similar = await similarUrls(sql, forms.url, match !== 'exact');
  const byHost = groupBy(match === 'host' ? [...forms.url, ...forms.host] : [], (form) => canonicalise(form).host);
  const onHosts = await badUrlsOn(sql, byHost.keys(), false);

  const stored = [...similar.values(), onHosts].flat().map(({ url }) => url);
  const indicators = await findIndicators(sql, [...forms.hash, ...stored], { active_for, private: true, history });
  const nowMs = Date.now();
  for (const [value, indicator] of indicators)
    if (include_inactive ? !isBad(indicator.verdict) : !isActive(indicator, nowMs)) indicators.delete(value);

  const hits = new Map<string, Hit[]>();
  const add = (form: string, level: MatchLevel, indicator?: Indicator): unknown =>
    indicator && (hits.get(form)?.push({ level, indicator }) ?? hits.set(form, [{ level, indicator }]));
  for (const [value, indicator] of indicators) if (forms.hash.has(value)) add(value, 'exact', indicator);
  for (const [form, urls] of similar) for (const { url, level } of urls) add(form, level, indicators.get(url));
  for (const [host, bad] of groupBy(onHosts, (row) => row.host)) {
    const indicator = mostSevere(bad.map(({ url }) => indicators.get(url)));
    for (const form of byHost.get(host) ?? []) add(form, 'host', indicator);
  }
  // A URL that is allowed matches nothing, whatever it resembles.
  const urls = [...hits.keys()].filter((form) => forms.url.has(form));
  for (const { value } of await readAllowEntries(sql, urls)) hits.delete(value);
  return hits;
}

/** A field matches each indicator once, at its best level. A host is context only for an event that has no other match on it. */
function matchesOf(finds: Find[], hits: Map<string, Hit[]>): Match[] {
  const found: Match[] = [];
  for (const find of finds) {
    const hit = find.forms.some((form) => hits.has(form)) && bestOf(find.forms.flatMap((form) => hits.get(form) ?? []));
    if (hit) found.push({ ...find, ...hit });
  }
  if (found.length < 2) return found;
  const matches: Match[] = [];
  for (const match of BEST_FIRST.flatMap((level) => found.filter((one) => one.level === level))) {
    const repeats = ({ indicator, field }: Match): boolean =>
      match.level === 'host' ? indicator.host === match.indicator.host : indicator === match.indicator && field === match.field;
    if (!matches.some(repeats) && matches.push(match) === MOST_MATCHES) break;
  }
  return matches;
}

/** The matches of each event, in one lookup. */
export async function matchAll(sql: Sql, events: Find[][], options: Matching): Promise<Match[][]> {
  const all = { hash: new Set<string>(), url: new Set<string>(), host: new Set<string>() };
  for (const finds of events) for (const { type, forms } of finds) for (const form of forms) all[type].add(form);
  const hits = await lookUpForms(sql, all, options);
  return events.map((finds) => matchesOf(finds, hits));
}
