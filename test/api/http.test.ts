import { gzipSync } from 'node:zlib';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { HttpClient, tokenAuthorization } from '../../src/api/http.js';
import { connectionOptions } from '../../src/api/options.js';
import { describe as explain } from '../../src/core/failure.js';
import { Cloud, cloudOptions, FamilyFeedApi } from '../../src/index.js';
import { certificate, httpServer, tunnellingProxy } from '../support/network.js';
import { simulate } from '../support/simulator.js';

afterEach(() => vi.unstubAllEnvs());

/** Resolves to "ok", or to the failure's code, cause and remedy. */
function feedClient(settings, around) {
  const cloud = new Cloud(
    cloudOptions.parse({ username: 'user', password: 'password', retry_delay: '1ms', ...settings }),
    around,
  );
  onTestFinished(() => cloud.close());
  return () =>
    new FamilyFeedApi(cloud).latest('Examplebot').then(
      () => 'ok',
      (error) => `${error.code}: ${explain(error)}`,
    );
}

test('passing failures are retried until the retries are used up', async () => {
  const { settings, faults, cloud } = await simulate();
  const ask = feedClient({ ...settings, retries: 4, timeout: '5s' });
  for (const fault of [{ status: 503 }, { damage: 'reset' }, { body: 'OK' }, { delay_ms: 60_000 }]) faults.add(fault);
  expect([await ask(), cloud.requests.length]).toEqual(['ok', 5]);
  faults.add({ status: 500, times: 100 });
  expect([await ask(), cloud.requests.length]).toEqual([expect.stringMatching(/^unavailable: The cloud answered 500/), 10]);
});

test('a time-out covers a body that never ends', async () => {
  const url = await httpServer((_, response) => response.write('{'));
  expect(await feedClient({ url, timeout: '200ms', retries: 0 })()).toContain('no whole answer within 0.2 s (cloud.timeout)');
});

test('401 and 403 are not retried, and say what to fix', async () => {
  const { settings, faults, cloud } = await simulate();
  expect(await feedClient({ ...settings, password: 'wrong password' })()).toMatch(
    /^credentials: .*401.*Check cloud.username and cloud.password/,
  );
  faults.add({ status: 403 });
  expect(await feedClient(settings)()).toMatch(/^forbidden: .*403.*not entitled/);
  expect(cloud.requests).toHaveLength(2);
});

test.each([
  [{}, 3],
  [{ 'retry-after': '7200' }, 1],
])('a spent quota (429 with %o) keeps later requests at home', async (headers, requests) => {
  const { settings, faults, cloud, clock } = await simulate();
  clock.freeze(Date.UTC(2026, 0, 1, 12) / 1000);
  const ask = feedClient({ ...settings, retries: 2 });
  faults.add({ status: 429, times: 100, headers });
  const until = requests === 1 ? '14:00' : '12:15';
  for (let call = 0; call < 2; call++) expect(await ask()).toMatch(new RegExp(`^quota: .*until 2026-01-01T${until}`));
  expect(cloud.requests).toHaveLength(requests);
});

test('the back-off for a spent quota ends when the quota is renewed, at midnight', async () => {
  const { settings, faults, clock } = await simulate();
  clock.freeze(Date.UTC(2026, 0, 1, 23, 59, 59) / 1000);
  const ask = feedClient({ ...settings, retries: 0 });
  faults.add({ status: 429 });
  expect(await ask()).toContain('until 2026-01-02T00:00:0');
  await expect.poll(ask).toBe('ok');
});

test('a rate limit spaces the requests of concurrent callers', async () => {
  const { settings, cloud } = await simulate();
  const ask = feedClient({ ...settings, rate_limits: { feed: 10 } });
  const began = performance.now();
  expect(await Promise.all(Array.from({ length: 6 }, ask))).toEqual(Array(6).fill('ok'));
  expect(cloud.requests).toHaveLength(6);
  expect(cloud.requests.filter(({ atMs }, index) => atMs - began < index * 100)).toEqual([]);
});

test('gzip is inflated, and refused when it is cut short', async () => {
  const body = gzipSync(JSON.stringify({ rl: { feed: { time_range: { to: 1 }, entries: [] } } }));
  // The second lacks only the checksum, so what it inflates to is whole JSON.
  const answers = [body, body.subarray(0, -8)];
  const url = await httpServer((_, response) => response.writeHead(200, { 'content-encoding': 'gzip' }).end(answers.shift()));
  const ask = feedClient({ url, retries: 0 });
  expect([await ask(), await ask()]).toEqual(['ok', expect.stringMatching(/^bad_response: .*cut short/)]);
});

test.each([
  ['as sent', {}, Buffer.alloc(1_000_001)],
  ['as inflated', { 'content-encoding': 'gzip' }, gzipSync(Buffer.alloc(50_000_000))],
])('a body past the cap %s is refused, and not fetched again', async (_, headers, body) => {
  let requests = 0;
  const url = await httpServer((_, response) => (requests++, response.writeHead(200, headers).end(body)));
  expect([await feedClient({ url, max_body_mb: 1 })(), requests]).toEqual([
    expect.stringMatching(/^too_large: .*Raise cloud.max_body_mb/),
    1,
  ]);
});

test('a redirect is followed within the origin, and credentials never leave it', async () => {
  const seen = [];
  const elsewhere = await httpServer(
    (request, response) => (seen.push(`elsewhere ${request.headers.authorization}`), response.end()),
  );
  const targets = { '/base/moved': '/base/here', '/base/away': elsewhere, '/base/loop': '/base/loop' };
  const url = await httpServer(({ url, headers }, response) => {
    seen.push(`${url} ${headers.authorization}`);
    response.writeHead(targets[url] ? 302 : 200, targets[url] && { location: targets[url] }).end('found');
  });
  const service = { name: 'A Worker', configKey: 'worker' };
  const client = new HttpClient({
    ...connectionOptions.parse({ url: `${url}/base/` }),
    service,
    authorization: tokenAuthorization('abcdef'),
  });
  onTestFinished(() => client.close());
  const get = (path) => client.request({ group: 'any', path }, ({ body }) => String(body));
  expect(await get('/moved')).toBe('found');
  await expect(get('/away')).rejects.toThrow(`to ${elsewhere}/, which is not followed`);
  expect(seen).toEqual(['/base/moved Token abcdef', '/base/here Token abcdef', '/base/away Token abcdef']);
  await expect(get('/loop')).rejects.toThrow('not followed');
});

test('a private CA works once it is configured, and until then the error names the certificate', async () => {
  const { files, ...tls } = await certificate();
  const { settings } = await simulate({ tls });
  expect(await feedClient(settings)()).toMatch(/^certificate: .*self.signed certificate.*cloud.tls.ca/);
  expect(await feedClient({ ...settings, tls: { ca: files.cert } })()).toBe('ok');
  expect(() => feedClient({ ...settings, tls: { ca: `${files.cert}.absent` } })).toThrow('TLS files cannot be used');
});

test('a client certificate is presented', async () => {
  const [server, client] = [await certificate(), await certificate()];
  const { settings } = await simulate({ tls: { cert: server.cert, key: server.key, ca: client.cert, requestCert: true } });
  expect(await feedClient({ ...settings, tls: { ca: server.files.cert } })()).toMatch(/client certificate.*cloud.tls.cert/);
  expect(await feedClient({ ...settings, tls: { ca: server.files.cert, ...client.files } })()).toBe('ok');
});

test('HTTPS_PROXY, NO_PROXY and the proxy option are honoured, with a private CA', async () => {
  const { files, ...tls } = await certificate();
  const { settings, cloud } = await simulate({ tls });
  const { host, port } = new URL(cloud.url);
  const proxy = await tunnellingProxy(Number(port));
  async function tunnelsWith(environment, options) {
    for (const name of ['https_proxy', 'HTTPS_PROXY', 'http_proxy', 'HTTP_PROXY', 'no_proxy', 'NO_PROXY'])
      vi.stubEnv(name, environment[name]);
    expect(await feedClient({ ...settings, tls: { ca: files.cert }, ...options })()).toBe('ok');
    return proxy.tunnels.splice(0);
  }
  expect(await tunnelsWith({ HTTPS_PROXY: proxy.url })).toEqual([{ to: host }]);
  expect(await tunnelsWith({ HTTPS_PROXY: proxy.url, NO_PROXY: 'other.example,127.0.0.1' })).toEqual([]);
  expect(await tunnelsWith({ HTTPS_PROXY: proxy.url }, { proxy: 'none' })).toEqual([]);
  expect(await tunnelsWith({}, { proxy: proxy.url.replace('//', '//me:p%40ss@') })).toEqual([
    { to: host, authorization: `Basic ${btoa('me:p@ss')}` },
  ]);
});

test("a password for loopback does not go in clear to the environment's proxy", async () => {
  const { settings } = await simulate();
  const proxy = await tunnellingProxy(Number(new URL(settings.url).port));
  vi.stubEnv('HTTP_PROXY', proxy.url);
  expect(await feedClient(settings)()).toBe('ok');
  expect(proxy.tunnels).toEqual([]);
});

test("setting our clock does not move the service's", async () => {
  const { settings, now } = await simulate();
  const cloud = new Cloud(cloudOptions.parse(settings));
  onTestFinished(() => (vi.useRealTimers(), cloud.close()));
  await cloud.askTime();
  vi.setSystemTime(Date.now() + 86_400_000);
  expect(cloud.now() - now).toBeLessThan(60);
});

test('a bug is not blamed on the service, and a failure that is keeps its cause', async () => {
  const url = await httpServer((request, response) =>
    request.url === '/moved' ? response.writeHead(302, { location: 'http://' }).end() : response.end('{'),
  );
  const bug = new TypeError('our mistake');
  const throwBug = () => {
    throw bug;
  };
  const cloud = new Cloud(cloudOptions.parse({ url, username: 'user', password: 'password', retries: 0 }));
  onTestFinished(() => cloud.close());
  await expect(cloud.send({ group: 'feed', path: '/' }, throwBug)).rejects.toBe(bug);
  await expect(cloud.send({ group: 'feed', path: '/', query: { a: { toString: throwBug } } }, String)).rejects.toBe(bug);
  await expect(cloud.send({ group: 'feed', path: '/moved' }, String)).rejects.toMatchObject({ code: 'bad_response' });
  await expect(new FamilyFeedApi(cloud).latest('Examplebot')).rejects.toMatchObject({
    code: 'bad_response',
    cause: { cause: expect.any(SyntaxError) },
  });
});
