import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { temporaryDirectory } from './backends.js';
import { deadPort } from './network.js';

const password = 'loopback-only';

/** Elasticsearch gets an administrator, and a user who has only the role of the examples. */
function writeUsers(directory) {
  const role = JSON.parse(readFileSync('examples/least-privilege/elasticsearch-role.json', 'utf8'));
  const files = {
    users: `admin:${password}\nthreatweir:${password}\n`,
    users_roles: 'superuser:admin\nexample:threatweir\n',
    'roles.yml': `example:\n  ${JSON.stringify(role)}\n`,
  };
  mkdirSync(directory);
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
}

/** A real Elasticsearch or OpenSearch for the length of the test. `call` resolves to the JSON of an answer. */
export async function searchServer(engine) {
  const [directory, port] = [temporaryDirectory(), await deadPort()];
  chmodSync(directory, 0o755);
  writeUsers(join(directory, 'config'));
  const child = spawn('bash', ['scripts/search-server.sh', engine, port, directory], { detached: true });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const closed = once(child, 'close');
  onTestFinished(() => (child.exitCode === null && process.kill(-child.pid, 'SIGKILL'), closed));
  const url = `http://127.0.0.1:${port}`;
  async function call(method, path, body?, user = 'admin') {
    const answer = await fetch(url + path, {
      method,
      headers: { 'content-type': 'application/json', authorization: `Basic ${btoa(`${user}:${password}`)}` },
      body: JSON.stringify(body),
    });
    return answer.json();
  }
  const isUp = async () =>
    child.exitCode !== null || (await call('GET', '/_cluster/health').catch(() => ({}))).status === 'green';
  await expect.poll(isUp, { timeout: 400_000, interval: 500 }).toBe(true);
  expect(child.exitCode, output).toBeNull();
  return { url, call, login: { username: 'threatweir', password } };
}
