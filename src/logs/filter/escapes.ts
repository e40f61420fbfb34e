// Decodes the words of a text that have escapes, for the scan's next layer. The commonest kinds are decoded as bytes, which is far
// quicker. Each kind is undone by itself, since the readers and extract/unwrap.ts may undo them in any order.
import { domainToASCII } from 'node:url';
import { decodeEntities } from '../../api/xml.js';
import { canonicalise } from '../../core/url-key.js';
import { HEX } from '../extract/encodings.js';
import { withoutColours } from '../extract/unwrap.js';
import { BYTES, endOfRun, IS, isAt, MOST_BYTES, startOfRun } from './bytes.js';
import { mayHaveLastLabel, type Filter } from './filter.js';

const bytes = BYTES;
const { ALPHANUMERIC, ESCAPE, ESCAPED_WORD, HEX: HEX_DIGIT, HOST, WIDE_HOST } = IS;
const [SPACE, QUOTE, PERCENT, DOT, SLASH, BACKSLASH, U, X] = [32, 34, 37, 46, 47, 92, 117, 120];
const HEX_VALUES = HEX.values;

const next = Buffer.allocUnsafeSlow(MOST_BYTES);

/** The next layer: what was decoded from one text, with a quote after each part, which belongs to no word. */
export class NextLayer {
  length = 0;
  /** For each part, the offset of what it was decoded from, and its own end. */
  readonly origins: number[] = [];
  readonly ends: number[] = [];

  constructor(private readonly hits: number[]) {}

  /** All layers share one buffer, so take the text before the next layer is begun. */
  text(): string {
    return next.toString('latin1', 0, this.length);
  }

  /** A word for which there is no room becomes a hit, and so is left to the readers. */
  reserve(origin: number, length: number): boolean {
    if (this.length + length < MOST_BYTES) return true;
    this.hits.push(origin);
    return false;
  }

  /** Keeps the bytes that were written up to `end`. */
  keep(origin: number, end: number): void {
    next[end] = QUOTE;
    this.origins.push(origin);
    this.ends.push((this.length = end + 1));
  }

  add(origin: number, text: string, encoding: 'utf8' | 'latin1' = 'utf8'): void {
    if (text && this.reserve(origin, 3 * text.length)) this.keep(origin, this.length + next.write(text, this.length, encoding));
  }
}

/** The value of `count` hex digits, or -1 if they are not such. */
function numberAt(at: number, count: number): number {
  let value = 0;
  for (const end = at + count; at < end; at++) {
    if (!isAt(at, HEX_DIGIT)) return -1;
    value = (value << 4) | (HEX_VALUES[bytes[at] as number] as number);
  }
  return value;
}

function decodePercents(from: number, to: number, layer: NextLayer, origin: number): void {
  let end = layer.length;
  for (let at = from; at < to; at++) {
    const byte = bytes[at] === PERCENT ? numberAt(at + 1, 2) : -1;
    next[end++] = byte < 0 ? (bytes[at] as number) : ((at += 2), byte);
  }
  layer.keep(origin, end);
}

/** The value of the escape `\x41` or `\u0041` at `at`, or -1. */
const escapeAt = (at: number): number =>
  bytes[at + 1] === X ? numberAt(at + 2, 2) : bytes[at + 1] === U ? numberAt(at + 2, 4) : -1;

/**
 * A line break or a tab stays as it is, since the scan knows that a word may begin after the letter of an escape. Zeek's `\x` stands for
 * a byte of UTF-8, and that of other logs for a character, which `asBytes` tells apart.
 */
function decodeBackslashes(from: number, to: number, layer: NextLayer, origin: number, asBytes = false): void {
  let end = layer.length;
  let isAmbiguous = false;
  for (let at = from; at < to; at++) {
    const code = bytes[at] === BACKSLASH ? escapeAt(at) : -2;
    if (code < 0) {
      if (code === -1 && (bytes[at + 1] === BACKSLASH || bytes[at + 1] === SLASH)) at++;
      next[end++] = bytes[at] as number;
    } else if (bytes[at + 1] === X) {
      isAmbiguous ||= code > 127;
      if (code < 128 || asBytes) next[end++] = code;
      else end += next.write(String.fromCharCode(code), end);
      at += 3;
    } else {
      const low = code >> 10 === 0x36 && bytes[at + 6] === BACKSLASH && bytes[at + 7] === U ? escapeAt(at + 6) : -1;
      if (code < 128) next[end++] = code;
      else end += next.write(low >> 10 === 0x37 ? String.fromCharCode(code, low) : String.fromCharCode(code), end);
      at += low >> 10 === 0x37 ? 11 : 5;
    }
  }
  layer.keep(origin, end);
  if (isAmbiguous && !asBytes && layer.reserve(origin, to - from)) decodeBackslashes(from, to, layer, origin, true);
}

interface Decoder {
  /** The two bytes that each of its escapes has. */
  pair: RegExp;
  /** Whether there is an escape at that pair. Default: yes. */
  isEscape?(at: number): boolean;
  /** It may write as many bytes as the word has. */
  decode(from: number, to: number, layer: NextLayer, origin: number): void;
}

function asText(decode: (word: string) => string, encoding: 'utf8' | 'latin1' = 'latin1'): Decoder['decode'] {
  return (from, to, layer, origin) => {
    const word = bytes.toString(encoding, from, to);
    const inner = decode(word);
    if (!inner.startsWith(word)) layer.add(origin, inner, encoding);
  };
}

/** The last byte of each way in which the escape character is written. */
const BEFORE_COLOUR = Buffer.from('\x1b3bBe[');

export const DECODERS: Decoder[] = [
  { pair: /%[\dA-Fa-f]/, isEscape: (at) => isAt(at + 2, HEX_DIGIT), decode: decodePercents },
  { pair: /\\[ux/]/, isEscape: (at) => bytes[at + 1] === SLASH || escapeAt(at) >= 0, decode: decodeBackslashes },
  { pair: /[&;]#/, decode: asText(decodeEntities, 'utf8') },
  { pair: /[#\\]0|\^[IJM]/, decode: asText((word) => word.replace(/[#\\]0[0-3][0-7]|\^[IJM]/g, '\t')) },
  {
    pair: /\[[\dmK]/,
    isEscape: (at) => BEFORE_COLOUR.includes(bytes[at - 1] ?? 0),
    decode: asText((word) => withoutColours(word).join('"')),
  },
  { pair: /\(0/, decode: asText((word) => word.replaceAll('(0)', '"').replace(/\(\d\d?\)/g, '.')) },
];

const isByteAt = (at: number): boolean => isAt(at, HEX_DIGIT) && isAt(at + 1, HEX_DIGIT);

/** A word with escapes is decoded together with its neighbours if they may all be one hash with spaces between its bytes. */
export function startOfEscaped(at: number): number {
  let start = startOfRun(at, ESCAPED_WORD);
  for (let count = 0; count < 32 && start >= 3 && bytes[start - 1] === SPACE && isByteAt(start - 3); count++) start -= 3;
  return startOfRun(start, ESCAPED_WORD);
}

/** A tab or a line break after the word goes with it, since that may be inside a URL's host. */
export function endOfEscaped(at: number): number {
  for (let end = endOfRun(at, ESCAPED_WORD); ; end = endOfRun(end + 1, ESCAPED_WORD)) {
    if (bytes[end] !== SPACE) return (bytes[end] as number) < SPACE && bytes[end] !== 0 ? end + 1 : end;
    const isByte = isByteAt(end + 1) && !isAt(end + 3, ALPHANUMERIC);
    if (!(isByte || isAt(end + 1, ESCAPE) || (isAt(end + 1, HEX_DIGIT) && isAt(end + 2, ESCAPE)))) return end;
  }
}

/** Where a name with other characters than ASCII's has one beside ASCII's, or has a dot of East Asia's. */
export const WIDE_PAIR = /[\w.-][\x80-\xff]|[\x80-\xff][\w.-]|\xe3\x80|\xef[\xbc\xbd]/;

const TWO_LABELS = /[^.。．｡][.。．｡]+[^.。．｡]/;

/** What is around a name may be taken for part of it or not, depending on how it was found. */
const NAMES = [
  /\S+/g,
  /[\p{L}\p{N}\p{M}\p{Cf}_.。．｡-]+/gu,
  /[\p{L}\p{N}\p{M}_-]+(?:\.[\p{L}\p{N}\p{M}_][\p{L}\p{N}\p{M}_-]{0,62}){0,126}/gu,
];

/** Adds the names in punycode that the word at `at` may stand for, and returns the word's end. */
export function decodeWideName(filter: Filter, at: number, layer: NextLayer): number {
  const from = startOfRun(at, WIDE_HOST);
  const to = endOfRun(at, WIDE_HOST);
  let dot = from;
  while (dot < to && bytes[dot] !== DOT && bytes[dot] !== 0xe3 && bytes[dot] !== 0xef) dot++;
  // Most such words are prose or the names of files, and have no dot, or nothing after it that any known name ends in.
  if (dot + 1 >= to) return to;
  const hasPlainEnd = endOfRun(dot, HOST) === to && !/\.[.-]/.test(bytes.toString('latin1', dot, to));
  if (hasPlainEnd && !mayHaveLastLabel(filter, bytes, dot, to)) return to;
  const word = bytes.toString('utf8', from, to);
  const readings = from > 0 && bytes[from - 1] === BACKSLASH ? `${word} ${word.slice(1)}` : word;
  for (const name of new Set(NAMES.flatMap((pattern) => readings.match(pattern) ?? [])))
    for (const one of new Set([name, name.replace(/-$/, '')]))
      if (TWO_LABELS.test(one)) layer.add(at, domainToASCII(one) || canonicalise(`http://${one}/`).host);
  return to;
}
