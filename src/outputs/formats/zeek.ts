// An intelligence file of Zeek.
import { isUtf8 } from 'node:buffer';
import type { ExportType } from '../../config/export-filter.js';
import type { Indicator } from '../../intel/indicator.js';
import { filesWith, hashesOf } from '../../intel/subjects/file.js';
import { byType } from '../../intel/subjects/index.js';
import { urlsWithSameKey } from '../../intel/url-keys.js';
import { PROVIDER, type ExportFormat } from './format.js';
import { descriptionOf, networksOf } from './lists.js';

const escaped = (character: string): string => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`;

/** Escapes special characters as \xNN, which Zeek's input reader decodes. */
const zeekText = (text: string): string => text.replace(/[^ -~\u0080-\uffff]|\\|^[#-]/g, escaped);

/** Zeek compares the host and the URI, whose escapes it has decoded once. It never sees a scheme, a user or a fragment. */
function zeekUrl(url: string): string {
  const requested = url.replace(/^[a-z][a-z\d+.-]*:\/\/(?:[^/?#\\]*@)?/, '').replace(/#[^]*/, '');
  return zeekText(requested).replace(/(?:%[\da-f]{2})+/gi, (escapes) => {
    const bytes = Buffer.from(escapes.replaceAll('%', ''), 'hex');
    return isUtf8(bytes)
      ? bytes.toString().replace(/[^ -~\u0080-\uffff]|\\/g, escaped)
      : bytes.toString('latin1').replace(/[^ -[\]-~]/g, escaped);
  });
}

const entriesOf = byType<[indicator: string, type: string][], [string[], ExportType?]>({
  file: (file, _, only) => hashesOf(file, only).map(({ hash }) => [hash, 'Intel::FILE_HASH']),
  url: ({ value }) => [[zeekUrl(value), 'Intel::URL']],
  domain: ({ value }) => [[zeekText(value), 'Intel::DOMAIN']],
  ip: ({ value }, allowed) => networksOf(value, allowed).map((one) => [one, one.includes('/') ? 'Intel::SUBNET' : 'Intel::ADDR']),
});

export const zeek: ExportFormat = {
  mediaType: 'text/tab-separated-values; charset=utf-8',
  isList: true,
  cutsOut: ['ip'],
  open(options) {
    const { type, hasWithdrawals, wantedAmong } = options;
    /** Zeek ignores letter case, and two files may have one hash, so several indicators may be one entry. These entries stay, in lower case. */
    let kept = new Set<string>();
    const writer = (removes: boolean) => (indicator: Indicator, allowed: string[]) => {
      const mayRepeat = ['url', 'ip'].includes(indicator.subject.type);
      const entries = entriesOf(indicator.subject, allowed, type).filter(([entry]) => !removes || !kept.has(entry.toLowerCase()));
      const rest = [PROVIDER, zeekText(descriptionOf(indicator, options)), ...(hasWithdrawals ? [removes ? 'T' : 'F'] : [])];
      return entries.map((entry) => ({
        text: [...entry, ...rest].join('\t'),
        key: mayRepeat ? entry[0].toLowerCase() : undefined,
      }));
    };
    return {
      head: `#fields\tindicator\tindicator_type\tmeta.source\tmeta.desc${hasWithdrawals ? '\tmeta.remove' : ''}\n`,
      async prepare(sql, _, withdrawn) {
        const urls = withdrawn.flatMap(({ subject }) => (subject.type === 'url' ? subject.value : []));
        const hashes = withdrawn.flatMap(({ subject }) =>
          subject.type === 'file' ? hashesOf(subject).map(({ hash }) => hash) : [],
        );
        const alike = [
          ...(urls.length > 0 ? await urlsWithSameKey(sql, urls) : []),
          ...(await filesWith(sql, hashes, true)).map(({ subject }) => subject),
        ];
        const wanted = alike.length > 0 ? await wantedAmong?.(alike) : [];
        kept = new Set(wanted?.flatMap(({ subject }) => entriesOf(subject, []).map(([entry]) => entry.toLowerCase())));
      },
      write: writer(false),
      withdraw: writer(true),
    };
  },
};
