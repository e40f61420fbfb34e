import { PassThrough, Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { csvLine } from '../../src/core/csv.js';
import { csvLog } from '../../src/intel/logs/csv-log.js';
import { readLog } from '../../src/intel/logs/input.js';
import { ndjsonLog } from '../../src/intel/logs/json-log.js';
import { forAll, hash, madeOf } from '../support/property.js';

const MD5 = 'a'.repeat(32);
const FORMATS = { csv: (sample) => csvLog({ fields: [] }, sample), ndjson: () => ndjsonLog([], 'AMBER') };
const delimiter = fc.constantFrom(',', ';', '\t', '|');
const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

/** The records of a log that arrives in pieces of these sizes, over and over. */
async function recordsOf(format, log, pieceSizes) {
  const [bytes, pieces] = [Buffer.from(log), []];
  for (let at = 0; at < bytes.length;) pieces.push(bytes.subarray(at, (at += pieceSizes[pieces.length % pieceSizes.length])));
  return (await Readable.from(readLog(Readable.from(pieces), FORMATS[format])).toArray()).flat();
}

const bytesOf = (texts) => Buffer.from(texts.join(''), 'latin1');
const foundIn = (records) =>
  records.filter(({ kind }) => kind === 'event').map(({ finds }) => finds.map(({ field, text }) => [field, text]));

test('a line of CSV gives another reader its cells, and none that a spreadsheet would run', () =>
  forAll(fc.array(madeOf(...'a1=+-@,;|\t"\r\n é'), { minLength: 2 }), delimiter, (cells, between) => {
    const [read] = parse(`${csvLine(cells, between)}\n`, { delimiter: between });
    expect(read.map((cell) => cell.replace(/^'/, ''))).toEqual(cells);
    expect(read.filter((cell) => /^\s*[=+@-]/.test(cell) && Number.isNaN(Number(cell)))).toEqual([]);
  }));

test.each(['csv', 'ndjson'])('any bytes come out of the %s reader as they went in, however they arrive', (format) =>
  forAll(
    fc.constantFrom('', '\xef\xbb\xbf'),
    madeOf(...',;"\r\n {}\xe9\xc3\xa9', '\r\n', '""', '{"a":1}', MD5),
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
  const batches = readLog(input, FORMATS.ndjson);
  await batches.next();
  expect(foundIn((await batches.next()).value)).toEqual([[['a', MD5]]]);
});
