export type HashType = 'md5' | 'sha1' | 'sha256';

const BY_LENGTH: Record<number, HashType> = { 32: 'md5', 40: 'sha1', 64: 'sha256' };

export function hashTypeOf(text: string): HashType | undefined {
  return /^[0-9a-f]+$/i.test(text) ? BY_LENGTH[text.length] : undefined;
}

const LONGEST_WORD = 200;

/**
 * The distinct words of a list, in lower case, whether they are hashes or not. They are separated by white space, commas or
 * semicolons, and may be in quotes. A # begins a comment.
 */
export function readHashList(text: string): string[] {
  const words = text
    .replace(/#.*/g, '')
    .replace(/\p{Cf}/gu, '')
    .toLowerCase()
    .split(/[\s,;"'“”‘’`]+/);
  return [...new Set(words.filter(Boolean).map((word) => word.slice(0, LONGEST_WORD)))];
}
