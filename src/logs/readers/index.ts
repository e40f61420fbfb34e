// Every format of log. A new one is one more entry in `FORMATS`.
import { isJsonObject } from '../../core/json.js';
import { readPairs, type Pairs } from '../extract/pairs.js';
import { withoutColours } from '../extract/unwrap.js';
import { firstLines, type Reader, type ReaderOptions } from '../log.js';
import { csvReader, looksLikeCsv } from './csv.js';
import { jsonReader, ndjsonReader, startsWithWrapper } from './json.js';
import { lineReader } from './lines.js';
import { w3cReader, zeekReader } from './tables.js';
import { xmlReader } from './xml.js';

/** The start of a log. */
export interface Sample {
  text: string;
  lines: string[];
  /** What the file's name suggests. It decides only where the content leaves a doubt. */
  named?: 'ndjson' | 'csv';
}

interface LogFormat {
  recognises(sample: Sample, options: ReaderOptions): boolean;
  open(options: ReaderOptions, sample: string): Reader;
}

function isObjectLine(line: string): boolean {
  try {
    return line.trimStart().startsWith('{') && isJsonObject(JSON.parse(line.replace(/,\s*$/, '')));
  } catch {
    return false;
  }
}

function looksLikeJson({ text, lines: [first = '', ...others], named }: Sample): boolean {
  if (/^\s*\[\s*(?:\{|\[\s*"|\]\s*$|"[^"\n]*"\s*[,\]])/.test(text.slice(0, 4096))) return true;
  // A tool may have printed a few lines before the JSON.
  const opening = others.slice(0, 5).findIndex((line) => /^(?:\[?\{?\s*$|\[\{")/.test(line));
  if (!first.trimStart().startsWith('{'))
    return opening >= 0 && others.slice(opening + 1).every((line) => /^[\s"[\]{}]/.test(line));
  if (others.length === 0 && named === 'ndjson') return false;
  if (isObjectLine(first)) return others.length === 0 && startsWithWrapper(text);
  return /[[{]$/.test(first.trimEnd()) || !others.some(isObjectLine);
}

const mostOf = (lines: string[], test: (line: string) => boolean): boolean =>
  lines.length > 0 && 2 * lines.filter(test).length >= lines.length;

function looksLikeNdjson({ text, lines, named }: Sample): boolean {
  if (named === 'csv') return lines.slice(0, 1).some(isObjectLine);
  return /^\s*\{/.test(text) || (named ? lines.some(isObjectLine) : mostOf(lines, isObjectLine));
}

/** A directive may stand below any lines, as in the output of `tail` or of a terminal. */
const hasLine =
  (start: RegExp) =>
  ({ text }: Sample): boolean =>
    text.includes('#') && start.test(text);

const pairs = (syntax: Pairs['syntax']): LogFormat => ({
  recognises: (sample, options) =>
    mostOf(sample.lines, (line) => readPairs(line)?.syntax === syntax) &&
    sample.named !== 'csv' &&
    !looksLikeCsv(sample, options, true),
  open: (options, sample) => lineReader(options, sample, syntax === 'kv' ? undefined : syntax),
});

/** The first that recognises a log reads it. */
const FORMATS = {
  zeek: { recognises: hasLine(/^#(?:separator |fields\t)/m), open: zeekReader },
  w3c: { recognises: hasLine(/^#Fields:/im), open: w3cReader },
  json: { recognises: looksLikeJson, open: jsonReader },
  ndjson: { recognises: looksLikeNdjson, open: ndjsonReader },
  xml: {
    recognises: ({ text }) => /^[ \t-]*(?:<\D[^<>]{0,999}>\s*){0,5}<Event[\s>]/m.test(text.slice(0, 4096)),
    open: xmlReader,
  },
  cef: pairs('cef'),
  leef: pairs('leef'),
  kv: pairs('kv'),
  csv: { recognises: (sample, options) => sample.named === 'csv' || looksLikeCsv(sample, options), open: csvReader },
  lines: { recognises: () => true, open: (options, sample) => lineReader(options, sample) },
} satisfies Record<string, LogFormat>;

export type LogFormatName = keyof typeof FORMATS;

export const LOG_FORMATS = Object.keys(FORMATS) as LogFormatName[];

/** Whether the first line alone tells the format. One that may be a title, or a wrapper, does not. */
export const isTellingLine = (line: string): boolean =>
  (isObjectLine(line) && !startsWithWrapper(line)) || /(?:CEF|LEEF):[\d.]+\|/.test(line);

export function recogniseFormat(start: string, options: ReaderOptions, fileName = ''): LogFormatName {
  // The semicolons in a terminal's colours are no delimiters.
  const [text = ''] = start.slice(0, 4096).includes('\x1b') ? withoutColours(start) : [start];
  const [, csv, ndjson] = /\.(?:([ct]sv)|(ndjson|jsonl))(?:\.(?:gz|zst|bz2|xz))?$/i.exec(fileName) ?? [];
  const sample: Sample = { text, lines: firstLines(text), named: csv ? 'csv' : ndjson ? 'ndjson' : undefined };
  const formats: Record<LogFormatName, LogFormat> = FORMATS;
  return LOG_FORMATS.find((name) => formats[name].recognises(sample, options)) ?? 'lines';
}

export const openReader = (name: LogFormatName, options: ReaderOptions, sample: string): Reader =>
  FORMATS[name].open(options, sample);
