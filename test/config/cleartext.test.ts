import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parse } from 'yaml';
import { Appliance } from '../../src/api/worker/appliance.js';
import { WorkerTasksApi } from '../../src/api/worker/tasks.js';
import { socketsOf } from '../../src/backends/topics/kafka/login.js';
import { loadConfig } from '../../src/config/index.js';
import { configSchema } from '../../src/config/schema.js';

const problemsOf = (config) =>
  configSchema.safeParse(config).error?.issues.map(({ path, message }) => `${path.join('.')}: ${message}`) ?? [];

const cloud = (more) => ({ cloud: { url: 'https://cloud.example', username: 'me', password: 'made-up', ...more } });
const worker = (more) => ({ workers: [{ name: 'one', url: 'https://worker.example', ...more }] });
const destination = (type, more) => ({ destinations: [{ name: 'one', type, ...more }] });
const kafka = (more) => ({ kafka: { brokers: ['kafka.example:9092'], ...more } });
const ENTRA = { workspace_id: 'w', tenant_id: 't', client_id: 'c', client_secret: 'made-up' };
const OAUTH = { mechanism: 'oauthbearer', client_id: 'c', client_secret: 'made-up' };
const withLogin = (url) => url.replace('//', '//me:made-up@');

/** Each makes a config that sends a secret to `url`. */
const ROUTES = [
  ['cloud.url', (url, more) => cloud({ url, ...more })],
  ['cloud.proxy', (url, more) => cloud({ proxy: withLogin(url), ...more })],
  ['cloud.proxy', (url, more) => cloud({ url: 'http://127.0.0.1:1', proxy: url, ...more })],
  ['workers.0.url', (url, more) => worker({ url, token: 'made-up', ...more })],
  ['workers.0.url', (url, more) => worker({ url, tokens: { metrics: 'made-up' }, ...more })],
  ['workers.0.proxy', (url, more) => worker({ proxy: withLogin(url), ...more })],
  ['destinations.0.url', (url, more) => destination('elasticsearch', { url, api_key: 'made-up', ...more })],
  ['destinations.0.url', (url, more) => destination('elasticsearch', { url, username: 'me', password: 'made-up', ...more })],
  ['destinations.0.url', (url, more) => destination('splunk_hec', { url, token: 'made-up', ...more })],
  ['destinations.0.url', (url, more) => destination('webhook', { url, secret: 'made-up', ...more })],
  ['destinations.0.url', (url, more) => destination('sentinel', { url, ...ENTRA, ...more })],
  ['destinations.0.login_url', (login_url, more) => destination('sentinel', { login_url, ...ENTRA, ...more })],
  ['kafka.sasl.token_url', (token_url, more) => kafka({ ssl: true, sasl: { token_url, ...OAUTH }, ...more })],
];

test.for(ROUTES)('%s takes a secret in clear only on loopback, or if its section says so', ([key, configFor]) => {
  for (const url of ['http://far.example', 'HTTP://192.0.2.1:80', 'http://127.0.0.1.far.example', 'http://localhost.example']) {
    expect(problemsOf(configFor(url))).toEqual([expect.stringMatching(`^${key}: .*https://.*allow_cleartext: true`)]);
    expect(problemsOf(configFor(url, { allow_cleartext: 'true' }))).toEqual([]);
  }
  for (const url of ['https://far.example', 'http://LOCALHOST:1', 'http://127.0.0.2', 'http://[::1]:1'])
    expect(problemsOf(configFor(url))).toEqual([]);
});

test.for([
  { mechanism: 'plain', username: 'me', password: 'made-up' },
  { mechanism: 'scram-sha-512', username: 'me', password: 'made-up' },
  { token_url: 'https://login.example', ...OAUTH },
  { mechanism: 'aws-msk-iam', region: 'eu-west-1' },
])('a login to Kafka by $mechanism needs TLS beyond loopback', (sasl) => {
  const refused = [expect.stringMatching(/^kafka.sasl: .*kafka.ssl.*allow_cleartext: true/)];
  expect(problemsOf(kafka({ sasl, brokers: 'localhost:9092, kafka.example:9092' }))).toEqual(refused);
  for (const more of [{ ssl: true }, { allow_cleartext: true }, { brokers: ['localhost:9092', '[::1]:9092'] }])
    expect(problemsOf(kafka({ sasl, ...more }))).toEqual([]);
});

test('a broker on loopback cannot pass a login in clear on to one that is not', () => {
  const sasl = { mechanism: 'plain', username: 'me', password: 'made-up' };
  const connect = socketsOf(configSchema.parse(kafka({ sasl, brokers: ['localhost:9092'] })).kafka);
  expect(() => connect({ host: 'kafka.example' })).toThrow('allow_cleartext: true');
});

test("a submission's own secrets do not go in clear to a Worker that has no token", async () => {
  const appliance = new Appliance(configSchema.parse(worker({ url: 'http://far.example' })).workers[0]);
  onTestFinished(() => appliance.close());
  vi.spyOn(appliance, 'call').mockResolvedValue({ document: 'sent' });
  const tasks = new WorkerTasksApi(appliance);
  for (const submit of [
    () => tasks.submitUrl('https://files.example/a', { headers: { authorization: 'made-up' } }),
    () => tasks.submitUrl(withLogin('https://files.example/a')),
    () => tasks.submitUrl('https://files.example/a', { user_data: { passwords: ['made-up'] } }),
    () => tasks.submitImage('image', { registry: { username: 'me', secret: 'made-up' } }),
  ])
    await expect(submit()).rejects.toThrow('allow_cleartext: true');
  expect(await tasks.submitUrl('https://files.example/a')).toBe('sent');
});

test('where no secret is sent, nothing is refused', () => {
  const url = 'http://far.example';
  const config = { ...worker({ url }), ...destination('elasticsearch', { url }), ...cloud({ proxy: url }), ...kafka() };
  expect(problemsOf(config)).toEqual([]);
});

test('the compose file knows no password of a store, and sends only the simulator a password in clear', () => {
  const text = readFileSync('docker-compose.yml', 'utf8');
  expect(new Set(text.match(/\$\{STORE_PASSWORD../g))).toEqual(new Set(['${STORE_PASSWORD:?']));
  function load(given) {
    const interpolate = (_, name, operator, word) => (operator === '+' ? (given[name] ? word : '') : (given[name] ?? word));
    const environment = Object.entries(parse(text).services.threatweir.environment).map(([name, value]) => [
      name,
      value.replace(/\$\{(\w+):([-+?])([^}]*)\}/g, interpolate),
    ]);
    return loadConfig('examples/compose.yaml', Object.fromEntries(environment));
  }
  const secrets = { API_TOKEN: 'a-made-up-token-that-is-long-enough', STORE_PASSWORD: 'made-up-password' };
  expect(load(secrets).postgres.url).toContain('sslmode=disable');
  expect(() => load({ ...secrets, CLOUD_URL: 'http://cloud.example' })).toThrow('allow_cleartext');
});
