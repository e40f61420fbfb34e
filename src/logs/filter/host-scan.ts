// Probes the filter for the hosts in a word, in every spelling that extract/hosts.ts and the parser of URLs read.
import { MAX_DOMAIN_LENGTH } from '../../core/domain.js';
import { HEX } from '../extract/encodings.js';
import { BYTES, followsBackslash, IS, isAt } from './bytes.js';
import { mayHaveIpv4, mayHaveIpv6, mayHaveName, type Filter } from './filter.js';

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

/** Whether a known name may end at `at`, inside such a run. */
export function mayEndName(filter: Filter, at: number): boolean {
  if (at === 0 || bytes[at - 1] === DOT) return false;
  let from = at;
  while (from > 0 && at - from <= MAX_DOMAIN_LENGTH && isAt(from - 1, HOST)) from--;
  return mayBeName(filter, from, at);
}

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
  // The seconds of a time are no address.
  if (dots === 1 && from > 1 && bytes[from - 1] === COLON && isAt(from - 2, DIGIT)) return to;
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
  return isWord && !isAt(to, ALPHANUMERIC) && !(bytes[to] === DOT && isAt(to + 1, DIGIT)) && mayBeNumbers(filter, from, to);
}

/** Only the first four groups have keys. If `::` stands among them, the rest of those are zeros, unless more than three groups follow it. */
function mayBeIpv6(filter: Filter, from: number, to: number): boolean {
  let high = 0;
  let low = 0;
  let groups = 0;
  let at = from;
  for (; groups < 4 && at < to && bytes[at] !== COLON; at++, groups++) {
    let group = 0;
    for (let value; (value = VALUES[bytes[at] as number] as number) < 16; at++) group = ((group << 4) | value) & 0xffff;
    if (groups < 2) high |= group << (16 - 16 * groups);
    else low |= group << (48 - 16 * groups);
  }
  let colonsLeft = 0;
  for (; at < to && bytes[at] !== DOT; at++) if (bytes[at] === COLON) colonsLeft++;
  // An IPv4 address that is mapped to IPv6 may be written in hex too. It then has more colons than it has with dots.
  const mayBeMapped = high === 0 && low === 0 && colonsLeft >= (groups === 0 ? 4 : 3);
  return mayBeMapped || (groups < 4 && colonsLeft > 4) || mayHaveIpv6(filter, high, low);
}

/** Takes a run of hex digits, colons and dots. A word before the address may end in hex digits, as `outside:` does. */
export function mayHoldIpv6(filter: Filter, from: number, to: number): boolean {
  let second = from;
  while (bytes[second++] !== COLON);
  return (
    mayBeIpv6(filter, from, to) || mayBeIpv6(filter, second, to) || (followsBackslash(from) && mayBeIpv6(filter, from + 1, to))
  );
}
