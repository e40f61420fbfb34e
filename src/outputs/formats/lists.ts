// The formats that are a list of values.
import type { ExportType } from '../../config/export-filter.js';
import { csvCell, csvLine } from '../../core/csv.js';
import { tlpOf, type Indicator } from '../../intel/indicator.js';
import { hashesOf } from '../../intel/subjects/file.js';
import { byType } from '../../intel/subjects/index.js';
import { idOf, summaryOf, type ExportFormat, type RenderOptions } from './format.js';

export const lines = (all: string[]): string => all.map((line) => `${line}\n`).join('');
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
  open({ tlp }) {
    function write(indicator: Indicator): string {
      const { subject, verdict, families, actors, cves, threat_names, sources, first_seen, last_seen, active_until } = indicator;
      const [value, hashes] = subjectCells(subject);
      const names = `${listCell(families)},${listCell(actors)},${listCell(cves)},${listCell(threat_names)},${listCell(sources)}`;
      return `${subject.type},${value},${verdict},${hashes},${names},${first_seen ?? ''},${last_seen ?? ''},${active_until ?? ''},${tlpOf(indicator, tlp)},${idOf(indicator)}\n`;
    }
    return { head: CSV_HEAD, write, withdraw: write };
  },
};

const splunkCells = byType<string[][], [ExportType?]>({
  file: (file, only) => hashesOf(file, only).map(({ hash }) => [hash, '']),
  url: ({ value }) => [['', '', value]],
  domain: () => [],
  ip: () => [],
});

/** The threat-intelligence lookups of Splunk Enterprise Security: one for files, and one for HTTP. */
export const splunk: ExportFormat = {
  mediaType: csv.mediaType,
  types: ['file', 'url', 'md5', 'sha1', 'sha256'],
  open: (options) => ({
    head:
      options.type === 'url'
        ? 'description,http_referrer,http_user_agent,url,weight\n'
        : 'description,file_hash,file_name,weight\n',
    write(indicator) {
      const [description, weight] = [descriptionOf(indicator, options), indicator.verdict === 'malicious' ? 80 : 40];
      return lines(splunkCells(indicator.subject, options.type).map((row) => csvLine([description, ...row, weight])));
    },
  }),
};

const datasetLines = byType<string[], [ExportType?]>({
  file: (file, only) => hashesOf(file, only).map(({ hash }) => hash),
  url: () => [],
  domain: () => [],
  ip: () => [],
});

/** A Suricata dataset holds one hash type, and has no place for a comment or a TLP marking. */
export const suricata: ExportFormat = {
  mediaType: 'text/plain; charset=utf-8',
  types: ['sha256', 'md5'],
  open: ({ type }) => ({ write: ({ subject }) => lines(datasetLines(subject, type)) }),
};
