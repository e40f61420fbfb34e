// Feeds that the standards' own software serves or writes.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { expect, inject, onTestFinished, test } from 'vitest';
import { temporaryDirectory } from '../../support/backends.js';
import { deploy } from '../../support/deployment.js';
import { httpServer } from '../../support/network.js';
import { indicates, indicator, MARKINGS, stix } from '../../support/stix.js';
import { python } from '../../support/validators.js';

const ACTIVE = 'SELECT value FROM indicators WHERE active_until > now() ORDER BY value COLLATE "C"';
const LOGIN = { username: 'member', password: 'not-a-secret' };
const MEDIA_TYPE = 'application/taxii+json;version=2.1';

async function medallion() {
  const script = join(import.meta.dirname, '../../support/serve-taxii.py');
  const server = spawn(join(inject('validators'), 'python'), [script, LOGIN.username, LOGIN.password, '3']);
  onTestFinished(() => void server.kill());
  const ended = text(server.stderr).then((stderr) => [`medallion has ended: ${stderr}`]);
  const [url] = await Promise.race([once(createInterface(server.stdout), 'line'), ended]);
  expect(url).toMatch(/^http/);
  async function add(...objects: object[]) {
    const authorization = `Basic ${btoa(`${LOGIN.username}:${LOGIN.password}`)}`;
    const headers = { authorization, accept: MEDIA_TYPE, 'content-type': MEDIA_TYPE };
    const response = await fetch(`${url}objects/`, { method: 'POST', headers, body: JSON.stringify({ objects }) });
    expect(await response.json()).toMatchObject({ success_count: objects.length });
  }
  return { url, add };
}

test("medallion's collection is read page by page, and then by its changes", async () => {
  const [{ url, add }, { config, runOnce, sql, rows, command }] = await Promise.all([
    medallion(),
    deploy({}, { kafka: undefined }),
  ]);
  const active = async () => (await sql(ACTIVE)).map(({ value }) => value);
  const ago = (hours: number) => ({ modified: new Date(Date.now() - hours * 3_600_000).toISOString() });
  const [emotet, first] = [stix('malware', 1, { name: 'Emotet', is_family: true }), ago(2)];
  await add(
    indicator(1, { ...first, object_marking_refs: [MARKINGS.green] }),
    indicator(2, first),
    indicator(3, { ...first, valid_until: ago(1).modified }),
    indicator(4, {
      ...first,
      pattern: `[file:hashes.MD5 = '${'a'.repeat(32)}' AND file:hashes.'SHA-256' = '${'c'.repeat(64)}']`,
    }),
    indicator(5, { ...first, pattern: "[url:value LIKE 'http://%']" }),
    indicates(1, emotet),
    emotet,
  );
  config.feeds = [{ name: 'isac', type: 'taxii', url: new URL('/taxii2/', url).href, ...LOGIN, proxy: 'none' }];
  expect((await command(['doctor'])).stdout.replace(/\s+/g, ' ')).toContain(url);
  config.feeds[0].url = url;
  expect(await runOnce()).toMatchObject([{ records: 4, dead_letters: 1 }]);
  expect(await active()).toEqual(['c'.repeat(64), 'd1.example', 'd2.example']);
  expect(await runOnce()).toMatchObject([{ records: 0, dead_letters: 0 }]);

  await add(indicator(2, { ...ago(0), revoked: true }), indicator(1, { ...ago(0), object_marking_refs: [MARKINGS.amber] }));
  expect(await runOnce()).toMatchObject([{ records: 2 }]);
  const latest = "SELECT families, tlp FROM listings WHERE value = 'd1.example' ORDER BY listed_at";
  expect(await sql(latest)).toEqual(['GREEN', 'AMBER'].map((tlp) => ({ families: ['Emotet'], tlp })));
  await add(indicator(2, ago(1)), indicator(6, ago(1)));
  await runOnce();
  expect(await active()).toEqual(['c'.repeat(64), 'd1.example', 'd6.example']);
  await rows('audit');
});

test('a feed that pymisp wrote is read, and so are its deletions', async () => {
  const folder = temporaryDirectory();
  const url = await httpServer((request, response) => response.end(readFileSync(join(folder, basename(request.url)))));
  const feeds = [{ name: 'osint', type: 'misp', url, proxy: 'none' }];
  const [{ runOnce, sql, rows }] = await Promise.all([
    deploy({}, { kafka: undefined, feeds }),
    python('write-misp.py', folder, '1'),
  ]);
  const active = async () => (await sql(ACTIVE)).map(({ value }) => value);
  expect(await runOnce()).toMatchObject([{ records: 7, dead_letters: 1 }]);
  const lasting = ['192.0.2.1', 'b'.repeat(40), 'c2.example', 'secret.example'];
  expect(await active()).toEqual([...lasting, '192.0.2.2', 'd'.repeat(64), 'http://drop.example/a.exe'].sort());
  const said = 'SELECT md5, families, actors, tlp, is_private FROM listings WHERE value = ANY ($1) ORDER BY value';
  expect(await sql(said, [['b'.repeat(40), 'secret.example']])).toMatchObject([
    { md5: 'a'.repeat(32), families: ['Emotet'], actors: ['TA542'], tlp: 'GREEN', is_private: false },
    { tlp: 'RED', is_private: true },
  ]);
  expect(await runOnce()).toMatchObject([{ records: 0, dead_letters: 0 }]);

  await python('write-misp.py', folder, '2');
  await runOnce();
  expect(await active()).toEqual(lasting);
  await rows('audit');
});
