import fc from 'fast-check';
import { expect, test } from 'vitest';
import { cleanJsonText, exactInteger, parseJson, stringifyJson, withSortedKeys } from '../../src/core/json.js';
import { forAll, madeOf, outcomeOf } from '../support/property.js';

/** It takes a document off the path of `JSON.parse` and `JSON.stringify`. */
const LONG = 9007199254740993n;

const key = fc.oneof(fc.string(), fc.constantFrom('__proto__', 'constructor', 'toJSON', 'toString', 'isLosslessNumber'));
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { depthSize: 'small' },
    fc.oneof(
      fc.constant(null),
      fc.boolean(),
      fc.integer(),
      fc.double({ min: -1e15, max: 1e15, noNaN: true }),
      fc.string({ unit: 'binary' }),
      fc.constant(`:${LONG}`),
    ),
    fc.array(tie('json'), { maxLength: 4 }),
    fc.array(fc.tuple(key, tie('json')), { maxLength: 4 }).map(Object.fromEntries),
  ),
}));

test('an integer is a number where that is exact, and a bigint otherwise', () =>
  forAll(
    fc.oneof(fc.bigInt(), fc.bigInt(LONG - 5n, LONG + 5n), fc.bigInt(-LONG - 5n, 5n - LONG)),
    madeOf(' ', '\n', '\t'),
    (integer, space) => {
      const exact = integer > -(2n ** 53n) && integer < 2n ** 53n ? Number(integer) : integer;
      expect([exactInteger(`${integer}`), parseJson(`${space}${integer}`), parseJson(`{"a":${space}${integer}}`).a]).toEqual([
        exact,
        exact,
        exact,
      ]);
    },
  ));

test('a long integer changes nothing in how the rest of a document is read', () =>
  forAll(json, (value) => {
    const text = JSON.stringify(value);
    const [integer, rest] = parseJson(`[${LONG},${text}]`);
    expect([integer, JSON.stringify(rest)]).toEqual([LONG, text]);
  }));

test('a long integer changes nothing in how the rest of a document is written', () =>
  forAll(json, (value) => expect(stringifyJson([LONG, value])).toBe(`[${LONG},${JSON.stringify(value)}]`)));

test('beside a long integer, text is JSON exactly if JSON.parse says so', () =>
  forAll(
    fc.oneof(
      madeOf(...'[]{}",:-.e01 \\\n', 'null', '"a"', '\\u00'),
      fc.string({ unit: fc.constantFrom(...'-+.e01'), maxLength: 4 }),
    ),
    (piece) => {
      const text = `[${LONG},${piece}]`;
      expect('error' in outcomeOf(() => parseJson(text))).toBe('error' in outcomeOf(() => JSON.parse(text)));
    },
  ));

test('cleaning reads escapes as JSON.parse does, in either case', () =>
  forAll(madeOf('\\\\', '\\u0000', '\\uD83D', '\\ud83d', '\\uDE00', '\\ude00', 'u0000', '\\u0041', '\\"'), (escapes) => {
    const text = `"${escapes}"`;
    expect(JSON.parse(cleanJsonText(text))).toBe(JSON.parse(text).toWellFormed().replaceAll('\0', '\ufffd'));
  }));

test('with sorted keys, the order in which they came does not show', () =>
  forAll(fc.uniqueArray(fc.tuple(key, json), { selector: ([name]) => name }), (members) => {
    const [forwards, backwards] = [members, members.toReversed()].map((all) =>
      stringifyJson(withSortedKeys([Object.fromEntries(all)])),
    );
    expect(backwards).toBe(forwards);
  }));
