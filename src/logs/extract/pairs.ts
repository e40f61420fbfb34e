// Parses a line of CEF, LEEF or key=value pairs, behind any header. Every part of the line ends up in some field.
import { FREE_TEXT, type Field } from './fields.js';
import { ESCAPED_TAB } from './unwrap.js';

export interface Pairs {
  syntax: 'cef' | 'leef' | 'kv';
  /** What stands between two pairs. */
  separator: string;
  fields: Field[];
}

/** Check Point writes a colon and a quote where others write an equals sign. */
const KEY = String.raw`([A-Za-z_@][\w.()-]{0,99})(?:=|:(?="))`;
const SEPARATED_KEY = new RegExp(String.raw`([ \t|;,])${KEY}`, 'g');
const ESCAPED_SEPARATOR = new RegExp(`(?:${ESCAPED_TAB.source})(?=${KEY})`, 'g');
const QUOTED = /"[^"\\]*(?:\\[^][^"\\]*)*"|'[^']*'(?=[\s,;|\]]|$)/y;
const QUOTED_VALUES = /[=:]"[^"\\]*(?:\\[^][^"\\]*)*"/g;

const CEF_HEADER = /CEF: ?\d\|(?:[^|\\]*(?:\\.[^|\\]*)*\|){6}/;
const LEEF_HEADER = /LEEF:(?:1\.0\|(?:[^|]*\|){4}|2\.0\|(?:[^|]*\|){4}(?:(?:0?x([\da-fA-F]{1,4})|([^|])?)\|)?)/;

const keyPatterns = new Map<string, RegExp>();

function keysAfter(separator: string): RegExp {
  const code = separator.charCodeAt(0).toString(16).padStart(4, '0');
  const pattern = keyPatterns.get(separator) ?? new RegExp(String.raw`(?:^|\u${code}|(?<=^|\s)\[)${KEY}`, 'g');
  if (keyPatterns.size < 100) keyPatterns.set(separator, pattern);
  return pattern;
}

/** A value is quoted, or else runs to the next key. */
function readFields(text: string, separator: string, tidy: (value: string) => string): Field[] {
  const keys = keysAfter(separator);
  const keyFrom = (at: number): RegExpExecArray | null => ((keys.lastIndex = at), keys.exec(text));
  const fields: Field[] = [];
  const addFree = (free: string): unknown => /\w/.test(free) && fields.push([FREE_TEXT, free.trim()]);
  let key = keyFrom(0);
  addFree(text.slice(0, key?.index));
  while (key) {
    const [name = '', start] = [key[1], key.index + key[0].length];
    QUOTED.lastIndex = start;
    const end = QUOTED.test(text) ? QUOTED.lastIndex : start;
    key = keyFrom(end);
    const rest = text.slice(end, key?.index);
    fields.push([name, end > start ? text.slice(start + 1, end - 1).replace(/\\(["\\=\]])/g, '$1') : tidy(rest.trim())]);
    if (end > start) addFree(rest);
  }
  return fields;
}

function commonSeparator(text: string): string {
  const counts = new Map([[' ', 0]]);
  for (const [, separator = ''] of text.replace(QUOTED_VALUES, '=').matchAll(SEPARATED_KEY))
    counts.set(separator, (counts.get(separator) ?? 0) + 1);
  return [...counts].reduce((best, next) => (next[1] > best[1] ? next : best))[0];
}

const withoutCefEscapes = (value: string): string =>
  value.replace(/\\([\\=|nr])/g, (_, one: string) => (/[nr]/.test(one) ? '\n' : one));

/** Undefined unless the line has a header of CEF or LEEF, or at least two pairs. */
export function readPairs(line: string): Pairs | undefined {
  const [tab] = line.includes('\t') ? [] : (line.match(ESCAPED_SEPARATOR) ?? []);
  const pairs = tab && readUnescaped(line.replace(ESCAPED_SEPARATOR, '\t'));
  return pairs && pairs.separator === '\t' ? { ...pairs, separator: tab } : readUnescaped(line);
}

function readUnescaped(line: string): Pairs | undefined {
  const cef = CEF_HEADER.exec(line);
  const header = cef ?? LEEF_HEADER.exec(line);
  if (header) {
    const end = header.index + header[0].length;
    const [rest, declared] = [line.slice(end), header[1] ? String.fromCharCode(parseInt(header[1], 16)) : header[2]];
    // Many products write LEEF with spaces or bars, where the standard has tabs.
    const separator = cef
      ? ' '
      : (declared ?? (rest.search(SEPARATED_KEY) < 0 || rest.includes('\t') ? '\t' : commonSeparator(rest)));
    const fields = readFields(rest, separator, cef ? withoutCefEscapes : String);
    return { syntax: cef ? 'cef' : 'leef', separator, fields: [[FREE_TEXT, line.slice(0, end)], ...fields] };
  }
  if (line.search(SEPARATED_KEY) < 0) return undefined;
  const separator = commonSeparator(line);
  const fields = readFields(line, separator, (value) => value.replace(/[,;]$/, ''));
  if (fields.filter(([name]) => name !== FREE_TEXT).length < 2) return undefined;
  // A URL may hold what looks like such pairs.
  if (separator.trim()) fields.push([FREE_TEXT, line]);
  return { syntax: 'kv', separator, fields };
}
