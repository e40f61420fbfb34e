import fc from 'fast-check';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { readEnvelope } from '../../src/api/document.js';
import { parseMetrics } from '../../src/api/worker/prometheus.js';
import checkReport, { MAX_REPORT_DEPTH } from '../../src/api/worker/report-check-thread.js';
import * as wire from '../../src/api/wire.js';
import { parseXml } from '../../src/api/xml.js';
import { enveloped } from '../../src/simulator/protocol.js';
import { forAll, hash, madeOf, outcomeOf } from '../support/property.js';

const word = madeOf(...'a0 <>&"\'é😀', 'amp;', '&#65;', ']]>', '<item>', 'true', '1e5').filter(Boolean);
const seconds = fc.integer({ min: 0, max: 4e9 });

test('a document is read the same from XML as from JSON', () => {
  const fields = {
    text: [wire.text, word],
    integer: [wire.integer, fc.bigInt(-(2n ** 63n), 2n ** 63n)],
    number: [wire.number, fc.double({ noNaN: true, noDefaultInfinity: true }).map((number) => number + 0)],
    boolean: [wire.boolean, fc.boolean()],
    time: [
      wire.time,
      fc.oneof(
        seconds,
        seconds.map((at) => new Date(at * 1000).toISOString()),
      ),
    ],
    md5: [wire.md5, hash.map((text) => text.slice(0, 32))],
    optional: [wire.optional(wire.text), fc.constantFrom(null, undefined, '', 'a')],
    nested: [wire.list(wire.list(wire.text)), fc.array(fc.array(word, { maxLength: 2 }), { maxLength: 2 })],
    section: [wire.section(z.object({ name: wire.optional(wire.text) })), fc.record({ name: word }, { requiredKeys: [] })],
    lists: [wire.lists, fc.dictionary(fc.constantFrom('actors', 'constructor', 'a-b'), fc.array(word, { maxLength: 2 }))],
  };
  const part = (index) => Object.fromEntries(Object.entries(fields).map(([name, pair]) => [name, pair[index]]));
  const schema = z.object({ entries: wire.list(z.object(part(0))) });
  return forAll(fc.array(fc.record(part(1)), { maxLength: 2 }), (entries) => {
    const read = (format) => readEnvelope({ body: Buffer.from(enveloped('root', { entries }, format).body) }, schema);
    expect(read('xml')).toEqual(read('json'));
  });
});

test('a character may be written in XML as itself, in CDATA, or by its number', () => {
  const spellings = [
    (text) => text.replace('&', '&amp;').replace('<', '&lt;').replace('>', '&gt;'),
    (text) => `<![CDATA[${text}]]>`,
    (text) => `&#${text.codePointAt(0)};`,
    (text) => `&#x${text.codePointAt(0).toString(16)};`,
  ];
  return forAll(fc.array(fc.tuple(fc.constantFrom(...'&<>#;lt65 é😀$'), fc.constantFrom(...spellings))), (characters) =>
    expect(parseXml(`<a>${characters.map(([character, spell]) => spell(character)).join('')}</a>`)).toEqual({
      a: characters.map(([character]) => character).join(''),
    }),
  );
});

test.each([
  ['text', 'must be text', [true, null, [], {}]],
  ['integer', 'must be a whole number', [1.5, '1.5', '1e3', '', 2 ** 53, '1'.repeat(20), true, [1]]],
  ['number', 'must be a number', ['x', ' ', '1e999', true, null, [1]]],
  ['boolean', 'must be true or false', ['yes', '', 2, null, ['true']]],
  ['seconds', 'must be a time', ['soon', -1, 1e15, true]],
  ['time', 'must be a time', ['soon', -1, 1e15, true]],
  ['day', 'must be a time', ['soon', '2026-13-01']],
  ['md5', 'must be 32 hex digits', ['a'.repeat(31), 'a'.repeat(40), 'g'.repeat(32), 1]],
  ['sha1', 'must be 40 hex digits', ['a'.repeat(32), 'a'.repeat(41)]],
  ['sha256', 'must be 64 hex digits', ['a'.repeat(40), 'a'.repeat(65)]],
  ['lists', 'must be an object', ['a', 1, ['a']]],
])('a value that is no %s is reported', (name, message, values) => {
  for (const value of values)
    expect(wire[name].safeParse(value).error?.issues, JSON.stringify(value)).toMatchObject([{ message }]);
});

test('no value makes a schema throw', () => {
  const schemas = Object.values(wire).filter((one) => one instanceof z.ZodType);
  return forAll(fc.oneof(fc.jsonValue(), fc.bigInt(), madeOf(...'-+.e019 x')), (value) => {
    for (const schema of schemas) expect(() => schema.safeParse(value)).not.toThrow();
  });
});

test('Prometheus samples come back as they were written, among comments and lines that are none', () => {
  const sample = fc.record({
    name: fc.stringMatching(/^[a-z_:][\w:]{0,8}$/),
    labels: fc.dictionary(fc.stringMatching(/^[a-z_]\w{0,4}$/), madeOf(...'an"\\\n{},= #é', '} 1'), { maxKeys: 3 }),
    value: fc.oneof(
      fc.constantFrom('NaN', '+Inf', '-Inf'),
      fc.bigInt().map(String),
      fc.double({ noNaN: true, noDefaultInfinity: true }).map(String),
    ),
  });
  return forAll(
    fc.array(sample, { minLength: 1, maxLength: 4 }),
    fc.constantFrom('', ' 1772368698000', '\r'),
    (samples, ending) => {
      const lines = samples.map(({ name, labels, value }) => {
        const pairs = Object.entries(labels).map(([label, text]) => `${label}=${JSON.stringify(text)}`);
        return `${name}${pairs.length > 0 ? `{${pairs}}` : ''} ${value}${ending}`;
      });
      expect(parseMetrics(['# HELP a b', ...lines, 'a{b=c} 1', ''].join('\n'))).toEqual({ samples, unreadable: ['a{b=c} 1'] });
    },
  );
});

test('a report is too deep by its nesting alone, whatever its strings hold', () =>
  forAll(fc.integer({ min: MAX_REPORT_DEPTH - 2, max: MAX_REPORT_DEPTH + 2 }), madeOf(...'[]{}"\\,é;[{'), (depth, text) => {
    let report = text;
    for (let level = 0; level < depth; level++) report = level % 2 ? [text, report] : { [text]: report };
    expect(checkReport(Buffer.from(JSON.stringify(report))).problem).toBe(depth > MAX_REPORT_DEPTH ? 'too_deep' : undefined);
  }));

test('a report is JSON exactly if JSON.parse says so, wherever it is cut', () =>
  forAll(fc.json(), fc.nat(40), (whole, cut) => {
    const text = whole.slice(0, cut || undefined);
    expect(checkReport(Buffer.from(text)).problem).toBe(outcomeOf(() => JSON.parse(text)).error && 'not_json');
  }));
