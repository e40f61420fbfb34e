// Numbers and dates as people and spreadsheets write them. Whatever has two readings is refused.
import Big from 'big.js';
import { isDay } from '../core/calendar.js';
import { Failure } from '../core/failure.js';

const PLAIN = /^\d{1,18}(\.\d{1,18})?$/;

/** Thousands that are set apart by spaces, apostrophes or underscores, or by commas that cannot be a decimal comma. */
const GROUPED = /^[1-9]\d{0,2}(([\s_'’]\d{3})+(\.\d+)?|(,\d{3}){2,}|(,\d{3})+\.\d+)$/;

const NUMBER = /^(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?$/i;

/** Reads a number that is not negative, exactly. The result is plain decimal text. */
export function readDecimal(given: string): string {
  const trimmed = given.trim().replace(/^\+/, '');
  const text = GROUPED.test(trimmed) ? trimmed.replace(/[^\d.]/g, '') : trimmed;
  const plain = !PLAIN.test(text) && text.length < 100 && NUMBER.test(text) ? Big(text).toFixed() : text;
  if (PLAIN.test(plain)) return plain;
  const why = /^[\d.]*,[\d.,]*$/.test(text)
    ? 'A comma is ambiguous, since it may set apart thousands or decimals'
    : 'It may have 18 digits on either side of the point, and no minus or unit';
  throw new Failure('usage', `must be a plain number such as 1200, 0.25 or 5E-7. ${why}`);
}

/**
 * Says what is wrong with a number such as 5.000, whose point sets apart thousands in much of the world. `decimals` is how many
 * are usual for the number, and three of them settle the doubt.
 */
export function twoReadings(decimal: string, decimals = 0): string | undefined {
  if (decimals >= 3 || !/^-?[1-9]\d{0,2}\.\d{3}$/.test(decimal)) return undefined;
  const short = Big(decimal).toFixed();
  return `is ambiguous: write ${decimal.replace('.', '')} for thousands, or else ${short === decimal ? `${decimal}0` : short}`;
}

/** Like `readDecimal`, with a sign. */
export function readSignedDecimal(given: string): string {
  const digits = given.trim().replace(/^[-−](?!\+)/, '');
  return (digits === given.trim() ? '' : '-') + readDecimal(digits);
}

const MONTHS = 'january february march april may june july august september october november december'.split(' ');

function monthNumber(word: string): string {
  return /^\d+$/.test(word) ? word : String(MONTHS.findIndex((name) => word.length >= 3 && name.startsWith(word)) + 1);
}

/** Each order in which three parts could be a year, a month and a day. */
function readings(parts: string[]): string[][] {
  const [first = '', second = '', third = ''] = parts;
  if (parts.length !== 3) return [];
  if (first.length === 4 && /^\d+$/.test(first)) return [parts];
  return [
    [third, second, first],
    [third, first, second],
  ];
}

/** Reads a date with a four-digit year, as YYYY-MM-DD. */
export function readDay(given: string): string {
  const parts = given
    .trim()
    .toLowerCase()
    .replace(/[t ]00:00(:00(\.0+)?)? ?(z|utc|\+00:?00)?$/, '')
    .replace(/^(\d{4})(\d\d)(\d\d)$/, '$1-$2-$3')
    .replace(/(?<=\d)(st|nd|rd|th)\b/, '')
    .split(/[\s,./-]+/);
  const days = readings(parts).map(
    ([year, month = '', day = '']) => `${year}-${monthNumber(month).padStart(2, '0')}-${day.padStart(2, '0')}`,
  );
  const [day, other] = new Set(days.filter(isDay));
  if (day && !other) return day;
  const why = other ? `. This one is ambiguous: it may be ${day} or ${other}` : '';
  throw new Failure('usage', `must be a date such as 2026-01-31 or 31 Jan 2026${why}`);
}
