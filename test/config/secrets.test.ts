import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadConfig } from '../../src/config/index.js';
import { redact } from '../../src/core/secrets.js';
import { loadTls } from '../../src/core/tls.js';
import { temporaryDirectory } from '../support/backends.js';
import { certificate } from '../support/network.js';

function load(text, files, environment = {}) {
  const directory = temporaryDirectory();
  mkdirSync(join(directory, 'in here'));
  for (const [name, content] of Object.entries({ ...files, 'threatweir.yaml': text }))
    writeFileSync(join(directory, name), content);
  return loadConfig(join(directory, 'threatweir.yaml'), environment);
}

const cloud = (password) => `cloud: { url: "https://cloud.example", username: me, password: "${password}" }`;

test.each([
  ['secret\n', 'secret'],
  ['\ufeffsecret\r\n', 'secret'],
  [Buffer.from('\ufeffsecret\r\n', 'utf16le'), 'secret'],
  [' two lines\n\n', ' two lines\n'],
  ['${HOME} ${file:other} $& 0123', '${HOME} ${file:other} $& 0123'],
])('a file that holds %j gives its text without the last line break', (content, wanted) => {
  expect(load(cloud('${file:in here/password}'), { 'in here/password': content }).cloud.password).toBe(wanted);
  expect(redact(`no ${wanted}`)).toBe('no [redacted]');
});

test('a file can give any value or a part of one, and a certificate', async () => {
  const { cert, key } = await certificate();
  const text = `postgres: { url: "postgres://me:\${file:p}@db.example/x", max_connections: "\${file:n}" }
server: { tls: { cert: "\${file:cert}", key: "\${file:key}" } }
${cloud('$${file:p} ${file:-default}')}`;
  const { postgres, server, cloud: own } = load(text, { p: 'abcd\n', n: '7\n', cert, key });
  expect([postgres, own.password]).toEqual([{ url: 'postgres://me:abcd@db.example/x', max_connections: 7 }, '${file:p} default']);
  expect(loadTls(server.tls).key).toContain('PRIVATE KEY');
});

test.each([
  ['missing', {}, /cloud\.password: There is no file .*missing/],
  ['in here', {}, /cloud\.password: .*cannot be read/],
  ['p', { p: '\n' }, 'cloud.password: is missing'],
  ['p', { p: 'x'.repeat(2e6) }, 'larger than the limit of 1 MB'],
])('the file "%s" is refused', (name, files, message) => {
  expect(() => load(cloud(`\${file:${name}}`), files)).toThrow(message);
});

test('the callback token is one or a list, without those that are empty', () => {
  const [a, b, api] = ['a', 'b', 'c'].map((letter) => letter.repeat(16));
  const tokens = (given) =>
    load(`sources: { worker_callback: { token: ${given} } }\nserver: { api_tokens: [${api}] }`, {}, { OLD: '' }).sources
      .worker_callback.token;
  expect([tokens(a), tokens(`[${a}, "\${OLD}", ${b}]`)]).toEqual([[a], [a, b]]);
  expect(() => tokens('["${OLD}"]')).toThrow('is empty');
  expect(() => tokens(`[${a}, ${api}]`)).toThrow('must differ from every API token');
});
