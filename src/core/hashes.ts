import { hash } from 'node:crypto';

export type HashType = 'md5' | 'sha1' | 'sha256';

const BY_LENGTH: Record<number, HashType> = { 32: 'md5', 40: 'sha1', 64: 'sha256' };

const HEX_DIGITS = Uint8Array.from({ length: 128 }, (_, code) => Number(/[0-9a-f]/.test(String.fromCharCode(code))));

/**
 * Whether `value` is exactly `digits` lower-case hex digits. It uses a lookup table, because a regular expression branches
 * unpredictably on every digit of a hash, which is slow.
 */
export function isHex(value: unknown, digits: number): value is string {
  if (typeof value !== 'string' || value.length !== digits) return false;
  for (let index = 0; index < digits; index++) if (HEX_DIGITS[value.charCodeAt(index)] !== 1) return false;
  return true;
}

export function hashTypeOf(text: string): HashType | undefined {
  const type = BY_LENGTH[text.length];
  return type && isHex(text.toLowerCase(), text.length) ? type : undefined;
}

export const EMPTY_FILE = { md5: hash('md5', ''), sha1: hash('sha1', ''), sha256: hash('sha256', '') };

export const isEmptyFileHash = (text: string): boolean =>
  text === EMPTY_FILE.sha256 || text === EMPTY_FILE.sha1 || text === EMPTY_FILE.md5;

const LONGEST_WORD = 200;

/** Drops the invisible characters that pasting brings. Beside a whole hash one becomes "?", so that two hashes never make a third. */
function withoutInvisibles(word: string): string {
  const parts = word.split(/\p{Cf}+/u).filter(Boolean);
  return parts.join(parts.some(hashTypeOf) ? '?' : '');
}

/**
 * The distinct words of a list, in lower case, whether they are hashes or not. They are separated by white space, commas or
 * semicolons, and may be in quotes. A # begins a comment.
 */
export function readHashList(text: string): string[] {
  const words = text
    .replace(/#.*/g, '')
    .toLowerCase()
    .split(/[\s,;"'“”‘’`]+/);
  const visible = words.map(withoutInvisibles).filter(Boolean);
  return [...new Set(visible.map((word) => word.slice(0, LONGEST_WORD)))];
}
