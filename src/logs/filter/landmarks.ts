// Finds the few places in a text that the scan must look at. This is the only loop over every byte, so it has no branches: it makes
// masks with a bit for each byte, and finds long runs by shifting those.
import { BYTES, IS, isIn, MOST_BYTES } from './bytes.js';

/**
 * A landmark is a pair of bytes that was asked for, or the byte with which a run becomes long: the 15th of hex digits and their gaps,
 * the 15th of Base64's digits unless all are of the former kind, or the 8th of decimal digits.
 */
export const LANDMARKS = { pair: 0, base64: 1, hex: 2, digits: 3 } as const;

/** The text, four bytes at a time, the first in the lowest bits. */
const words = new Int32Array(BYTES.buffer);

/** For each pair of bytes, the lowest bit of each of four bytes says whether the first of the pair counts toward one kind of landmark. */
const KINDS = new Int32Array(65_536);

/** For each 16 bytes of the text, a mask for each kind of landmark. */
const masks = new Uint16Array(4 * (MOST_BYTES / 16 + 1));

/** `reasons` is not zero for the pairs that are landmarks, and `hexClass` is the class of hex digits and their gaps. */
export function setLandmarks(reasons: Uint16Array, hexClass: number, seeksDigits: boolean): void {
  const classes = [IS.BASE64, hexClass, seeksDigits ? IS.DIGIT : 0];
  const ofFirst = Array.from({ length: 256 }, (_, byte) =>
    classes.reduce((bits, wanted, place) => bits | (Number(isIn(byte, wanted)) << (8 * place + 8)), 0),
  );
  for (let pair = 0; pair < KINDS.length; pair++)
    KINDS[pair] = (ofFirst[pair & 255] as number) | Math.min(1, reasons[pair] as number);
}

/** For each kind a mask of the four bytes in `word`. The last of them makes a pair with the first of `next`. */
const masksOf = (word: number, next: number): number =>
  (KINDS[word & 0xffff] as number) |
  ((KINDS[(word >>> 8) & 0xffff] as number) << 1) |
  ((KINDS[word >>> 16] as number) << 2) |
  ((KINDS[((word >>> 24) | (next << 8)) & 0xffff] as number) << 3);

/** For each 8 bytes of the text, a mask of 8 bits for each kind. */
const eights = new Int32Array(MOST_BYTES / 8 + 2);

function classify(length: number): void {
  for (let index = 0, last = (length >> 3) + 1, first = words[0] as number; index <= last; index++) {
    const second = words[2 * index + 1] as number;
    const next = words[2 * index + 2] as number;
    eights[index] = masksOf(first, second) | (masksOf(second, next) << 4);
    first = next;
  }
}

/** The bits that end a run of eight. */
function runsOfEight(mask: number): number {
  const two = mask & (mask << 1);
  const four = two & (two << 2);
  return four & (four << 4);
}

/** The first bit of each run among the upper 16. */
const firstOf = (mask: number): number => (mask & ~(mask << 1)) >>> 16;

/** Finds the landmarks of the text that is loaded. */
export function findLandmarks(length: number): void {
  classify(length);
  // Each of these has the bits of the last 32 bytes, the latest at the top.
  let base64 = 0;
  let hex = 0;
  let digits = 0;
  for (let at = 0; at < length; at += 16) {
    const low = eights[at >> 3] as number;
    const high = eights[(at >> 3) + 1] as number;
    base64 = (base64 >>> 16) | ((low << 8) & 0xff0000) | ((high >>> 8) << 24);
    hex = (hex >>> 16) | (low & 0xff0000) | ((high >>> 16) << 24);
    digits = (digits >>> 16) | ((low >>> 8) & 0xff0000) | ((high >>> 24) << 24);
    const base64Eights = runsOfEight(base64);
    const hexEights = runsOfEight(hex);
    const longHex = hexEights & (hexEights << 7);
    const slot = at >> 2;
    masks[slot] = (low & 255) | (high << 8);
    masks[slot + 1] = firstOf(base64Eights & (base64Eights << 7) & ~longHex);
    masks[slot + 2] = firstOf(longHex);
    masks[slot + 3] = firstOf(runsOfEight(digits));
  }
}

/** The offset of the first landmark of a kind from `at` on, or else one of at least `length`. */
export function nextLandmark(kind: number, at: number, length: number): number {
  let block = at & ~15;
  let mask = block < length ? (masks[(block >> 2) + kind] as number) & (-1 << (at & 15)) : 1;
  while (mask === 0) {
    if ((block += 16) >= length) return length;
    mask = masks[(block >> 2) + kind] as number;
  }
  return block + 31 - Math.clz32(mask & -mask);
}
