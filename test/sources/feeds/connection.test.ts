import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { loadConfig } from '../../../src/config/index.js';
import { explain } from '../../../src/core/failure.js';
import { keysIn, whyNotFollowed } from '../../../src/sources/feeds/address.js';
import { FeedConnection } from '../../../src/sources/feeds/connection.js';
import { feedsOptions } from '../../../src/sources/feeds/options.js';
import { temporaryDirectory } from '../../support/backends.js';
import { certificate, httpServer, listen } from '../../support/network.js';

const KEY = 'made0up0key0of0the0feed';

function get(options, request = { path: '' }) {
  const [feed] = feedsOptions.parse([{ name: 'block', type: 'list', retries: 0, ...options }]);
  const connection = new FeedConnection(feed, {});
  onTestFinished(() => connection.close());
  return connection.get(request, ({ body }) => JSON.parse(body)).catch(explain);
}

const echo = ({ url, headers, socket }, response) =>
  response.end(JSON.stringify({ url, ...headers, hasCertificate: !!socket.getPeerCertificate?.().subject }));
const redirectTo = (target) => (request, response) => response.writeHead(302, { location: target(request.url) }).end();

test('a request keeps the query and the last slash of the address, and has the secrets', async () => {
  const url = `${await httpServer(echo)}/list/?key=${KEY}&all`;
  expect(await get({ url, token: `${KEY}\n`, headers: { 'Auth-Key': KEY } })).toMatchObject({
    url: `/list/?key=${KEY}&all`,
    authorization: `Bearer ${KEY}`,
    'auth-key': KEY,
    'x-threatweir': expect.any(String),
  });
  expect(await get({ url, username: 'me', password: KEY }, { path: '/objects/', query: { limit: 5 } })).toMatchObject({
    url: `/list/objects/?key=${KEY}&all=&limit=5`,
    authorization: `Basic ${btoa(`me:${KEY}`)}`,
  });
});

test('a redirect to another host is followed without any secret', async () => {
  const { cert, key, files } = await certificate();
  const serve = async (handle) =>
    `https://127.0.0.1:${(await listen(createServer({ cert, key, requestCert: true, rejectUnauthorized: false }, handle))).port}`;
  const mirror = await serve(echo);
  const secrets = { token: KEY, headers: { 'Auth-Key': KEY }, tls: { ...files, ca: files.cert } };
  expect(await get({ url: mirror, ...secrets })).toMatchObject({ hasCertificate: true });
  const seen = await get({ url: `${await serve(redirectTo(() => `${mirror}/copy`))}/?key=${KEY}`, ...secrets });
  expect(seen).toMatchObject({ url: '/copy', hasCertificate: false });
  expect(JSON.stringify(seen)).not.toContain(KEY);
});

test('no error shows the key in an address', async () => {
  const mirror = await httpServer(echo);
  const errors = [
    [redirectTo((path) => mirror + path), "holds the feed's key"],
    [redirectTo((path) => mirror + path), 'put the final address in feeds[block].url'],
    [redirectTo((path) => path), 'more than 5 times'],
    [({ url }, response) => response.writeHead(404).end(`There is no ${url}`), 'answered 404'],
  ];
  for (const [handle, message] of errors) {
    const error = await get({ url: `${await httpServer(handle)}/${KEY}/list.txt?apikey=s3cret` });
    expect(error).toContain(message);
    expect(error).not.toMatch(new RegExp(`${KEY}|s3cret`));
  }
});

test.each([
  ['https://a.example/', 'https://cdn.example/x', undefined],
  ['http://a.example/', 'https://a.example/', undefined],
  ['https://a.example/', 'http://a.example/', 'no TLS'],
  ['https://a.example/', 'file:///list.txt', 'not an http'],
  ['https://a.example/', 'https://localhost/', 'internal'],
  ['https://a.example/', 'https://[::1]/', 'internal'],
  ['https://a.example/', 'https://10.0.0.1/', 'internal'],
])('the verdict on a redirect from %s to %s', (from, to, reason) => {
  expect(whyNotFollowed(new URL(from), new URL(to), [])).toEqual(reason && expect.stringContaining(reason));
});

test.each([
  'https://a.example/blocklist-ipv4-last-30-days.txt?format=csv&days=30',
  'https://a.example/api/collections/91a7b528-80eb-42ed-a74d-c6fbd5a26116/',
])('%s holds no key', (url) => expect(keysIn(url)).toEqual([]));

function load(feed) {
  const file = join(temporaryDirectory(), 'threatweir.yaml');
  writeFileSync(file, `feeds:\n  - { name: block, ${feed} }`);
  return { file, ...loadConfig(file).feeds[0] };
}

test("a list's file is found beside the config", () => {
  const { file, url } = load('type: list, url: lists/bad.txt');
  expect(url).toBe(join(file, '../lists/bad.txt'));
});

test.each([
  ['type: list, url: "ftp://a.example/x"', 'feeds[0].url: must be an address that begins with'],
  ['type: list, url: "https://me:secret@a.example/"', 'username and password'],
  ['type: list, url: "http://a.example/?key=abcdef"', 'in clear'],
  ['type: list, url: "http://a.example/", headers: { Auth-Key: abcdef }', 'in clear'],
  ['type: list, url: "https://a.example/", headers: { Host: x }', 'not a header that can be set'],
  ['type: list, url: "https://a.example/", colum: url', 'Did you mean column?'],
  ['type: misp, url: "https://a.example/", recent: true', 'only for a list'],
  ['type: taxii, url: here', 'must be an address'],
  ['type: stix, url: here', 'must be one of list, taxii, misp'],
  ['type: list, url: a }\n  - { name: Block, type: list, url: b', 'two with the same name'],
  ['type: list, url: a }\n  - { name: workers, type: list, url: b', 'built-in source'],
])('the feed { %s } is refused', (feed, message) => {
  expect(() => load(feed)).toThrow(message);
});
