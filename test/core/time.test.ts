import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isDay } from '../../src/core/calendar.js';
import { isFailure } from '../../src/core/failure.js';
import { isoTime, parseTimeSpec, readDuration, readTime } from '../../src/core/time.js';
import { forAll, madeOf, outcomeOf } from '../support/property.js';

const MONTHS = 'Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec'.split(' ');
const two = (number) => String(number).padStart(2, '0');

test('every way to write a moment is read as that moment', () =>
  forAll(fc.integer({ min: 86_400, max: 253_402_000_000 }), fc.integer({ min: -720, max: 840 }), (seconds, offset) => {
    const [utc, local] = [seconds, seconds + offset * 60].map((at) => new Date(at * 1000));
    const zone = `${offset < 0 ? '-' : '+'}${two(Math.floor(Math.abs(offset) / 60))}:${two(Math.abs(offset) % 60)}`;
    const forms = [
      seconds,
      ` ${seconds} `,
      isoTime(seconds),
      utc.toISOString().toLowerCase(),
      utc.toISOString().slice(0, 19).replace('T', ' '),
      local.toISOString().replace('Z', zone),
      local.toISOString().replace('.000Z', ` ${zone.replace(':', '')}`),
      utc.toUTCString(),
      utc.toUTCString().slice(5, -4),
      local.toUTCString().replace('GMT', zone.replace(':', '')),
    ];
    expect(forms.map(readTime)).toEqual(forms.map(() => seconds));
  }));

test('a date is read exactly if the calendar has it', () =>
  forAll(
    fc.integer({ min: 1970, max: 2400 }),
    fc.integer({ min: 1, max: 13 }),
    fc.constantFrom(0, 1, 28, 29, 30, 31, 32),
    (year, month, day) => {
      const exists = month <= 12 && day >= 1 && day <= new Date(Date.UTC(year, month, 0)).getUTCDate();
      const seconds = exists ? Date.UTC(year, month - 1, day) / 1000 : undefined;
      const iso = `${year}-${two(month)}-${two(day)}`;
      expect([isDay(iso), readTime(iso), readTime(`${day} ${MONTHS[month - 1] ?? 'Foo'} ${year} 00:00 GMT`)]).toEqual([
        exists,
        seconds,
        seconds,
      ]);
    },
  ));

test('a length of time is its amount times its unit', () =>
  forAll(
    fc.nat(999_999_999),
    fc.constantFrom(['s', 1], ['m', 60], ['h', 3600], ['d', 86_400], ['w', 604_800]),
    (amount, [unit, size]) =>
      expect([readDuration(`${amount}${unit}`), parseTimeSpec(`${amount} ${unit}`)]).toEqual([
        amount * size,
        { ago: amount * size },
      ]),
  ));

test('whatever a user types is an age, a time that can be written, or bad usage', () =>
  forAll(
    fc.oneof(
      fc.string(),
      fc
        .array(
          fc.constantFrom(
            '2026-01-31',
            '9999-12-31',
            'T',
            '23:59',
            ':60',
            '-',
            '23:00',
            'Z',
            '17',
            '000000',
            '.',
            'd',
            'constructor',
          ),
          { maxLength: 5 },
        )
        .map((all) => all.join('')),
      madeOf(...'0123456789'),
    ),
    (text) => {
      const { value, error } = outcomeOf(() => parseTimeSpec(text));
      if (error) expect(isFailure(error, 'usage')).toBe(true);
      else if ('ago' in value) expect(value.ago).toBeGreaterThanOrEqual(0);
      else expect(isoTime(value.at)).toMatch(/^\d{4}-/);
    },
  ));

test('a time with a fraction of a second is written as toISOString writes it', () =>
  forAll(fc.integer({ min: -1e12, max: 3e14 }), (ms) => expect(isoTime(ms / 1000)).toBe(new Date(ms).toISOString())));
