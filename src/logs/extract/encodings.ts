// Decodes the text in a run of Base64 or hex digits, such as a command. Most such runs are words, paths or random bytes, so a run is
// decoded only if some of it gives text.
import { matchesOf } from '../../core/sticky.js';

interface Encoding {
  name: BufferEncoding;
  /** The value of each digit, by its character code. */
  values: Uint8Array;
  bitsInDigit: number;
  /** How many digits give a whole number of bytes. */
  groupLength: number;
  /** How many groups in a row must give text. A long run needs twice as many, since chance gives it more. */
  leastGroups: number;
  /** The fewest digits that are worth decoding. */
  shortest: number;
}

/** The value of each digit in these alphabets, by its character code. */
function valuesOf(...alphabets: string[]): Uint8Array {
  const values = new Uint8Array(256);
  for (const digits of alphabets) for (let value = 0; value < digits.length; value++) values[digits.charCodeAt(value)] = value;
  return values;
}

const LETTERS_AND_DIGITS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789';

const BASE64_VALUES = valuesOf(`${LETTERS_AND_DIGITS}+/`, `${LETTERS_AND_DIGITS}-_`);
const HEX_VALUES = valuesOf('0123456789abcdef', '0123456789ABCDEF');

export const BASE64: Encoding = {
  name: 'base64',
  values: BASE64_VALUES,
  bitsInDigit: 6,
  groupLength: 4,
  leastGroups: 3,
  shortest: 15,
};
export const HEX: Encoding = { name: 'hex', values: HEX_VALUES, bitsInDigit: 4, groupLength: 2, leastGroups: 12, shortest: 32 };

/** Zero counts, since UTF-16 is half zeros, and since it separates the arguments of a command. */
const IS_TEXT = Uint8Array.from({ length: 256 }, (_, byte) => Number(/[\0\t\n\r -~]/.test(String.fromCharCode(byte))));

/** Each stretch is checked from its end, so that one group that gives no text rules out all the stretches that hold it. */
function holdsText(
  { values, bitsInDigit, groupLength }: Encoding,
  leastGroups: number,
  digits: Buffer,
  from: number,
  to: number,
): boolean {
  for (let start = from; start + leastGroups * groupLength <= to;) {
    let at = start + (leastGroups - 1) * groupLength;
    for (; at >= start; at -= groupLength) {
      let bits = 0;
      for (let place = 0; place < groupLength; place++)
        bits = (bits << bitsInDigit) | (values[digits[at + place] as number] as number);
      if (((IS_TEXT[bits >> 16] as number) & (IS_TEXT[(bits >> 8) & 255] as number) & (IS_TEXT[bits & 255] as number)) === 0)
        break;
    }
    if (at < start) return true;
    start = at + groupLength;
  }
  return false;
}

/** The bytes as UTF-8, or if many are zeros as UTF-16, which may begin at an odd byte. Only stretches of text of `leastLength` are kept. */
function textOf(bytes: Buffer, leastLength: number): string {
  const zeros = [0, 0];
  for (let at = bytes.indexOf(0); at >= 0 && at < bytes.length; at++) if (bytes[at] === 0) (zeros[at & 1] as number)++;
  const [even = 0, odd = 0] = zeros;
  const isWide = Math.abs(even - odd) > bytes.length / 4;
  const text = isWide
    ? Buffer.concat([bytes.subarray(even > odd ? 1 : 0), Buffer.alloc(1)]).toString('utf16le')
    : bytes.toString();
  const stretches = text.replace(/\0+/g, ' ').split(/(?:(?![\t\n\r])[\p{Cc}\p{Cs}\ufffd])+/u);
  return stretches.filter(({ length }) => length >= (isWide ? leastLength / 2 : leastLength)).join(' ');
}

const SHORT_RUN_BITS = 600;

/** The widths at which tools wrap the lines of Base64. */
export const WRAPPED_WIDTHS = [64, 76];

const NOTHING: string[] = [];

/** The texts in the run of digits between `from` and `to`. Other characters may stand before them, so each alignment is tried. */
export function decodeRun(encoding: Encoding, digits: Buffer, from = 0, to = digits.length): string[] {
  let texts = NOTHING;
  const { name, groupLength, bitsInDigit } = encoding;
  const leastGroups = encoding.leastGroups * ((to - from) * bitsInDigit > SHORT_RUN_BITS ? 2 : 1);
  for (let start = from; start < from + groupLength; start++) {
    if (!holdsText(encoding, leastGroups, digits, start, to)) continue;
    const text = textOf(Buffer.from(digits.toString('latin1', start, to), name), (leastGroups * groupLength * bitsInDigit) / 8);
    if (text) texts = [...texts, text];
  }
  return texts;
}

const runsOf = (digit: string, { shortest }: Encoding): RegExp => new RegExp(`(?<!${digit})${digit}{${shortest},}`, 'g');
const [BASE64_RUN, HEX_RUN] = [runsOf('[\\w+/-]', BASE64), runsOf('[\\dA-Fa-f]', HEX)];

/** The texts in all the runs of a text. Hex digits are among those of Base64. */
export function decodeRuns(text: string): string[] {
  const texts: string[] = [];
  for (const [run] of text.length < BASE64.shortest ? [] : matchesOf(BASE64_RUN, text)) {
    const digits = Buffer.from(run, 'latin1');
    if (/[^\da-f-]/i.test(run)) texts.push(...decodeRun(BASE64, digits));
    for (const {
      0: { length },
      index,
    } of run.length < HEX.shortest ? [] : matchesOf(HEX_RUN, run))
      texts.push(...decodeRun(HEX, digits, index, index + length));
  }
  return texts;
}
