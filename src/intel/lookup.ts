import { z } from 'zod';
import type { Sql } from '../backends/database/database.js';
import { groupBy } from '../core/collections.js';
import { isBad, VERDICTS } from '../records/verdict.js';
import { findIndicators, mostSevere } from './find.js';
import { context, facts, isActive, formatAllowEntry, type Indicator } from './indicator.js';
import { readAllowEntries, badUrlsOn } from './sightings.js';
import { NO_INDICATOR, readValue, SEVERAL_VALUES, type Value } from './value.js';

export const MAX_LOOKUPS = 10_000;

const verdict = z.enum(VERDICTS);

export const lookupResult = z.object({
  query: z.unknown().describe('As it was given'),
  type: z.enum(['md5', 'sha1', 'sha256', 'url', 'host', 'ip']).nullable(),
  found: z.boolean(),
  active: z.boolean().describe('It is malicious or suspicious, not allow-listed, and was seen recently'),
  ...facts.shape,
  verdict: verdict.nullable().describe('Null for a host, an address or an error'),
  workers: z.array(z.string()).describe('Those of yours that saw the file'),
  urls: z
    .array(z.object({ url: z.string(), verdict, active: z.boolean() }))
    .describe('That served the file, or the bad ones on the host'),
  ...context.shape,
  error: z.string().optional(),
});

export type LookupResult = z.infer<typeof lookupResult>;

const EMPTY_RESULT: Omit<LookupResult, 'query' | 'type'> = {
  found: false,
  verdict: null,
  active: false,
  ...{ sources: [], families: [], actors: [], cves: [], threat_names: [], first_seen: null, last_seen: null, active_until: null },
  ...{ sha1: null, sha256: null, md5: null, size: null, url: null, host: null },
  ...{ workers: [], urls: [], files: [], evidence: [], allowed: null },
};

const isHostOrIp = ({ type }: Value): boolean => type === 'host' || type === 'ip';

function originsOf({ evidence }: Indicator, wanted: string): string[] {
  return [...new Set(evidence.flatMap(({ source, origin }) => (source === wanted && origin) || []))];
}

/** One result for each query, in their order. */
export async function lookUp(sql: Sql, queries: unknown[], active_for: number): Promise<LookupResult[]> {
  const options = { active_for, private: true };
  const values = queries.map((query) => (typeof query === 'string' ? readValue(query) : undefined));
  const formsOf = (hostsAndIps: boolean): Set<string> =>
    new Set(values.flatMap((value) => (value && isHostOrIp(value) === hostsAndIps ? value.forms : [])));
  const subjects = formsOf(false);
  const indicators = await findIndicators(sql, subjects, options);
  const allowed = new Map((await readAllowEntries(sql, subjects)).map((entry) => [entry.value, entry]));
  const onHosts = await badUrlsOn(sql, formsOf(true));
  const serving = [...indicators.values()].flatMap((indicator) => originsOf(indicator, 'url_files'));
  const related = await findIndicators(sql, [...serving, ...onHosts.map(({ url }) => url)], options);
  const byHost = groupBy(onHosts, ({ host }) => host);
  const nowMs = Date.now();

  const summariseUrl = (url: string): LookupResult['urls'][number] => {
    const indicator = related.get(url);
    return { url, verdict: indicator?.verdict ?? 'unknown', active: !!indicator && isActive(indicator, nowMs) };
  };

  function describe(value: Value): Partial<LookupResult> {
    const [form] = value.forms;
    if (isHostOrIp(value)) {
      const urls = (byHost.get(form) ?? []).map(({ url }) => summariseUrl(url)).filter((url) => isBad(url.verdict));
      return { host: form, found: urls.length > 0, sources: urls.length > 0 ? ['url_reports'] : [], urls };
    }
    const indicator = mostSevere(value.forms.map((one) => indicators.get(one)));
    if (!indicator) {
      const entry = allowed.get(form);
      return { verdict: entry ? 'known' : 'unknown', allowed: formatAllowEntry(entry) };
    }
    const { updated_at, ...shown } = indicator;
    const urls = originsOf(indicator, 'url_files').map(summariseUrl);
    return { ...shown, found: true, active: isActive(indicator, nowMs), workers: originsOf(indicator, 'workers'), urls };
  }

  return values.map((value, index) => {
    const query = queries[index];
    const known = value && describe(value);
    if (known && (!value.maybeSeveral || known.found || known.allowed))
      return { query, type: value.type, ...EMPTY_RESULT, ...known };
    return { query, type: null, ...EMPTY_RESULT, error: value ? SEVERAL_VALUES : NO_INDICATOR };
  });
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
