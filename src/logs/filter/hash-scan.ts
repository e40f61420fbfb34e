// Probes the filter for the hashes in runs of digits, in every spelling that extract/hashes.ts reads.
import { BASE64 } from '../extract/encodings.js';
import { BASE64_LENGTHS, HEX_LENGTHS } from '../extract/hashes.js';
import { has, prefetch, type Bloom } from './bloom.js';
import { BYTES, followsBackslash, IS, isAt } from './bytes.js';
import { hexAt, KEY_DIGITS } from './filter.js';

const bytes = BYTES;
const { ALPHANUMERIC, HEX } = IS;
const [SHORTEST = 0] = HEX_LENGTHS;
const ZERO = 48;

const PROBES_AT_ONCE = 256;

/** For each probe that waits: the first 32 bits of the hash, its next 16, and its offset. */
const [firsts, nexts, offsets] = [new Int32Array(PROBES_AT_ONCE), new Int32Array(PROBES_AT_ONCE), new Int32Array(PROBES_AT_ONCE)];

const gathered = new Uint8Array(KEY_DIGITS);

function base64At(at: number): number {
  let bits = 0;
  for (let place = 0; place < 4; place++) bits = (bits << 6) | (BASE64.values[bytes[at + place] as number] as number);
  return bits;
}

/** Adds to `hits` the offsets of the hashes that may be known. Call `flush` before another is made. */
export class HashProbes {
  private count = 0;

  constructor(
    private readonly known: Bloom,
    private readonly hits: number[],
  ) {}

  /** Takes a run of hex digits. A prefix or zeros may stand before the hash, and zeros after it. */
  inHex(from: number, to: number): void {
    this.addHex(bytes, from, from);
    if (followsBackslash(from)) this.addHex(bytes, from + 1, from);
    if ((bytes[from] === ZERO && bytes[from + 1] === ZERO) || !HEX_LENGTHS.includes(to - from))
      for (const length of HEX_LENGTHS) if (to - length > from) this.addHex(bytes, to - length, from);
  }

  /** Takes a run of `count` hex digits with gaps. Any of its groups may begin a hash. */
  inSpacedHex(from: number, count: number): void {
    for (let start = from; count >= SHORTEST; start++) {
      if (!isAt(start, HEX)) continue;
      count--;
      if (start > from && isAt(start - 1, HEX) && !followsBackslash(start - 1)) continue;
      for (let at = start, taken = 0; taken < KEY_DIGITS; at++) if (isAt(at, HEX)) gathered[taken++] = bytes[at] as number;
      this.addHex(gathered, 0, start);
    }
  }

  /** Takes a run of Base64's digits. A hash ends the run, and may follow the name of its algorithm and a hyphen or an underscore. */
  inBase64(from: number, to: number): void {
    for (const length of BASE64_LENGTHS) {
      const start = to - length;
      if (start < from || start > from + 9) continue;
      if (start > from && !followsBackslash(start - 1) && isAt(start - 1, ALPHANUMERIC)) continue;
      const second = base64At(start + 4);
      this.add((base64At(start) << 8) | (second >> 16), second & 0xffff, from);
    }
  }

  flush(): void {
    const { known, count } = this;
    this.count = 0;
    if (prefetch(known, firsts, count) === 0) return;
    for (let index = 0; index < count; index++)
      if (has(known, firsts[index] as number, nexts[index])) this.hits.push(offsets[index] as number);
  }

  private addHex(digits: Uint8Array, at: number, offset: number): void {
    this.add(hexAt(digits, at, at + 8), hexAt(digits, at + 8, at + KEY_DIGITS), offset);
  }

  private add(first: number, next: number, offset: number): void {
    firsts[this.count] = first;
    nexts[this.count] = next;
    offsets[this.count] = offset;
    if (++this.count === PROBES_AT_ONCE) this.flush();
  }
}
