import { PassThrough } from 'node:stream';
import { constants, createGzip, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { describe } from '../../../src/core/failure.js';
import { whyNotText } from '../../../src/logs/binary.js';
import { Budget } from '../../../src/logs/stored/budget.js';
import { peek } from '../../../src/logs/stored/peek.js';
import { decompressed, isPacked } from '../../../src/logs/stored/unpack.js';
import { drain, inPieces, logOf, readPiped } from './reading.js';

const LOG = logOf(20);

test.each([1, 7, 65_536])('gzip members are read one after another, in pieces of %i bytes', async (size) => {
  const bytes = Buffer.concat([gzipSync(LOG), gzipSync(''), Buffer.alloc(9), gzipSync(LOG), Buffer.alloc(3)]);
  expect(await readPiped(bytes, size)).toEqual({ logs: { '-': LOG + LOG }, problems: {} });
});

test('damaged gzip gives what it holds, and then fails', async () => {
  const whole = gzipSync(LOG);
  for (const [bytes, words] of [
    [whole.subarray(0, -1), 'cut off'],
    [Buffer.concat([whole, Buffer.from('more')]), 'other bytes follow'],
    [Buffer.concat([whole.subarray(0, -8), Buffer.alloc(8, 1)]), 'checksum'],
  ])
    expect(await readPiped(bytes)).toEqual({ logs: { '-': LOG }, problems: { '-': expect.stringContaining(words) } });
});

test('eight layers are undone, and a ninth is refused', async () => {
  const layered = (layers) => (layers === 0 ? LOG : gzipSync(layered(layers - 1)));
  expect((await readPiped(layered(8))).logs).toEqual({ '-': LOG });
  expect((await readPiped(layered(9))).problems['-']).toContain('more than 8 layers');
  expect((await drain(decompressed(inPieces(layered(9), 99)))).problem).toContain('more than 8 layers');
});

test('a place may have a million members', () => {
  const budget = new Budget(() => 0);
  for (let member = 0; member < 1e6; member++) budget.countMember();
  expect(() => budget.countMember()).toThrow('more than 1,000,000 members');
});

test('a pipe is passed on as it comes, whether plain or gzipped', async () => {
  for (const pipe of [new PassThrough(), createGzip({ flush: constants.Z_SYNC_FLUSH })]) {
    const parts = decompressed(pipe)[Symbol.asyncIterator]();
    for (const line of ['a\n', 'b\n']) {
      pipe.write(line);
      expect(String((await parts.next()).value)).toBe(line);
    }
    await parts.return();
    expect(pipe.destroyed).toBe(true);
  }
});

test('a peek keeps the bytes that came before an error', async () => {
  async function* broken() {
    yield await Promise.resolve(Buffer.from('a\n'));
    throw new Error('lost');
  }
  const [head, whole] = await peek(broken(), ({ length }) => length > 99);
  expect([String(head), await drain(whole)]).toEqual(['a\n', { text: 'a\n', problem: 'lost' }]);
});

test('a log that begins with a hole is read, and one of only zeros is refused', async () => {
  const bytes = Buffer.concat([Buffer.alloc(70_000), Buffer.from(LOG)]);
  expect(isPacked(bytes)).toBe(true);
  expect(await readPiped(bytes)).toEqual({ logs: { '-': LOG }, problems: {} });
  expect((await readPiped(Buffer.alloc(999))).problems['-']).toContain('only zeros');
});

test.each([
  ['ElfFile\0', /EVTX.*evtx_dump/],
  [`\0\0\x01\0${'\x07'.repeat(68)}\x02\0\x02\xc0`, /ETL.*tracerpt/],
  ['LPKSHHRH', /journal.*journalctl/],
  ['\xd4\xc3\xb2\xa1', /pcap.*zeek/],
  ['\n\r\r\n\x1c\0\0\0', /pcap/],
  ['7z\xbc\xaf\x27\x1c', /7z x/],
  ['\x04\x22\x4d\x18', /lz4 -d/],
  ['ORC\x11\0\0', /orc-tools/],
  ['-----BEGIN PGP MESSAGE-----\n', /Decrypt/],
  ['PK\x03\x04', /zip.*hunt/],
])('a file that begins with %j is named, with a remedy', (start, words) => {
  expect(describe(whyNotText(start + LOG))).toMatch(words);
});

test('text that begins like a format is text', () => {
  for (const start of ['ORCL started\n', 'PAR1 up\n', 'PKI renewed\n', 'BZh9 \n', `${'a'.repeat(257)}ustar b\n`, ''])
    expect([whyNotText(start + LOG), isPacked(Buffer.from(start + LOG))], start).toEqual([undefined, false]);
});
