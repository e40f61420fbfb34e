import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isHex } from '../../src/core/hashes.js';
import { isoTime } from '../../src/core/time.js';
import { readMessage } from '../../src/pipeline/publishing/messages.js';
import { boolean, date, double, integer, json, optional, text } from '../../src/records/columns.js';
import { defineKind } from '../../src/records/kind.js';
import { rowAsJson, toRow } from '../../src/sinks/row.js';
import { forAll, hash, madeOf } from '../support/property.js';

const columns = Object.entries({ text, json, integer, double, boolean, date }).map(([name, column]) => [name, optional(column)]);
const kind = defineKind({ name: 'every_type', columns: Object.fromEntries(columns), identity: () => [], key: () => '' });

const awkward = madeOf('\\', 'N', 'n', '\t', '\n', '\r', '"', '.', '😀');
const event = fc.record({
  event_id: awkward.map((id) => `-${id}`),
  schema_version: fc.constant(1),
  observed_at: fc.constant('2026-03-01T00:00:00.000Z'),
  raw_ref: awkward,
  text: fc.option(awkward),
  json: fc.option(fc.oneof(awkward, fc.array(fc.oneof(awkward, fc.constant(2n ** 70n))))),
  integer: fc.option(fc.oneof(fc.integer(), fc.constant(-(2n ** 63n)))),
  double: fc.option(fc.double({ noNaN: true, noDefaultInfinity: true }).filter((value) => !Object.is(value, -0))),
  boolean: fc.option(fc.boolean()),
  date: fc.option(fc.constant('2026-02-28')),
});

test('a row is one line, from which its event can be had again', () =>
  forAll(event, (given) => {
    const row = toRow(kind, given);
    expect(row.line).not.toMatch(/[\r\n]/);
    expect(readMessage(kind, Buffer.from(rowAsJson(kind, row)))).toEqual({ event: given });
  }));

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
