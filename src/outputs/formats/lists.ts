// The formats that are a list of values.
import type { ExportType } from '../../config/export-filter.js';
import { isIpv6, networkWithout, prefixLength, readAddress } from '../../core/address.js';
import { csvCell, csvLine } from '../../core/csv.js';
import { tlpOf, type Indicator } from '../../intel/indicator.js';
import { hashesOf } from '../../intel/subjects/file.js';
import { byType } from '../../intel/subjects/index.js';
import { idOf, summaryOf, type ExportFormat, type Line, type RenderOptions } from './format.js';

export const PLAIN_TEXT = 'text/plain; charset=utf-8';

/** A line that other indicators may give too. */
export const shared = (text: string): Line => ({ text, key: text });

/** An address or a network without what is allowed in it. */
export const networksOf = (value: string, allowed: string[]): string[] =>
  allowed.length > 0 ? networkWithout(value, allowed) : [value];

export const descriptionOf = (indicator: Indicator, { tlp }: RenderOptions): string =>
  `${summaryOf(indicator)} (TLP:${tlpOf(indicator, tlp)})`;

const CSV_HEAD =
  'type,value,verdict,sha1,sha256,md5,families,actors,cves,threat_names,sources,first_seen,last_seen,active_until,tlp,id\n';

/** The cell of the value, and those of the three hashes. Only text that came from outside has to be checked for what it holds. */
const subjectCells = byType<[string, string]>({
  file: ({ value, sha1, sha256, md5 }) => [value, `${sha1 ?? ''},${sha256 ?? ''},${md5 ?? ''}`],
  url: ({ value }) => [csvCell(value), ',,'],
  domain: ({ value }) => [csvCell(value), ',,'],
  ip: ({ value }) => [value, ',,'],
});

const listCell = (names: string[]): string => (names.length === 0 ? '' : csvCell(names.join('; ')));

export const csv: ExportFormat = {
  mediaType: 'text/csv; charset=utf-8',
  isList: true,
  open({ tlp }) {
    function write(indicator: Indicator): Line[] {
      const { subject, verdict, families, actors, cves, threat_names, sources, first_seen, last_seen, active_until } = indicator;
      const [value, hashes] = subjectCells(subject);
      const names = `${listCell(families)},${listCell(actors)},${listCell(cves)},${listCell(threat_names)},${listCell(sources)}`;
      const text = `${subject.type},${value},${verdict},${hashes},${names},${first_seen ?? ''},${last_seen ?? ''},${active_until ?? ''},${tlpOf(indicator, tlp)},${idOf(indicator)}`;
      return [{ text }];
    }
    return { head: CSV_HEAD, write, withdraw: write };
  },
};

const SPLUNK_COLUMNS: Partial<Record<ExportType, string>> = {
  url: 'http_referrer,http_user_agent,url',
  domain: 'domain',
  ip: 'ip',
};

const splunkCells = byType<string[][], [string[], ExportType?]>({
  file: (file, _, only) => hashesOf(file, only).map(({ hash }) => [hash, '']),
  url: ({ value }) => [['', '', value]],
  domain: ({ value }) => [[value]],
  ip: ({ value }, allowed) => networksOf(value, allowed).map((network) => [network]),
});

/** The threat-intelligence lookups of Splunk Enterprise Security: for files, HTTP, domains and addresses. */
export const splunk: ExportFormat = {
  mediaType: csv.mediaType,
  types: ['file', 'url', 'domain', 'ip', 'md5', 'sha1', 'sha256'],
  isList: true,
  cutsOut: ['ip'],
  open: ({ type = 'file', ...options }) => ({
    head: `description,${SPLUNK_COLUMNS[type] ?? 'file_hash,file_name'},weight\n`,
    write(indicator, allowed) {
      const [description, weight] = [descriptionOf(indicator, options), indicator.verdict === 'malicious' ? 80 : 40];
      const lineOf = (row: string[]): Line => ({
        text: csvLine([description, ...row, weight]),
        key: type === 'ip' ? row[0] : undefined,
      });
      return splunkCells(indicator.subject, allowed, type).map(lineOf);
    },
  }),
};

/** A dataset takes no range, so one with up to this many bits for its hosts is written address by address. */
const MAX_HOST_BITS = 8;

const hostBits = (network: string): number => (isIpv6(network) ? 128 : 32) - prefixLength(network);

/** The addresses of such a network differ only in their last part. */
function addressesIn(network: string): string[] {
  const [, stem = '', last] = /^(.*[.:])(\w*)\/\d+$/.exec(network) ?? [];
  if (last === undefined) return [network];
  const radix = isIpv6(network) ? 16 : 10;
  const addressAt = (offset: number): string => stem + (parseInt(last || '0', radix) + offset).toString(radix);
  return Array.from({ length: 2 ** hostBits(network) }, (_, offset) => readAddress(addressAt(offset)) as string);
}

const datasetLines = byType<Line[], [string[], RenderOptions]>({
  file: (file, _, { type }) => hashesOf(file, type).map(({ hash }) => ({ text: hash })),
  url: () => [],
  domain: ({ value }) => [{ text: btoa(value) }],
  ip({ value }, allowed, { omit }) {
    if (hostBits(value) <= MAX_HOST_BITS) return networksOf(value, allowed).flatMap(addressesIn).map(shared);
    omit?.(`a range of more than ${2 ** MAX_HOST_BITS} addresses`);
    return [];
  },
});

/** A Suricata dataset holds one type, and has no place for a comment or a TLP marking. */
export const suricata: ExportFormat = {
  mediaType: PLAIN_TEXT,
  types: ['sha256', 'md5', 'domain', 'ip'],
  isList: true,
  cutsOut: ['ip'],
  mayOmit: ['ip'],
  open: (options) => ({ write: ({ subject }, allowed) => datasetLines(subject, allowed, options) }),
};
