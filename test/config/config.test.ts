import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/index.js';
import { describe as explain } from '../../src/core/failure.js';
import { temporaryDirectory } from '../support/backends.js';

function load(content, environment = {}) {
  const directory = temporaryDirectory();
  writeFileSync(join(directory, 'threatweir.yaml'), content);
  return { directory, ...loadConfig(join(directory, 'threatweir.yaml'), environment) };
}

function refusal(content, environment) {
  try {
    return load(content, environment);
  } catch (error) {
    return `${error.code}: ${explain(error)}`;
  }
}

const cloud = (more) => `cloud: { url: "https://cloud.example", username: me, ${more} }`;
const feed = (more) => `sources: { family_feed: { families: [Examplebot], ${more} } }`;

test('the environment is read after parsing, so that a value cannot break the file', () => {
  const password = 'a: [b, "c" #${D}';
  const config = load(cloud('password: "${P}", retries: "${R:-3}", account: "$${kept}-${EMPTY:-other}", proxy: "${NONE:-}"'), {
    P: password,
    EMPTY: '',
  });
  expect(config.cloud).toMatchObject({ password, retries: 3, account: '${kept}-other', proxy: undefined });
});

test('what looks like a number or a boolean stays as it was typed', () => {
  const config = load(`${cloud('password: 0123')}\nsources: { family_feed: { families: [1e5, no, "null", " Padded ", 1e5] } }`);
  expect([config.cloud.password, config.sources.family_feed.families]).toEqual(['0123', ['1e5', 'no', 'null', 'Padded']]);
});

test('paths are relative to the file, the default data_dir too', () => {
  const { directory, data_dir, cloud: loaded } = load(cloud('password: p, tls: { ca: certs/ca.pem }'));
  expect([data_dir, loaded.tls.ca]).toEqual([join(directory, 'data'), join(directory, 'certs/ca.pem')]);
  const empty = load('# nothing yet\n');
  expect(empty.data_dir).toBe(join(empty.directory, 'data'));
});

test.each([
  ['30d', { ago: 2_592_000 }],
  ['2026-01-01', { at: 1_767_225_600 }],
  ['2026-01-01T00:00:00', { at: 1_767_225_600 }],
  ['2026-01-01 01:00+01:00', { at: 1_767_225_600 }],
  ['1767225600', { at: 1_767_225_600 }],
  ['latest', 'latest'],
])('start may be %s', (text, start) => {
  expect(load(feed(`start: ${text}`)).sources.family_feed.start).toEqual(start);
});

test.each([
  [
    feed('start: 1767225600000'),
    'sources.family_feed.start: 1767225600000 looks like milliseconds. Give Unix seconds: 1767225600',
  ],
  [feed('start: 2026-02-30'), 'is not a time'],
  [feed('start: 20260101'), 'is not a time'],
  [feed('schedule: hourly'), 'is not a cron expression'],
  [feed('concurrency: 1000'), 'must be a whole number from 1 to 64'],
  ['sources: { family_feed: { families: Examplebot } }', 'must be a list'],
  ['sources:\n  family_feed:\n', 'sources.family_feed.families: must be a list'],
  ['sources: { famly_feed: {} }', 'sources.famly_feed: unknown key. Did you mean family_feed?'],
  ['kafka: { brokers: ["k:1"], ssl: { cA: x } }', 'kafka.ssl.cA: unknown key. Did you mean ca?'],
  ['server: { api_tokens: [{ token: abc, scope: [ops] }] }', 'server.api_tokens[0].scope: unknown key. Did you mean scopes?'],
  ['server: { api_tokens: [abcd] }', 'server.api_tokens[0].token: must have at least 16 characters'],
  ['sources: { worker_callback: { token: abcd } }', 'sources.worker_callback.token[0]: must have at least 16 characters'],
  ...['[]', '', '"${S:-}"'].map((scopes) => [
    `server: { api_tokens: [{ token: long-enough-to-pass, scopes: ${scopes} }] }`,
    'server.api_tokens[0].scopes: is empty',
  ]),
  ['server: { api_tokens: ["${T:-}"] }', 'server.api_tokens[0].token: is missing'],
  ['postgres:\n', 'postgres.url: is missing'],
  [cloud('password: "${UNSET}"'), 'cloud.password: the environment variable UNSET is not set'],
  [cloud('password: ${UNQUOTED}'), 'line 1: this is not valid YAML'],
  [cloud('password: p, timeout: 30'), 'cloud.timeout: must be a length of time with its unit'],
  ['data_dir: a\ndata_dir: b', 'line 2: this is not valid YAML (duplicate key)'],
  ['data_dir: “a”', 'typographic quotes'],
  ['a: &a [*a]', 'nests more than 20 levels'],
  ['- a list', 'must be a section of keys and values'],
  [Buffer.from([0x61, 0x3a, 0x20, 0xe9]), 'Save it as UTF-8'],
  ['#'.repeat(4_000_001), 'larger than the limit of 4 MB'],
])('refusal %#: names the cause', (content, cause) => {
  expect(refusal(content)).toMatch(/^usage: /);
  expect(refusal(content)).toContain(cause);
});

test.each([
  cloud('pasword: Sw0rdfish'),
  cloud('password:Sw0rdfish'),
  cloud('password: abc,Sw0rdfish'),
  cloud('password: "Sw0rdfish'),
  cloud('password: *Sw0rdfish'),
  cloud('password: !Sw0rdfish'),
  cloud('password: [Sw0rdfish]'),
  'cloud: { url: "https://me:Sw0rdfish@cloud.example", username: me, password: p }',
  'postgres: { url: "postgres//me:Sw0rdfish@db" }',
])('a mistake near a secret does not print it: %s', (content) => {
  expect(refusal(content)).toMatch(/^usage: /);
  expect(refusal(content)).not.toContain('Sw0rdfish');
});

test('the examples load, also as Windows saves them', () => {
  const names = 'CLOUD_USER CLOUD_PASSWORD KAFKA_USERNAME KAFKA_PASSWORD S3_BUCKET API_TOKEN WORKER_TOKEN CALLBACK_TOKEN'.split(
    ' ',
  );
  const environment = {
    ...Object.fromEntries(names.map((name) => [name, `made-up-${name}`])),
    CLOUD_URL: 'https://cloud.example',
    DATABASE_URL: 'postgres://db.example/x',
    KAFKA_BROKERS: 'a:1, b:2',
  };
  expect(loadConfig('examples/reversinglabs.yaml', environment)).toMatchObject({
    wire_names: { envelope: 'rl' },
    kafka: { brokers: ['a:1', 'b:2'] },
  });
  const text = `\ufeff${readFileSync('examples/starter.yaml', 'utf8').replaceAll('\n', '\r\n')}`;
  for (const bytes of [Buffer.from(text), Buffer.from(text, 'utf16le'), Buffer.from(text, 'utf16le').swap16()])
    expect(load(bytes, environment).sources.family_feed.families).toHaveLength(2);
});
