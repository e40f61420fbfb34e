import { PassThrough, Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { csvLine } from '../../src/core/csv.js';
import { readPairs } from '../../src/logs/extract/pairs.js';
import { LOG_FORMATS } from '../../src/logs/readers/index.js';
import { decompressed } from '../../src/logs/stored/unpack.js';
import { arriving, recordsIn } from '../support/logs.js';
import { forAll, hash, madeOf } from '../support/property.js';

const MD5 = 'a'.repeat(32);
const PIECES = [...'[]\\\t', '{"results":[{', '<Event>', '</Event>', ' a=', 'CEF:0|||||||', '#fields\ta', '#Fields: a'];
const delimiter = fc.constantFrom(',', ';', '\t', '|');
const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

const recordsOf = (format, log, pieces) => Readable.from(recordsIn(decompressed(arriving(log, pieces)), { format })).toArray();

const bytesOf = (texts) => Buffer.from(texts.join(''), 'latin1');
const foundIn = (records) =>
  records.filter(({ kind }) => kind === 'event').map(({ finds }) => finds.map(({ field, text }) => [field, text]));

test('a line of CSV gives another reader its cells, and none that a spreadsheet would run', () =>
  forAll(fc.array(madeOf(...'a1=+-@,;|\t"\r\n é'), { minLength: 2 }), delimiter, (cells, between) => {
    const [read] = parse(`${csvLine(cells, between)}\n`, { delimiter: between });
    expect(read.map((cell) => cell.replace(/^'/, ''))).toEqual(cells);
    expect(read.filter((cell) => /^\s*[=+@-]/.test(cell) && Number.isNaN(Number(cell)))).toEqual([]);
  }));

test.each(LOG_FORMATS)('any bytes come out of the %s reader as they went in, however they arrive', (format) =>
  forAll(
    fc.constantFrom('', '\xef\xbb\xbf'),
    madeOf(...',;"\r\n {}\xe9\xc3\xa9', '\r\n', '""', '{"a":1}', MD5, ...PIECES),
    sizes,
    fc.boolean(),
    async (mark, text, pieces, zipped) => {
      const log = bytesOf([mark, text]);
      const records = await recordsOf(format, zipped ? gzipSync(log) : log, pieces);
      expect(bytesOf(records.map(({ raw }) => raw))).toEqual(log);
    },
  ),
);

test('CSV is split where csv-parse splits it, below a title too, however it arrives', () => {
  const cell = fc.oneof(hash, madeOf(...'x,;|\t"\r\n é'));
  const table = fc.array(fc.tuple(fc.constant('x'), cell, cell), { minLength: 1, maxLength: 5 });
  const title = fc.constantFrom([], ['Export'], ['Export', ''], ['Export, January']);
  return forAll(table, title, delimiter, fc.constantFrom('\n', '\r\n'), sizes, async (rows, above, between, ending, pieces) => {
    fc.pre(!above[0]?.includes(between));
    const quoted = (text) => (/\W/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
    const lines = [['a', 'b', 'c'], ...rows].map((row) => row.map(quoted).join(between));
    const records = await recordsOf('csv', [...above, ...lines, ''].join(ending), pieces);
    const options = { delimiter: between, record_delimiter: ending, columns: true };
    const wanted = parse(lines.join(ending), options);
    expect(foundIn(records)).toEqual(wanted.map((row) => Object.entries(row).filter(([, text]) => /^[\da-f]{32}/.test(text))));
    const written = bytesOf(records.slice(above.length).map(({ raw, enriched }) => enriched?.([]) ?? raw));
    expect(parse(written, options)).toMatchObject(wanted.map((row) => ({ ...row, threat_verdict: '' })));
  });
});

test('each line of NDJSON is an event with its own hashes, in UTF-16 too, however it arrives', () =>
  forAll(
    fc.array(fc.tuple(madeOf(...'é😀\n"\\}\u2028'), hash), { minLength: 1, maxLength: 4 }),
    fc.constantFrom('utf8', 'utf16le'),
    sizes,
    async (events, encoding, pieces) => {
      const log = events.map(([note, text]) => JSON.stringify({ note, file: { hashes: [text] } })).join('\r\n');
      const records = await recordsOf('ndjson', Buffer.from(`\ufeff${log}`, encoding), pieces);
      expect(foundIn(records)).toEqual(events.map(([, text]) => [['file.hashes', text]]));
      expect(bytesOf(records.map(({ raw }) => raw)).toString()).toBe(`\ufeff${log}`);
    },
  ));

test('a quote that is opened again on every line costs each line alone', async () => {
  const records = await recordsOf('csv', `a,b\n${'x","y\n'.repeat(20_000)}x,${MD5}\n`, [65_536]);
  expect([records.length, foundIn(records).at(-1)]).toEqual([20_002, [['b', MD5]]]);
});

test('a line of NDJSON is passed on before the next arrives', async () => {
  const input = new PassThrough();
  input.write(`\ufeff{"a":"${MD5}"}\n`);
  const records = recordsIn(input, { format: 'ndjson' });
  await records.next();
  expect(foundIn([(await records.next()).value])).toEqual([[['a', MD5]]]);
});

const awkward = madeOf(...'é"\\{}[],: \n', '"results":[{');
const jsonEvents = fc.array(
  fc.record(
    { note: awkward, ts: fc.constant(1), items: fc.array(fc.record({ hash }), { maxLength: 2 }) },
    { noNullPrototype: true },
  ),
  { minLength: 1, maxLength: 4 },
);
const JSON_SHAPES = [
  (events, indent) => JSON.stringify(events, null, indent),
  (events, indent) => events.map((event) => JSON.stringify(event, null, indent)).join(indent ? '\n' : ''),
  (events, indent) => JSON.stringify({ count: 1, fields: [{ name: 'a' }], results: events, next: null }, null, indent),
  (events, indent) => JSON.stringify({ took: 3, hits: { total: { value: 1 }, hits: events } }, null, indent),
];

test('JSON in any shape gives the events that it was made of, however it arrives', () =>
  forAll(jsonEvents, fc.constantFrom(...JSON_SHAPES), fc.constantFrom(0, 2), sizes, async (events, shape, indent, pieces) => {
    const records = await recordsOf('json', shape(events, indent), pieces);
    expect(foundIn(records)).toEqual(
      events.map(({ items }) => [...new Set(items.map((item) => item.hash))].map((text) => ['items.hash', text])),
    );
    expect(records.filter(({ kind }) => kind === 'unparsed')).toEqual([]);
  }));

test('an array stays JSON whichever of its events are left out, and one that is cut off never reads as whole', () =>
  forAll(jsonEvents, fc.infiniteStream(fc.boolean()), fc.nat(), sizes, async (events, choices, cut, pieces) => {
    const log = JSON.stringify({ value: events });
    const kept = events.map(() => choices.next().value);
    let index = 0;
    const written = (await recordsOf('json', log, pieces)).filter(({ kind }) => kind !== 'event' || kept[index++]);
    expect(JSON.parse(bytesOf(written.map((record) => record.enriched?.([]) ?? record.raw)))).toEqual({
      value: events.filter((_, at) => kept[at]),
    });
    const short = await recordsOf('json', Buffer.from(log).subarray(0, 1 + (cut % (log.length - 1))), pieces);
    expect(short.map(({ kind }) => kind)).toContain('unparsed');
  }));

test('an event that breaks off or is too long costs only itself, also on a single line', async () => {
  const good = JSON.stringify({ a: MD5 }, null, 1);
  for (const log of [`{\n "a": 1,\n${good}`, `{\n "a": "cut\n${good}`, `[{"a":"${'x'.repeat(9e6)}"},${good}]`]) {
    const records = await recordsOf('json', log, [65_536]);
    expect([foundIn(records), records.filter(({ kind }) => kind === 'unparsed').length]).toEqual([[[['a', MD5]]], 1]);
  }
});

test('a wrapper with a key that is not known is streamed once it is too large for an event', async () => {
  const events = Array(5000).fill({ a: MD5, note: 'x'.repeat(1000) });
  expect(foundIn(await recordsOf('json', JSON.stringify({ detections: events }), [65_536]))).toHaveLength(5000);
});

const pairsOf = (value) => fc.array(fc.tuple(fc.constantFrom('a', 'src', 'cs1', 'x.y'), value), { minLength: 2, maxLength: 5 });
const trimmed = (...pieces) => madeOf(...pieces).map((text) => `x${text}x`);
const header = fc.constantFrom('', '<134>Dec  1 10:00:00 gw ', '<134>1 2026-12-01T10:00:00Z gw app - - - ');
const valuesIn = (line) => readPairs(line).fields.filter(([name]) => name !== 'message');

test.each([
  [
    'CEF',
    trimmed(...'a =\\|"\n', ' b='),
    (pairs) =>
      `CEF:0|A\\|B|c|1|2|d|3|${pairs.map(([key, value]) => `${key}=${value.replace(/[\\=]/g, '\\$&').replaceAll('\n', '\\n')}`).join(' ')}`,
  ],
  ['LEEF 1', trimmed(...'a =\\|"', ' b='), (pairs) => `LEEF:1.0|A|b|1|2|${pairs.map((pair) => pair.join('=')).join('\t')}`],
  ['LEEF 2', trimmed(...'a =\\|"\t', ' b='), (pairs) => `LEEF:2.0|A|b|1|2|x5E|${pairs.map((pair) => pair.join('=')).join('^')}`],
  [
    'key=value',
    trimmed(...'a =\\|"', ' b=', ';b='),
    (pairs) => pairs.map(([key, value]) => `${key}=${JSON.stringify(value)}`).join(' '),
  ],
])('a line of %s gives the pairs that it was made of', (_, value, write) =>
  forAll(header, pairsOf(value), (before, pairs) => expect(valuesIn(before + write(pairs))).toEqual(pairs)),
);

const hexed = (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`;

test.each([
  [
    'zeek',
    trimmed(...'a \t\n\\é"'),
    (row) =>
      `#separator \\x09\n#fields\ta\tb\n${row
        .map((cell) =>
          Buffer.from(cell)
            .toString('latin1')
            .replace(/[^ -[\]-~]/g, hexed),
        )
        .join('\t')}\n`,
  ],
  ['w3c', trimmed(...'a ,"é'), (row) => `#Fields: a b\r\n${row.map((cell) => `"${cell.replaceAll('"', '""')}"`).join(' ')}\r\n`],
  [
    'xml',
    trimmed(...'a <>&"é', '</Event>'),
    (row) =>
      `<Event><EventData>${row.map((cell, at) => `<Data Name='${'ab'[at]}'>${cell.replace(/[<&]/g, (one) => `&#${one.charCodeAt(0)};`)}</Data>`).join('\n')}</EventData></Event>`,
  ],
])('an event in %s gives the values that it was made of, however it arrives', (format, value, write) =>
  forAll(fc.tuple(value, value), sizes, async (row, pieces) => {
    const events = (await recordsOf(format, write(row), pieces)).filter(({ kind }) => kind === 'event');
    expect(events.map((event) => Object.fromEntries(event.fields()))).toEqual([{ a: row[0], b: row[1] }]);
  }),
);
