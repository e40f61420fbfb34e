// The archives are made by the programs that users make them with.
import { execSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test, vi } from 'vitest';
import { sharedDuckdb } from '../../../src/backends/duckdb.js';
import { decompressed, isPacked, logsAt } from '../../../src/logs/stored/unpack.js';
import { temporaryDirectory } from '../../support/backends.js';
import { drain, inPieces, logOf, read, readPiped } from './reading.js';

const [A, B] = [logOf(5000, 'a'), logOf(5, 'b')];
const saying = (words) => expect.stringContaining(words);

/** What the script prints, in a folder that has the logs `a` and `b`. */
function made(script) {
  const cwd = temporaryDirectory();
  writeFileSync(join(cwd, 'a'), A);
  writeFileSync(join(cwd, 'b'), B);
  return execSync(script, { cwd, shell: 'bash', maxBuffer: 2 ** 26, stdio: 'pipe' });
}

/** Reads the bytes from a pipe and from a file, which must give the same. */
async function readBoth(bytes) {
  const path = join(temporaryDirectory(), 'year=1[*].log');
  writeFileSync(path, bytes);
  const piped = await readPiped(bytes, 4099);
  expect(isPacked(bytes)).toBe(true);
  expect(JSON.parse(JSON.stringify(await read([path])).replaceAll(path, '-'))).toEqual(piped);
  return piped;
}

const CODECS = ['gzip', 'bzip2 -1', 'xz', 'xz -T2 --block-size=50000 -C crc32', 'zstd', 'zstd --long', 'pzstd -q -p2'];

test.each(CODECS)('%s is read, also joined, padded, empty and inside itself', async (codec) => {
  const bytes = made(`${codec} <a; ${codec} </dev/null; ${codec} <b; head -c 512 /dev/zero`);
  expect(await readBoth(bytes)).toEqual({ logs: { '-': A + B }, problems: {} });
  expect(await drain(decompressed(inPieces(made(`${codec} <b | ${codec}`), 1)))).toEqual({ text: B });
});

test.each(['gzip', 'bzip2', 'xz', 'zstd'])('%s that is cut or changed anywhere is whole or fails', async (codec) => {
  const bytes = made(`${codec} <b`);
  for (let at = 10; at < bytes.length; at += 1 + (at % 3)) {
    expect((await readPiped(bytes.subarray(0, at))).problems['-'], `cut at ${at}`).toContain('cut off');
    const { logs, problems } = await readPiped(Buffer.from(bytes).fill(bytes[at] ^ 0x10, at, at + 1));
    expect(logs['-'] === B || '-' in problems, `changed at ${at}`).toBe(true);
  }
  const cut = await readPiped(made(`${codec} -1 <a`).subarray(0, -20));
  expect([A.startsWith(cut.logs['-']), cut.logs['-'].length > A.length / 2]).toEqual([true, true]);
  for (const rest of ['echo', 'cat b'])
    expect(await readPiped(made(`${codec} <b; ${rest}`))).toEqual({ logs: { '-': B }, problems: { '-': saying('to its end') } });
});

test.each([
  ['zstd --long=31', 'zstd -d --long=31'],
  ['xz --lzma2=dict=96MiB,mf=hc3', 'xz -dc'],
  ['xz -C sha256', 'xz -dc'],
])('%s is refused with a command that unpacks it', async (codec, remedy) => {
  expect((await readPiped(made(`cat b | ${codec}`))).problems['-']).toContain(remedy);
});

test('archives and codecs are read inside one another, and leave no file', async () => {
  const bytes = made(`mkdir d; xz <a >d/x; zstd <b >d/z; : >d/empty; tar cjf t ./d; zip -q in t b; tar c in.zip a | zstd`);
  const scratch = temporaryDirectory();
  const logs = { '-!a': A, '-!in.zip!b': B, '-!in.zip!t!d/empty': '', '-!in.zip!t!d/x': A, '-!in.zip!t!d/z': B };
  expect(await readBoth(bytes)).toEqual({ logs, problems: {} });
  vi.stubEnv('TMPDIR', scratch);
  for await (const { name } of logsAt({ name: '-', size: 0, kind: 'stream' }, { stdin: inPieces(bytes, 999), onBytes() {} }))
    expect(readdirSync(scratch), name).toEqual([]);
  expect((await drain(decompressed(inPieces(bytes, 999_999)))).problem).toMatch(/tar archive.*hunt/);
});

test.each(['v7', 'ustar', 'gnu', 'pax'])('tar is read in the format %s', async (format) => {
  const name = { v7: 'é', ustar: `${'d'.repeat(90)}/${'é'.repeat(40)}` }[format] ?? `${'d'.repeat(200)}/${'é'.repeat(100)}`;
  const bytes = made(`install -D a ${name}; tar c --format=${format} ${name}; tar c --format=${format} b`);
  expect(await readBoth(bytes)).toEqual({ logs: { [`-!${name}`]: A, '-!b': B }, problems: {} });
});

test.each(['-H gnu', '-H pax --sparse-version=0.0', '-H pax --sparse-version=0.1', '-H pax'])(
  'a sparse file is read from tar %s',
  async (flags) => {
    const { logs, problems } = await readPiped(
      made(`for i in {1..60}; do truncate -s $((i * 65536)) s; cat b >>s; done; tar cS ${flags} s b`),
    );
    expect([logs['-!s'].replaceAll('\0', ''), logs['-!b'], problems]).toEqual([B.repeat(60), B, {}]);
  },
);

test.each(['tar cf x.zip', 'zip -qy x'])(
  'a link in %s is not followed, and is reported unless its target is there',
  async (command) => {
    const bytes = made(`mkdir d; ln -s ../b d/early; ln -s b late; ln -s "$PWD/a" out; ${command} d/early b late out; cat x.zip`);
    expect(await readBoth(bytes)).toEqual({ logs: { '-!b': B }, problems: { '-!out': saying('not in the archive') } });
  },
);

test("hard links and macOS's own files are no logs and no failures", async () => {
  const bytes = made(`ln b c; printf '\\0\\5\\26\\7\\0\\2\\0\\0Mac OS X' >._b; cp b ._log; tar c ._b b c ._log`);
  expect(await readBoth(bytes)).toEqual({ logs: { '-!b': B, '-!._log': B }, problems: {} });
});

test('a tar archive that is cut off, or has more after it, gives what it holds and fails', async () => {
  const bytes = made('tar c b a');
  for (const length of [1024, 1100, 1536, 9000])
    expect(await readPiped(bytes.subarray(0, length))).toMatchObject({
      logs: { '-!b': B },
      problems: { '-': saying('cut off') },
    });
  expect((await readPiped(bytes.subarray(0, 9000))).logs['-!a']).toBe(A.slice(0, 9000 - 1536));
  expect((await readPiped(made('tar c b; cat a'))).problems).toEqual({ '-': saying('other bytes follow') });
  expect((await readPiped(made('tar cz b').subarray(0, -2))).problems).toEqual({ '-': saying('gzip') });
});

test.each(['', '-0', '-fz', '-Z bzip2', '-fd'])('zip %s is read', async (flags) => {
  const bytes = made(`mkdir d; cp b d/é; : >e; zip -qr ${flags} x a d e; cat x.zip`);
  expect(await readBoth(bytes)).toEqual({ logs: { '-!a': A, '-!d/é': B, '-!e': '' }, problems: {} });
});

test('a member that cannot be read does not stop the later ones', async () => {
  const bytes = made('cp b wrong; zip -q0 x wrong; zip -qP secret x a; tar c a | head -c 512 >t; zip -q x t b; cat x.zip');
  bytes.write('L', bytes.indexOf('line'));
  const { logs, problems } = await readBoth(bytes);
  expect(logs).toEqual({ '-!wrong': B.replace('l', 'L'), '-!b': B });
  expect(problems).toEqual({
    '-!wrong': saying('checksum'),
    '-!a': saying('encrypted'),
    '-!t': saying('cut off'),
    '-!t!a': saying('cut off'),
  });
});

test('a member in a method that is not supported is named', async () => {
  const bytes = made('zip -q x b; cat x.zip');
  bytes.writeUInt16LE(9, bytes.indexOf('PK\x01\x02') + 10);
  expect((await readPiped(bytes)).problems).toEqual({ '-!b': saying('Deflate64') });
});

test.each([
  ['head -c -9 x.zip', 'zip -FF'],
  ['cat x.zip b', 'zip -FF'],
  ['cat x.zip x.zip', 'more than its directory lists'],
  ['install -D b xl/workbook.xml; zip -qr x xl; cat x.zip', 'Excel workbook (.xlsx). Save it as CSV'],
])('the zip archive of `%s` fails', async (script, words) => {
  expect((await readBoth(made(`zip -q x b; ${script}`))).problems).toEqual({ '-': saying(words) });
});

test('a bomb is refused early, and a log that compresses 1,000 times is not', async () => {
  async function sizeOf(bytes) {
    let size = 0;
    for await (const { length } of decompressed(inPieces(bytes, 2 ** 20))) size += length;
    return size;
  }
  const run = made('head -c 50M /dev/zero | tr "\\0" a | zstd');
  await expect(sizeOf(gzipSync(Buffer.concat(Array(2000).fill(run))))).rejects.toThrow('5,000 times its size');
  const beats = made('for i in {1..100}; do yes "$i alive" | head -c 100000; done | zstd');
  expect(beats.length).toBeLessThan(10_000);
  expect(await sizeOf(Buffer.concat(Array(28).fill(beats)))).toBe(2.8e8);
});

async function parquetOf(query, options = '') {
  const [path, connection] = [join(temporaryDirectory(), 'rows'), await (await sharedDuckdb()).connect()];
  await connection.run(`COPY (${query}) TO '${path}' (FORMAT parquet${options})`).finally(() => connection.closeSync());
  return readFileSync(path);
}

test.each(['snappy', 'gzip', 'zstd', 'lz4'])('Parquet in %s gives a line for each row', async (codec) => {
  const time = `TIMESTAMP '2026-12-03 10:00:00.25'`;
  const bytes = await parquetOf(
    `SELECT ${time} AS "the ""time""", TIMESTAMPTZ '2026-12-03 12:00:00+02' AS zoned, '2026-12-03 12:00:00.000000001+02'::TIMESTAMPTZ_NS AS fine, 9007199254740993 AS id, 'nan'::DOUBLE AS odd,
      {'it''s': [{'md5': '\\xFF\\x01'::BLOB, 'url': encode('http://é.example/')}, NULL]} AS nested,
      MAP {'seen': ${time}::TIMESTAMP_NS} AS tags, e'two\\nlines' AS text FROM range(2)`,
    `, COMPRESSION ${codec}`,
  );
  const line =
    '{"the \\"time\\"":"2026-12-03T10:00:00.25Z","zoned":"2026-12-03T10:00:00Z","fine":"2026-12-03T10:00:00.000000001Z","id":9007199254740993,"odd":null,' +
    '"nested":{"it\'s":[{"md5":"ff01","url":"http://é.example/"},null]},"tags":{"seen":"2026-12-03T10:00:00.25Z"},"text":"two\\nlines"}\n';
  expect(await readBoth(bytes)).toEqual({ logs: { '-': line + line }, problems: {} });
});

test('Parquet that is cut off, or damaged in a late row group, fails', async () => {
  const bytes = await parquetOf(
    'SELECT md5(range::VARCHAR) AS md5 FROM range(100000)',
    ', ROW_GROUP_SIZE 10000, COMPRESSION gzip',
  );
  expect((await readPiped(bytes.subarray(0, -9))).problems).toEqual({ '-': saying('Parquet') });
  const { logs, problems } = await readPiped(bytes.fill(0xff, Math.floor(bytes.length * 0.8), Math.floor(bytes.length * 0.95)));
  expect([logs['-'].length > 1e6, problems]).toEqual([true, { '-': saying('Parquet') }]);
});
