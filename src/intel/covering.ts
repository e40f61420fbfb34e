// A domain covers its subdomains, and a network its addresses. This finds the indicators and the allowances that cover some hosts.
import { queryInChunks } from '../backends/database/by-index.js';
import type { Sql } from '../backends/database/database.js';
import { readAddress } from '../core/address.js';
import { groupBy } from '../core/collections.js';
import { domainsAround } from '../core/domain.js';
import { readAllowEntries, type AllowEntry } from './allow-entries.js';
import { findIndicators, type Found, type IndicatorOptions } from './find.js';

export interface Covering {
  /** The host as an indicator of it would be written. An indicator with another value has the host within it. */
  value: string;
  /** The narrowest first. They may be inactive, or not bad. */
  indicators: Found[];
  /** If this is set, the host matches none of them. */
  allowed?: AllowEntry;
}

const WIDER_NETWORKS = `SELECT given, value FROM unnest($1::text[]) AS given,
  LATERAL (SELECT value FROM threatweir.networks WHERE network >> given::inet ORDER BY masklen(network) DESC) AS wider`;

/**
 * What covers each of these host names, addresses or networks. Those that nothing covers are left out. The allow-list is asked about
 * the hosts that an indicator covers, and about the others for which `needsAllowance` holds.
 */
export async function findCovering(
  sql: Sql,
  hosts: Iterable<string>,
  options: IndicatorOptions,
  needsAllowance: (host: string) => boolean = () => true,
): Promise<Map<string, Covering>> {
  const read = Array.from(new Set(hosts), (host) => ({ host, address: readAddress(host) }));
  const addresses = new Set(read.flatMap(({ address }) => address ?? []));
  const wider = groupBy(
    await queryInChunks<Record<'given' | 'value', string>>(sql, WIDER_NETWORKS, addresses),
    (row) => row.given,
  );
  const all = read.map(({ host, address }) => ({
    ...{ host, value: address ?? host, type: address ? 'ip' : 'domain' },
    around: address ? [address, ...(wider.get(address) ?? []).map(({ value }) => value)] : domainsAround(host),
  }));
  const valuesOf = (wanted: string): string[] => all.flatMap(({ type, around }) => (type === wanted ? around : []));
  const values = { domain: valuesOf('domain'), ip: valuesOf('ip') };
  const found = await findIndicators(sql, values, { ...options, history: undefined });
  const asked = all.filter(({ host, around }) => needsAllowance(host) || around.some((one) => found.has(one)));
  const entries = await readAllowEntries(sql, new Set(asked.flatMap(({ around }) => around)));
  const allowances = new Map(entries.map((entry) => [entry.value, entry]));
  const covered = new Map<string, Covering>();
  for (const { host, value, around } of asked) {
    const indicators = around.flatMap((one) => found.get(one) ?? []);
    const [allowed] = around.flatMap((one) => allowances.get(one) ?? []);
    if (indicators.length > 0 || allowed) covered.set(host, { value, indicators, allowed });
  }
  return covered;
}
