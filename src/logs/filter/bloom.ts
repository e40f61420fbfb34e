// A Bloom filter in memory that threads share. Each key sets six bits in one block of 64, so a probe reads one line of the cache.

/** It is plain data, so that it can be sent to a thread. */
export interface Bloom {
  /** Their number is a power of two. */
  words: Int32Array;
  /** About how many keys it has. */
  count: number;
}

const FEWEST_BYTES = 65_536;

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

/** The size in bytes, up to `largest`, of the smallest filter that has this many bits. */
export const bytesFor = (bits: number, largest: number): number =>
  Math.min(largest, Math.max(FEWEST_BYTES, 2 ** Math.ceil(Math.log2(bits / 8))));

/** A filter with the same keys and at most this many bytes. */
export function shrunk(bloom: Bloom, bytes: number): Bloom {
  const { words, count } = bloom;
  if (words.byteLength <= bytes) return bloom;
  const small = newBloom(bytes, count);
  const mask = small.words.length - 1;
  for (let at = 0; at < words.length; at++) if (words[at] !== 0) (small.words[at & mask] as number) |= words[at] as number;
  return small;
}
