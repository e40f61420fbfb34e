// The text that is being scanned, as bytes, and the classes of those bytes.
//
// The compiler makes a loop over a constant much faster, but it never takes an import or an export for one. So there is one buffer for
// each thread, and each module that scans gives it a name of its own.
import { MAX_RECORD_BYTES } from '../log.js';

/** A longer text is not scanned. */
export const MOST_BYTES = 3 * MAX_RECORD_BYTES;

/** This many zeros follow the text, which end any run. */
const PADDING = 32;

const bytes = Buffer.allocUnsafeSlow(MOST_BYTES + PADDING);

export const BYTES = bytes;

export function load(text: string): void {
  bytes.fill(0, bytes.write(text, 'latin1'), text.length + PADDING);
}

const CLASSES = {
  DIGIT: /\d/,
  ALPHANUMERIC: /[a-z\d]/i,
  HEX: /[\da-f]/i,
  /** What a name or an IPv4 address is made of. */
  HOST: /[\w.-]/,
  WIDE_HOST: /[\w.\x80-\xff-]/,
  IPV6: /[\da-f:.]/i,
  BASE64: /[\w+/-]/,
  /** Hex digits, and what may stand between them in a hash. */
  SPACED_HEX: /[\da-f :-]/i,
  /** The same in a field that was named, whose whole value is read as a person might have pasted it. */
  PASTED_HEX: /[\da-f\s:\x80-\xff\\nrt-]/i,
  ESCAPE: /[%\\&]/,
  /** All that may become part of one word when escapes are decoded. */
  ESCAPED_WORD: /[\w.+/%\\&#;:^()[\]{}\x1b\x80-\xff-]/, // eslint-disable-line no-control-regex
};

/** Each class has one bit. */
export const IS = Object.fromEntries(Object.keys(CLASSES).map((name, bit) => [name, 1 << bit])) as Record<
  keyof typeof CLASSES,
  number
>;

const CLASSES_OF = Uint16Array.from({ length: 256 }, (_, byte) =>
  Object.values(CLASSES).reduce((bits, pattern, bit) => bits | (Number(pattern.test(String.fromCharCode(byte))) << bit), 0),
);

export const isIn = (byte: number, wanted: number): boolean => ((CLASSES_OF[byte] as number) & wanted) !== 0;

export const isAt = (at: number, wanted: number): boolean => ((CLASSES_OF[bytes[at] as number] as number) & wanted) !== 0;

/** Where the run of bytes of this class begins that ends at `at`. */
export function startOfRun(at: number, wanted: number): number {
  while (at > 0 && ((CLASSES_OF[bytes[at - 1] as number] as number) & wanted) !== 0) at--;
  return at;
}

export function endOfRun(at: number, wanted: number): number {
  while (((CLASSES_OF[bytes[at] as number] as number) & wanted) !== 0) at++;
  return at;
}

/** Whether the byte at `at` may be the letter of an escape such as `\n`, so that a word may begin after it. */
export const followsBackslash = (at: number): boolean => at > 0 && bytes[at - 1] === 92;
