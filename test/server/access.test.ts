import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fastify } from 'fastify';
import { expect, test } from 'vitest';
import { configSchema } from '../../src/config/schema.js';
import { guard } from '../../src/server/access.js';
import { deploy } from '../support/deployment.js';

const [API, CALLBACK] = ['an-api-token-with:colon', 'a-token-for-callbacks'];

test.each([
  [`Bearer ${API}`, '/ops', 200],
  [`Basic ${btoa(`anyone:${API}`)}`, '/ops', 200],
  [`Bearer ${API}-and-more`, '/ops', 401],
  [`Bearer ${API.slice(0, -1)}`, '/ops', 401],
  [`Digest ${API}`, '/ops', 401],
  ['', `/ops?token=${API}`, 401],
  [`Bearer ${CALLBACK}`, '/ops', 401],
  [`Bearer ${API}`, '/callback', 401],
  ['', '/callback', 401],
  [`Token ${CALLBACK}`, '/callback', 200],
  ['', `/callback?token=${CALLBACK}`, 200],
  ['', `/callback?token=${CALLBACK}-and-more`, 401],
])('%j at %s gets %i', async (authorization, url, status) => {
  const server = fastify();
  const config = configSchema.parse({ sources: { worker_callback: { token: CALLBACK } }, server: { api_tokens: [API] } });
  server.addHook('onRequest', await guard(config));
  server.get('/ops', () => 'let in');
  server.get('/callback', { config: { access: 'callback' } }, () => 'let in');
  expect((await server.inject({ url, headers: { authorization } })).statusCode).toBe(status);
});

test('without api_tokens, run makes a token that only its owner can read, and lets nobody else in', async () => {
  const { config, run, command } = await deploy({}, { server: { api_tokens: [] } });
  const running = await run('--roles', 'server');
  const token = (await command(['token'])).stdout.trim();
  const statusOf = async (path, given) =>
    (await fetch(running.url + path, { headers: { authorization: `Bearer ${given}` } })).status;
  for (const path of ['/v1/findings', '/v1/billing/months', '/metrics'])
    expect([await statusOf(path, ''), await statusOf(path, 'x'.repeat(token.length)), await statusOf(path, token)]).toEqual([
      401, 401, 200,
    ]);

  const file = join(config.data_dir, 'api-token');
  expect([readFileSync(file, 'utf8').trim(), statSync(file).mode & 0o777]).toEqual([token, 0o600]);
  expect(running.stderr).toContain('`threatweir token`');
  expect(running.stderr).not.toContain(token);
  await running.stop();
  expect((await command(['token'])).stdout.trim()).toBe(token);

  writeFileSync(file, '\n');
  expect(await command(['run', '--roles', 'server'])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/api-token.*Delete/),
  });
  config.server.api_tokens = [API];
  expect(await command(['token'])).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining('server.api_tokens') });
});
