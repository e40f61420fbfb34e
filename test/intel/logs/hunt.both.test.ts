import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../../support/backends.js';
import { deployFamily } from '../../support/feed.js';
import { file, pages, store } from '../../support/intel.js';

const URL = 'http://evil.example/x.bin';
const { md5 } = file(1);

async function deployed() {
  const deployment = await deployFamily();
  await deployment.runOnce();
  await deployment.withBackends(({ database }) => store(database, pages.url(URL, 'suspicious'), pages.listed('Emotet', file(1))));
  return deployment;
}

const lastLine = (text) => text.trimEnd().split('\n').at(-1);

test('hunt lists each match with its place, goes on past a file that it cannot read, and then exits 1', async () => {
  const { command } = await deployed();
  const folder = temporaryDirectory();
  const zipped = gzipSync(
    `{"a":1}\n\n{"@timestamp":"2026-12-01T11:00:00+01:00","file":{"md5":"${md5.toUpperCase()}"}}\n{cut ${md5}\n`,
  );
  const files = {
    'a/events.gz': zipped,
    'a/pretty.json': JSON.stringify([{ a: 1 }, { ts: 1_796_119_200_000, url: `${URL}/` }], null, 1),
    'b/cut.gz': zipped.subarray(0, 30),
    'b/proxy.log': '1796119200.5 1 192.0.2.1 TCP_TUNNEL/200 9 CONNECT evil.example:443 -\n',
    'b/sheet.xlsx': Buffer.from('504b030414', 'hex'),
    'c.csv': `note,hash\r\n"two\r\nlines",x\r\n,${md5}\r\n`,
  };
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  symlinkSync(folder, join(folder, 'a/loop'));
  const { status, stdout, stderr } = await command([
    'hunt',
    folder,
    join(folder, 'c.csv'),
    'no-such-file',
    '--match',
    'host',
    '--format',
    'json',
  ]);
  const rows = JSON.parse(stdout).map(({ file: path, ...row }) => [
    path.slice(folder.length + 1),
    ...Object.values(row).slice(0, -1),
  ]);
  expect(rows).toEqual([
    ['a/events.gz', 3, '2026-12-01T10:00:00.000Z', 'file.md5', md5, 'exact', 'malicious', 'Emotet'],
    ['a/events.gz', 4, null, 'message', md5, 'exact', 'malicious', 'Emotet'],
    ['a/pretty.json', 5, '2026-12-01T10:00:00.000Z', 'url', URL, 'near', 'suspicious', ''],
    ['b/proxy.log', 1, '2026-12-01T10:00:00.500Z', 'message', 'evil.example', 'host', null, ''],
    ['c.csv', 4, null, 'hash', md5, 'exact', 'malicious', 'Emotet'],
  ]);
  expect([status, stderr.match(/[\w.-]+(?= could not be read:)/g).sort()]).toEqual([1, ['cut.gz', 'no-such-file', 'sheet.xlsx']]);
  expect(lastLine(stderr)).toMatch(
    /^8 events: 5 matched, 1 did not parse\. Read as csv, json, lines, ndjson; looked up 3 hashes and 1 URL/,
  );
  expect(await command(['hunt', join(folder, 'c.csv'), '--strict'])).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('Emotet'),
  });
});

test('a search that could not have found anything says so, and fails with --strict', async () => {
  const { command, sql } = await deployed();
  const event = `{"url":{"full":"${URL}"},"size":0}\n`;
  async function warningsOf(input, ...args) {
    const [plain, strict] = [
      await command(['enrich', ...args], { input }),
      await command(['enrich', '--strict', ...args], { input }),
    ];
    expect([plain.status, strict.stdout, strict.stderr]).toEqual([0, plain.stdout, plain.stderr]);
    expect(lastLine(strict.stderr)).toMatch(/^\d events: \d matched, \d did not parse\. Read as ndjson; looked up/);
    return [strict.status, ...(strict.stderr.match(/(?<=^Warning: ).*/gm) ?? [])];
  }
  const saying = (...words) => [1, ...words.map((some) => expect.stringContaining(some))];
  expect(await warningsOf(event, '--field', 'url.full,size')).toEqual([0]);
  expect(await warningsOf(event, '--field', 'url,url.ful')).toEqual(saying('No event had the field url.ful'));
  expect(await warningsOf('{"a":1}\n')).toEqual(saying('Nothing was found to look up'));
  expect(await warningsOf(`${event}{cut\n`)).toEqual([1]);
  expect(await warningsOf(`${event}{cut ${md5}\n`)).toEqual(saying('a match in 1 of the events that did not parse'));
  await sql("UPDATE streams SET succeeded_at = now() - interval '2 days'");
  await sql('DELETE FROM url_reports');
  await sql("UPDATE detections SET record_on = '2020-01-01'");
  expect(await warningsOf(event)).toEqual(saying('no active indicators', 'family_feed is stale'));
});
