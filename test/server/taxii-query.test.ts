import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createLog } from '../../src/core/log.js';
import { explainError } from '../../src/server/errors.js';
import { nextToken, readTaxiiQuery } from '../../src/server/taxii-query.js';
import { forAll, madeOf, outcomeOf } from '../support/property.js';

const moment = fc.date({ min: new Date(0), max: new Date('9999-12-31'), noInvalidDate: true });
const names = madeOf(...'ab,-é"');

test('added_after is exact to the millisecond, with finer digits or a plus sign that became a space', () =>
  forAll(moment, fc.stringMatching(/^\d{0,6}$/), fc.constantFrom('Z', '+00:00', ' 00:00'), (date, finer, zone) =>
    expect(readTaxiiQuery({ added_after: date.toISOString().replace('Z', finer + zone) }).filter.after).toBe(date.getTime()),
  ));

test('the next token carries the whole filter', () => {
  const time = moment.map((date) => date.toISOString());
  const query = fc.record(
    { added_after: time, 'match[id]': names, 'match[type]': names, 'match[version]': fc.oneof(time, fc.constant('all')) },
    { requiredKeys: [] },
  );
  return forAll(query, (given) => {
    const { filter } = readTaxiiQuery(given);
    expect(readTaxiiQuery({ next: nextToken(filter), 'match[id]': 'other' }).filter).toEqual(filter);
  });
});

test('any query is a 400, or a filter that the database can take', () => {
  const text = fc.oneof(
    names,
    fc.constantFrom('\0', '0', '9'.repeat(400), '0001-01-01T00:00:00Z', '2026-02-30', '9999-12-31T23:59:59.999-01:00'),
  );
  const token = fc
    .record({
      after: fc.oneof(fc.maxSafeInteger(), fc.jsonValue()),
      versions: fc.constantFrom(undefined, ['0000-01-01T00:00:00Z']),
    })
    .map(nextToken);
  const parameter = fc.oneof(
    fc.tuple(fc.constantFrom('added_after', 'limit', 'next', 'match[id]', 'match[version]'), fc.oneof(text, fc.array(text))),
    fc.tuple(fc.constant('next'), token),
  );
  return forAll(parameter, ([name, given]) => {
    const { value, error } = outcomeOf(() => readTaxiiQuery({ [name]: given }));
    if (error) return expect(explainError(error, createLog('silent')).status).toBe(400);
    const { after, ids = [], versions = [] } = value.filter;
    expect(after).toSatisfy(Number.isSafeInteger);
    for (const time of versions) expect(time).toMatch(/^[1-9]\d{3}-/);
    expect([ids.join().includes('\0'), value.limit >= 1 && value.limit <= 10_000]).toEqual([false, true]);
  });
});
