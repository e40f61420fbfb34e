import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readEnvelope } from '../../src/api/document.js';
import { feedDocument } from '../../src/api/cloud/family-feed.js';
import { parseXml } from '../../src/api/xml.js';
import { cleanJsonText, parseJson, stringifyJson } from '../../src/core/json.js';
import { enveloped } from '../../src/simulator/protocol.js';
import { feedEvents } from '../support/events.js';

const seeded = { seed: 20261225, numRuns: 300 };
const anyText = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.string({ unit: fc.constantFrom('\0', '\ud83d', '\ude00', '\\', 'u0000', 'ud83d', '"', '&', 'amp;', '<', ' ') }),
);

test.each([
  1_772_368_698,
  '1772368698',
  '2026-03-01T12:38:18',
  '2026-03-01T13:38:18+01:00',
  'Sun, 01 Mar 2026 12:38:18 +0000',
  'Sun, 01 Mar 2026 12:38:18',
])('a time_range may hold %s', (to) => {
  const body = Buffer.from(JSON.stringify({ rl: { feed: { time_range: { from: to, to } } } }));
  expect(readEnvelope({ body }, feedDocument).time_range).toEqual({ from: 1_772_368_698, to: 1_772_368_698 });
});

test('XML lists are lists at every length, indented or not, and digits stay text', () => {
  const xml = `<?xml version="1.0"?>
    <root>
      <none/><blank>
      </blank>
      <one><item>007</item></one>
      <two>
        <item><md5>0e462097431906509019562988736854</md5></item>
        <item><text><![CDATA[<!DOCTYPE &amp;]]></text><toString>&amp;lt; &#233;&#x1F600; \x01</toString></item>
      </two>
    </root>`;
  expect(parseXml(xml)).toEqual({
    root: {
      none: '',
      blank: '',
      one: ['007'],
      two: [{ md5: '0e462097431906509019562988736854' }, { text: '<!DOCTYPE &amp;', toString: '&lt; é😀 \x01' }],
    },
  });
});

test('XML that is cut short anywhere, has a DOCTYPE or nests too deep is refused', () => {
  const { body } = enveloped('root', { feed: { time_range: { to: 5 }, entries: [{ sha1: 'a' }, { sha1: 'b' }] } }, 'xml');
  for (let length = 0; length < body.length; length++)
    expect(() => readEnvelope({ body: Buffer.from(body.slice(0, length)) }, feedDocument)).toThrow();
  expect(() => parseXml('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>')).toThrow('DOCTYPE');
  expect(() => parseXml('<a>'.repeat(300) + '</a>'.repeat(300))).toThrow(/nested/i);
});

test('any text comes back from XML as it was', () => {
  const property = fc.property(anyText, (text) => {
    expect(parseXml(enveloped('root', { text: `x${text}` }, 'xml').body)).toEqual({ root: { text: `x${text}` } });
  });
  fc.assert(property, seeded);
});

test('any integer comes back from JSON exactly', () => {
  const property = fc.property(fc.bigInt(), fc.double({ noNaN: true, min: -1e15, max: 1e15 }), (integer, double) => {
    const text = `{"n":${integer},"list":[${double},${integer}]}`;
    expect(stringifyJson(parseJson(text))).toBe(text);
  });
  fc.assert(property, seeded);
});

test('cleaning changes NUL and half surrogates, and nothing else', () => {
  const property = fc.property(anyText, (text) => {
    expect(JSON.parse(cleanJsonText(JSON.stringify(text)))).toBe(text.toWellFormed().replaceAll('\0', '\ufffd'));
  });
  fc.assert(property, seeded);
  expect(JSON.parse(cleanJsonText('"\\uD83D\\uDE00"'))).toBe('😀');
});

test('whatever stands in a page, each entry ends as exactly one row or dead letter', () => {
  const entry = fc.oneof(
    fc.jsonValue(),
    fc.record({ sha1: fc.constant('a'.repeat(40)), record_on: fc.oneof(fc.nat(), fc.jsonValue()), tags: fc.jsonValue() }),
  );
  const endsOf = (entries) => feedEvents(entries).filter((event) => !('field' in event));
  fc.assert(
    fc.property(fc.array(entry), (entries) => void expect(endsOf(entries)).toHaveLength(entries.length)),
    seeded,
  );
});

test("a detection's id is fixed by its identity alone, for all releases", () => {
  const entry = { sha1: 'a'.repeat(40), container_hash: 'b'.repeat(40), record_on: 1_767_225_600 };
  const idOf = (change, family) => feedEvents([{ ...entry, ...change }], family)[0].event_id;
  expect(idOf({})).toBe('6955b900cbf74c01b6cdc9b1a64fce5c');
  expect(idOf({ sha1: 'A'.repeat(40), record_on: '2026-01-01T00:00:00', priority: 5 })).toBe(idOf({}));
  expect(new Set([idOf({}), idOf({}, 'Other'), idOf({ record_on: 1_767_225_601 }), idOf({ container_hash: null })]).size).toBe(4);
});
