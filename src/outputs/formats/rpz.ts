// A response policy zone. Its names are relative, so it loads under whatever name the resolver gives it.
import { withoutSeqScan } from '../../backends/database/by-index.js';
import { isIpv6, prefixLength } from '../../core/address.js';
import { groupBy } from '../../core/collections.js';
import { domainsAround, MAX_DOMAIN_LENGTH } from '../../core/domain.js';
import { sleep } from '../../core/retry.js';
import type { ExportFormat, Line } from './format.js';
import { networksOf, PLAIN_TEXT, shared } from './lists.js';

/** One name that is too long with `*.` before it and the zone's name after it would keep the whole zone from loading. */
const MAX_ZONE_NAME = 50;
const MAX_NAME = MAX_DOMAIN_LENGTH - '*.'.length - '.'.length - MAX_ZONE_NAME;

/** A last label such as `rpz-ip` would make another kind of trigger. */
const isWritable = (name: string): boolean => name.length <= MAX_NAME && /^(?:[\w-]{1,63}\.)+(?!rpz-)[\w-]{1,63}$/.test(name);

const block = (name: string): Line => shared(`${name} CNAME .`);
const pass = (name: string): Line => shared(`${name} CNAME rpz-passthru.`);

const namesBetween = (inner: string, outer: string): string[] =>
  domainsAround(inner).filter((name) => name !== inner && name.length > outer.length);

/**
 * The exceptions come before the wildcards. A wildcard does not reach below a name that exists in its zone, and the parents of
 * each name there exist. So the parents of the `allowed` and of the `blocked` subdomains need records of their own.
 */
function domainLines(domain: string, allowed: string[], blocked: string[]): Line[] {
  const all = new Set(allowed);
  const widest = allowed.filter((name) => !namesBetween(name, domain).some((parent) => all.has(parent)));
  const parents = new Set([...widest, ...blocked].flatMap((name) => namesBetween(name, domain)));
  return [
    block(domain),
    ...widest.flatMap((name) => [pass(name), pass(`*.${name}`)]),
    block(`*.${domain}`),
    ...[...parents].flatMap((name) => [block(name), block(`*.${name}`)]),
  ];
}

/** The stored domains that are two or more labels below the given ones. */
const DEEP_WITHIN = `SELECT domain, value FROM unnest($1::text[]) AS domain, LATERAL (
  SELECT value FROM threatweir.indicator_store WHERE type = 'domain'
    AND reverse(value) COLLATE "C" BETWEEN reverse(domain) || '.' AND reverse(domain) || '/' AND strpos(left(value, -1 - length(domain)), '.') > 0
  OFFSET 0) AS within ORDER BY value`;

/** The prefix length, and then the address's parts in reverse. `zz` stands for `::`. */
function triggerOf(network: string): string {
  const [address = ''] = network.split('/');
  const parts = isIpv6(address) ? address.replace('::', ':zz:').split(':').filter(Boolean) : address.split('.');
  return `${prefixLength(network)}.${parts.reverse().join('.')}.rpz-ip`;
}

export const rpz: ExportFormat = {
  mediaType: PLAIN_TEXT,
  types: ['domain', 'ip'],
  isList: true,
  cutsOut: ['domain', 'ip'],
  mayOmit: ['domain'],
  open({ now, type, omit, wantedAmong }) {
    const serial = Math.floor(Date.parse(now) / 1000);
    let blockedWithin = new Map<string, { value: string }[]>();
    return {
      head: `$TTL 300\n@ SOA localhost. hostmaster.localhost. ${serial % 2 ** 32} 300 60 2592000 300\n@ NS localhost.\n`,
      async prepare(database, indicators) {
        if (type === 'ip' || indicators.length === 0) return;
        const domains = indicators.map(({ subject }) => subject.value);
        const rows = await withoutSeqScan(database, (sql) =>
          sql.query<Record<'domain' | 'value', string>>(DEEP_WITHIN, [domains]),
        );
        const wanted = await wantedAmong?.([...new Set(rows.map(({ value }) => value).filter(isWritable))]);
        const blocked = new Set(wanted?.map(({ subject }) => subject.value));
        blockedWithin = groupBy(
          rows.filter(({ value }) => blocked.has(value)),
          ({ domain }) => domain,
        );
      },
      write({ subject: { value } }, allowed) {
        if (type === 'ip') return networksOf(value, allowed).map((network) => block(triggerOf(network)));
        if (!isWritable(value)) {
          omit?.(`a name of more than ${MAX_NAME} characters or with a label that a zone cannot hold`);
          return [];
        }
        if (allowed.every(isWritable))
          return domainLines(value, allowed, blockedWithin.get(value)?.map((row) => row.value) ?? []);
        omit?.('the subdomains of a domain with an allowed one that a zone cannot hold');
        return [block(value)];
      },
      // The serial is the second in which the export began. Letting that second pass gives the next export a higher one.
      tail: () => sleep(Math.min(1000, Math.max(0, (serial + 1) * 1000 - Date.now())) + 2).then(() => ''),
    };
  },
};
