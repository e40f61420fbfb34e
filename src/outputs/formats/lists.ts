// The formats that are a list of values.
import { csvLine } from '../../core/csv.js';
import { subjectOf, typeOf, type Facts } from '../../intel/indicator.js';
import { hashesOf, idOf, PROVIDER, summaryOf, type ExportFormat, type RenderOptions } from './format.js';

const lines = (all: string[]): string => all.map((line) => `${line}\n`).join('');
const descriptionOf = (facts: Facts, { tlp }: RenderOptions): string => `${summaryOf(facts)} (TLP:${tlp})`;

const CSV_FACTS = [
  'verdict',
  'sha1',
  'sha256',
  'md5',
  'families',
  'actors',
  'cves',
  'threat_names',
  'sources',
  'first_seen',
  'last_seen',
  'active_until',
] as const;

export const csv: ExportFormat = {
  mediaType: 'text/csv; charset=utf-8',
  open({ tlp }) {
    function write(facts: Facts): string {
      const cells = CSV_FACTS.map((name) => [facts[name] ?? []].flat().join('; '));
      return lines([csvLine([typeOf(facts), subjectOf(facts), ...cells, tlp, idOf(facts)])]);
    }
    return { head: lines([csvLine(['type', 'value', ...CSV_FACTS, 'tlp', 'id'])]), write, withdraw: write };
  },
};

/** The threat-intelligence lookups of Splunk Enterprise Security: one for files, and one for HTTP. */
export const splunk: ExportFormat = {
  mediaType: csv.mediaType,
  types: ['file', 'url', 'md5', 'sha1', 'sha256'],
  open: (options) => ({
    head:
      options.type === 'url'
        ? 'description,http_referrer,http_user_agent,url,weight\n'
        : 'description,file_hash,file_name,weight\n',
    write(facts) {
      const cells = facts.url === null ? hashesOf(facts, options.type).map(({ hash }) => [hash, '']) : [['', '', facts.url]];
      return lines(cells.map((row) => csvLine([descriptionOf(facts, options), ...row, facts.verdict === 'malicious' ? 80 : 40])));
    },
  }),
};

/** Escapes special characters as \xNN, which Zeek's input reader decodes. */
const zeekText = (text: string): string =>
  text.replace(/[^ -~\u0080-\uffff]|\\|^[#-]/g, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`);

export const zeek: ExportFormat = {
  mediaType: 'text/tab-separated-values; charset=utf-8',
  open(options) {
    const removal = (cell: string): string[] => (options.hasWithdrawals ? [cell] : []);
    const writer = (remove: string) => (facts: Facts) => {
      const cells =
        facts.url === null
          ? hashesOf(facts, options.type).map(({ hash }) => [hash, 'Intel::FILE_HASH'])
          : [[facts.url.replace(/^[a-z][a-z\d+.-]*:\/\//, ''), 'Intel::URL']];
      return lines(
        cells.map((row) => [...row, PROVIDER, descriptionOf(facts, options), ...removal(remove)].map(zeekText).join('\t')),
      );
    };
    const names = ['#fields', 'indicator', 'indicator_type', 'meta.source', 'meta.desc', ...removal('meta.remove')];
    return { head: lines([names.join('\t')]), write: writer('F'), withdraw: writer('T') };
  },
};

/** A Suricata dataset holds one hash type, and has no place for a comment or a TLP marking. */
export const suricata: ExportFormat = {
  mediaType: 'text/plain; charset=utf-8',
  types: ['sha256', 'md5'],
  open: ({ type }) => ({ write: (facts) => lines(hashesOf(facts, type).map(({ hash }) => hash)) }),
};
