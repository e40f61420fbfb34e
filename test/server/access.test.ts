import { readFileSync } from 'node:fs';
import { fastify } from 'fastify';
import { expect, test } from 'vitest';
import { configSchema } from '../../src/config/schema.js';
import { SCOPES } from '../../src/config/server.js';
import { guard } from '../../src/server/access.js';
import { deploy } from '../support/deployment.js';

const worker_callback = { token: 'for-callbacks' };

/** The status of a request to a server that has the guard and two routes. It listens nowhere. */
async function statusOf(settings, url, headers) {
  const server = fastify();
  server.addHook('onRequest', guard(configSchema.parse({ sources: { worker_callback }, server: settings })));
  server.get('/ops', () => 'let in');
  server.get('/callback', { config: { access: 'callback' } }, () => 'let in');
  return (await server.inject({ url, headers: { host: '127.0.0.1:8480', ...headers } })).statusCode;
}

test.each([
  ['Bearer with:colon', '/ops', 200],
  [`Basic ${btoa('anyone:with:colon')}`, '/ops', 200],
  ['Bearer with:colon-and-more', '/ops', 401],
  ['Bearer with:colo', '/ops', 401],
  ['Digest with:colon', '/ops', 401],
  ['', '/ops?token=with:colon', 401],
  ['Bearer for-callbacks', '/ops', 401],
  ['Bearer with:colon', '/callback', 401],
  ['', '/callback?token=for-callbacks', 200],
  ['', '/callback?token=for-callbacks-and-more', 401],
])('with a token in the config, %j at %s gets %i', async (authorization, url, status) => {
  expect(await statusOf({ api_tokens: ['with:colon'] }, url, { authorization })).toBe(status);
});

test.each([
  ['its own origin', '127.0.0.1:8480', '/ops', { origin: 'http://127.0.0.1:8480' }, 200],
  ['a page on another local port', '127.0.0.1:8480', '/ops', { origin: 'http://127.0.0.1:3000' }, 403],
  ['a local Host, at a server that listens beyond loopback', '0.0.0.0:8480', '/ops', {}, 403],
  ['a callback without its token', '127.0.0.1:8480', '/callback', {}, 401],
  ['a callback with its token', '0.0.0.0:8480', '/callback', { authorization: 'Token for-callbacks' }, 200],
])('with no API tokens, %s', async (_, listen, url, headers, status) => {
  expect(await statusOf({ listen }, url, headers)).toBe(status);
});

/** Whose token each route takes, by the first pattern that fits. Every other route takes that of `ops`. */
const ACCESS = [
  [/^\/iceberg\//, 'lake'],
  [/^\/(healthz|readyz)$/, 'anyone'],
  [/^\/callbacks/, 'callbacks'],
  [/^\/v1\/openapi.json$/, 'intel', 'usage'],
  [/^\/v1\/(billing\/|console\/(quotas|billing)$)/, 'usage'],
  [/^\/v1\/console\/findings$/, 'intel'],
  [/^\/(taxii2|v1\/(?!console\/))/, 'intel'],
];

test('each route of the surface takes the token of its own scope, and no other', async () => {
  const api_tokens = SCOPES.map((scope) => ({ token: `for-${scope}`, scopes: [scope] }));
  const deployment = await deploy({ worker_callback }, { server: { listen: '127.0.0.1:0', api_tokens } });
  const { url } = await deployment.run('--roles', 'server');
  const routes = [...readFileSync('test/release/surface/current.txt', 'utf8').matchAll(/^route (\w+) (.*)$/gm)];
  expect(routes.length).toBeGreaterThanOrEqual(30);
  const callers = ['nobody', 'callbacks', ...SCOPES];
  for (const [route, method, path] of routes) {
    const letIn = [];
    for (const caller of callers) {
      const response = await fetch(url + path, { method, headers: { authorization: `Bearer for-${caller}` } });
      await response.arrayBuffer();
      if (![401, 403].includes(response.status)) letIn.push(caller);
    }
    const access = ACCESS.find(([pattern]) => pattern.test(path))?.slice(1) ?? ['ops'];
    expect(letIn, route).toEqual(access[0] === 'anyone' ? callers : access);
  }
});
