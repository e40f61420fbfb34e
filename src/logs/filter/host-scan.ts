// Probes the filter for the hosts in a word, in every spelling that extract/hosts.ts and the parser of URLs read.
import { domainToASCII } from 'node:url';
import { LRUCache } from 'lru-cache';
import { canonicalise } from '../../core/url-key.js';
import { HEX } from '../extract/encodings.js';
import { hostsIn } from '../extract/hosts.js';
import { BYTES, endOfRun, followsBackslash, IS, isAt } from './bytes.js';
import { mayHaveHost, mayHaveIpv4, mayHaveName, type Filter } from './filter.js';

const bytes = BYTES;
const { ALPHANUMERIC, DIGIT, HOST } = IS;
const [DOT, ZERO, COLON, X] = [46, 48, 58, 120];

/** The value of each hex digit, and a higher one for any other byte. */
const VALUES = HEX.values.map((value, byte) => (value > 0 || byte === ZERO ? value : 99));

/** Four decimal numbers may stand anywhere in a word, as in a range or before a port. */
function mayHoldQuad(filter: Filter, from: number, to: number): boolean {
  let address = 0;
  let parts = 0;
  for (let at = from; at < to; at++) {
    const start = at;
    let number = 0;
    for (let value; (value = VALUES[bytes[at] as number] as number) < 10; at++) number = (number * 10 + value) & 255;
    address = (address << 8) | number;
    parts = at > start ? parts + 1 : 0;
    if (parts >= 4 && mayHaveIpv4(filter, address)) return true;
    if (bytes[at] !== DOT) parts = 0;
  }
  return false;
}

/** The host of a URL may be one to four numbers, each in decimal, octal or hex. The last fills the rest of the address. */
function mayBeNumbers(filter: Filter, from: number, to: number): boolean {
  let address = 0;
  let bitsLeft = 40;
  let last = 0;
  for (let at = from; at < to; at++) {
    if (bytes[at] === DOT) continue;
    if (last >>> 8 !== 0 || bitsLeft === 8) return false;
    address |= last << (bitsLeft -= 8);
    const radix = bytes[at] !== ZERO ? 10 : ((bytes[at + 1] as number) | 32) === X ? 16 : 8;
    if (radix === 16) at += 2;
    for (last = 0; at < to && bytes[at] !== DOT; at++) {
      const value = VALUES[bytes[at] as number] as number;
      if (value >= radix) return false;
      last = (Math.imul(last, radix) + value) | 0;
    }
  }
  return (bitsLeft === 32 || last >>> bitsLeft === 0) && mayHaveIpv4(filter, address | last);
}

/** Takes a run of letters, digits, dots, hyphens and underscores. */
export const mayBeName = (filter: Filter, from: number, to: number): boolean =>
  mayHaveName(filter, bytes, from, to) || (followsBackslash(from) && mayHaveName(filter, bytes, from + 1, to));

/**
 * Takes the start of such a run, adds it to `hits` if it may hold a known address, and returns its end. Most are a few decimal numbers,
 * which this reads as it goes.
 */
export function scanNumbers(filter: Filter, from: number, hits: number[]): number {
  let address = 0;
  let dots = 0;
  let last = 0;
  let isPlain = true;
  let to = from;
  for (let start = from; ; to++) {
    const value = VALUES[bytes[to] as number] as number;
    if (value < 10) {
      last = (Math.imul(last, 10) + value) | 0;
      continue;
    }
    // A leading zero may stand for octal.
    if (to === start || (bytes[start] === ZERO && to > start + 1)) isPlain = false;
    if (bytes[to] === DOT) {
      if (++dots > 3 || last >>> 8 !== 0) isPlain = false;
      address |= last << (32 - 8 * dots);
      last = 0;
      start = to + 1;
    } else if (isAt(to, HOST)) isPlain = false;
    else break;
  }
  const isKnown =
    isPlain && dots > 0
      ? last >>> (32 - 8 * dots) === 0 && mayHaveIpv4(filter, address | last)
      : (dots >= 3 && mayHoldQuad(filter, from, to)) ||
        mayBeNumbers(filter, followsBackslash(from) && !isAt(from, DIGIT) ? from + 1 : from, to);
  if (isKnown) hits.push(from);
  return to;
}

/** Takes a run of decimal digits, which may be an address as one number. */
export function mayBeInteger(filter: Filter, from: number, to: number): boolean {
  const isWord = from === 0 || !isAt(from - 1, ALPHANUMERIC) || followsBackslash(from - 1);
  return isWord && !isAt(to, ALPHANUMERIC) && mayBeNumbers(filter, from, endOfRun(to, HOST));
}

/** A log has the same few addresses again and again, and reading one is slow. */
const addressesIn = new LRUCache<string, string[]>({
  max: 20_000,
  memoMethod: (run) => Array.from(hostsIn(run, ''), ({ form }) => form),
});

/** Takes a run of hex digits, colons and dots. A word before the address may end in hex digits, as `outside:` does. */
export function mayHoldIpv6(filter: Filter, from: number, to: number): boolean {
  // Two colons in a row stand for as many as are missing.
  let colons = 0;
  for (let at = from; at < to; at++) if (bytes[at] === COLON) colons += bytes[at + 1] === COLON ? 6 : 1;
  if (colons < 6) return false;
  if (to - from > 200) return true;
  const run = bytes.toString('latin1', from, to);
  return [run, run.slice(run.indexOf(':') + 1), ...(followsBackslash(from) ? [run.slice(1)] : [])].some((text) =>
    addressesIn.memo(text).some((host) => mayHaveHost(filter, host)),
  );
}

const NAMES = [/(?:[\w.-]|[^\s\0-\x7f])+/gu, /[\p{L}\p{N}\p{M}\p{Cf}_.。．｡-]+/gu, /[\p{L}\p{N}\p{M}_.-]+/gu]; // eslint-disable-line no-control-regex

/** The hosts in punycode that a word with other letters than ASCII's may stand for. */
export function asciiNames(word: string): string {
  if (!/[.。．｡]/.test(word)) return '';
  const readings = word.includes('\\') ? `${word} ${word.replace(/\\[a-z]/g, ' ')}` : word;
  const names = new Set(NAMES.flatMap((pattern) => readings.match(pattern) ?? []));
  return [...names].map((name) => domainToASCII(name) || canonicalise(`http://${name}/`).host).join('"');
}
