// A Bloom filter in memory that threads share. Each key sets six bits in one block of 64, so a probe reads one line of the cache.

/** It is plain data, so that it can be sent to a thread. */
export interface Bloom {
  /** Their number is a power of two. */
  words: Int32Array;
  /** About how many keys it has. */
  count: number;
}

const FEWEST_WORDS = 16_384;

export const newBloom = (bytes: number, count = 0): Bloom => ({ words: new Int32Array(new SharedArrayBuffer(bytes)), count });

export function mix(number: number): number {
  const once = Math.imul(number ^ (number >>> 16), 0x21f0aaad);
  const twice = Math.imul(once ^ (once >>> 15), 0x735a2d97);
  return twice ^ (twice >>> 15);
}

/** A shift takes only the lowest five bits of its count. */
const threeBits = (choice: number): number => (1 << choice) | (1 << (choice >>> 5)) | (1 << (choice >>> 10));

/** A key is one or two numbers of 32 bits. */
export function add(bloom: Bloom, key: number, more = 0): void {
  if (has(bloom, key, more)) return;
  const { words } = bloom;
  const [at, choice] = [(mix(key) << 1) & (words.length - 1), mix(~key + Math.imul(more, 0x9e3779b1))];
  (words[at] as number) |= threeBits(choice);
  (words[at + 1] as number) |= threeBits(choice >>> 15);
  bloom.count++;
}

export function has({ words }: Bloom, key: number, more = 0): boolean {
  const at = (mix(key) << 1) & (words.length - 1);
  const choice = mix(~key + Math.imul(more, 0x9e3779b1));
  return ((threeBits(choice) & ~(words[at] as number)) | (threeBits(choice >>> 15) & ~(words[at + 1] as number))) === 0;
}

/** Reads the blocks of these keys into the cache, and returns 0 if all are empty. A large filter is slow to reach, and in this way many reads wait together. */
export function prefetch({ words }: Bloom, keys: Int32Array, count: number): number {
  let bits = 0;
  for (let index = 0; index < count; index++) bits |= words[(mix(keys[index] as number) << 1) & (words.length - 1)] as number;
  return bits;
}

/** The smallest filter with the same keys that has `bitsPerKey` for each, or else one of the same size. */
export function shrunk({ words, count }: Bloom, bitsPerKey: number): Bloom {
  let length = words.length;
  while (length > FEWEST_WORDS && (length / 2) * 32 >= count * bitsPerKey) length /= 2;
  const small = newBloom(length * 4, count);
  for (let at = 0; at < words.length; at++) (small.words[at & (length - 1)] as number) |= words[at] as number;
  return small;
}
