import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isHex } from '../../src/core/hashes.js';
import { isoTime } from '../../src/core/time.js';
import { forAll, hash } from '../support/property.js';

test('a time is written as Date writes it', () =>
  forAll(fc.integer({ min: -1e10, max: 3e11 }), fc.constantFrom(0, 0.25), (whole, fraction) =>
    expect(isoTime(whole + fraction)).toBe(new Date((whole + fraction) * 1000).toISOString()),
  ));

test('hex digits are told as a pattern tells them', () =>
  forAll(
    hash,
    fc.nat(31),
    fc.oneof(fc.string({ unit: 'binary', maxLength: 1 }), fc.constantFrom(...'/09:`afgA')),
    (digits, at, other) => {
      const changed = digits.slice(0, at) + other + digits.slice(at + 1);
      expect(isHex(changed, digits.length)).toBe(new RegExp(`^[0-9a-f]{${digits.length}}$`).test(changed));
    },
  ));
