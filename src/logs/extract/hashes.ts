// Finds the hashes in a text, however a log writes them. filter/hash-scan.ts must find at least the same.
import { matchesOf } from '../../core/sticky.js';

export interface WrittenHash {
  text: string;
  /** The hashes that it may be, in lower-case hex. */
  forms: string[];
}

/** How many digits an MD5, a SHA-1 and a SHA-256 have in hex, and in Base64 without its padding. */
export const HEX_LENGTHS = [32, 40, 64];
export const BASE64_LENGTHS = [22, 27, 43];

const NAME = '(?:md5|sha1|sha256)';

/** Sysmon's hash of the import table is no hash of a file. */
const START = String.raw`(?<![\da-z])(?<!imphash=)`;

const SPELLINGS = {
  named: String.raw`${START}${NAME}(?<named>[\da-f]{64}|[\da-f]{40}|[\da-f]{32})(?![\da-z])`,
  plain: String.raw`${START}(?:0x|(?<=\\)x)?(?<plain>[\da-f]{32,128})(?![\da-z])`,
  bytes: String.raw`${START}(?<bytes>[\da-f]{2}(?<between>[ :-])[\da-f]{2}(?:\k<between>[\da-f]{2}){14,99})(?![\da-z])`,
};

const HEX = new RegExp(Object.values(SPELLINGS).join('|'), 'gi');

/** The last digit of a hash in Base64 has bits to spare, which are zeros. */
const BASE64 = new RegExp(
  String.raw`(?<![\w+/-])(?:(?:md|MD|sha|SHA)-?\d{1,3}[-_])?(?<digits>[\w+/-]{21}[AQgw]|[\w+/-]{26}(?:[\w+/-]{16})?[AEIMQUYcgkosw048])(?![\w+/-])=?=?`,
  'g',
);

/** A column of fixed width pads a hash with zeros, as Windows' Amcache does a SHA-1. */
function withoutPadding(digits: string): string[] {
  if (!digits.startsWith('00') && !digits.endsWith('00')) return HEX_LENGTHS.includes(digits.length) ? [digits] : [];
  return HEX_LENGTHS.toReversed().flatMap((length) => {
    if (length === digits.length) return digits;
    const padding = '0'.repeat(Math.max(2, digits.length - length));
    if (length + padding.length > digits.length) return [];
    return [digits.startsWith(padding) && digits.slice(-length), digits.endsWith(padding) && digits.slice(0, length)].filter(
      (form) => form !== false,
    );
  });
}

export function hashesIn(text: string): WrittenHash[] {
  if (text.length < 22) return [];
  const found: WrittenHash[] = [];
  for (const { 0: written, groups: { named, plain, bytes = '' } = {} } of matchesOf(HEX, text)) {
    const forms = withoutPadding((named ?? plain ?? bytes.replace(/\W/g, '')).toLowerCase());
    if (forms.length > 0) found.push({ text: written, forms });
  }
  for (const { 0: written, groups: { digits = '' } = {} } of matchesOf(BASE64, text))
    if (/[a-z]/.test(digits) && /[A-Z]/.test(digits))
      found.push({ text: written, forms: [Buffer.from(digits, 'base64').toString('hex')] });
  return found;
}
