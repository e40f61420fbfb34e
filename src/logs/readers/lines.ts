// Logs with an event on each line: CEF, LEEF, key=value pairs and plain text. Syslog mixes them, so each line is read as what it is.
import { FREE_TEXT, type Field } from '../extract/fields.js';
import { readPairs, type Pairs } from '../extract/pairs.js';
import {
  byLine,
  decoded,
  encoded,
  eventOf,
  NOTHING_FOUND,
  passed,
  splitEnding,
  type LogRecord,
  type Reader,
  type ReaderOptions,
} from '../log.js';
import { marksOf } from '../marks.js';
import { jsonRecord, withLead } from './ndjson.js';

const oneLine = (value: string): string => value.replace(/\p{Cc}/gu, ' ');

/** Writes a value so that it cannot end its pair. LEEF has no escapes, so a separator in a value is replaced. */
const SPELLINGS: Record<Pairs['syntax'], (value: string, separator: string) => string> = {
  cef: (value) => oneLine(value).replace(/[\\=]/g, '\\$&'),
  leef: (value, separator) => oneLine(value).replaceAll(separator, separator === '_' ? '-' : '_'),
  kv: (value) => JSON.stringify(oneLine(value)),
};

/** A JSON object behind a syslog header is enriched as JSON. The record is `unparsed` if the object is broken. */
function readJsonLine(raw: string, options: ReaderOptions): LogRecord | undefined {
  const start = raw.indexOf('{"');
  const head = raw.slice(0, start);
  if (start < 0 || /[=/"]/.test(head)) return undefined;
  const { finds } = options.search.text(decoded(head));
  if (finds.some(({ type }) => type !== 'host')) return undefined;
  const record = withLead(head, jsonRecord(raw.slice(start), options));
  return options.search.named.length > 0 ? record : { ...record, finds: [...finds, ...record.finds] };
}

/** With `required`, a line of another syntax in which nothing is found counts as not parsed. */
export function lineReader(options: ReaderOptions, sample: string, required?: Pairs['syntax']): Reader {
  return byLine(sample, (raw, isClean) => {
    const [line, ending] = splitEnding(raw);
    if (!line.trim()) return passed(raw, 'filler');
    // Any line is an event, unless it had to be of some syntax or to have some fields.
    if (isClean && !required && options.search.named.length === 0) return passed(raw, 'event');
    const json = readJsonLine(raw, options);
    if (json?.kind === 'event') return json;
    const text = decoded(line);
    const plain: Field[] = [[FREE_TEXT, text]];
    const { syntax = 'kv', separator = ' ', fields = plain } = readPairs(text) ?? {};
    // In a line that is not what it should be, the fields that were named may be anywhere.
    const isOdd = (!!required && syntax !== required) || (!!json && options.search.named.length > 0);
    const found = isClean && !isOdd ? NOTHING_FOUND : options.search.fields(fields);
    if (isOdd && found.finds.length === 0) return passed(raw, 'unparsed');
    return eventOf(fields, found, raw, (matches) => {
      if (matches.length === 0) return raw;
      const marks = marksOf(matches).filter(([, value]) => value);
      const added = marks.map(([name, value]) => `${name}=${SPELLINGS[syntax](value, separator)}`).join(separator);
      const isOpen = line.endsWith(separator) || (syntax !== 'kv' && fields.length === 1 && line.endsWith('|'));
      return line + encoded(isOpen ? added : separator + added) + ending;
    });
  });
}
