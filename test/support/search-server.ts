import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { expect, onTestFinished } from 'vitest';
import { temporaryDirectory } from './backends.js';
import { deadPort } from './network.js';

/** A real Elasticsearch or OpenSearch for the length of the test. `call` resolves to the JSON of an answer. */
export async function searchServer(engine) {
  const [directory, port] = [temporaryDirectory(), await deadPort()];
  chmodSync(directory, 0o755);
  const child = spawn('bash', ['scripts/search-server.sh', engine, port, directory], { detached: true });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const closed = once(child, 'close');
  onTestFinished(() => (child.exitCode === null && process.kill(-child.pid, 'SIGKILL'), closed));
  const url = `http://127.0.0.1:${port}`;
  async function call(method, path, body) {
    const answer = await fetch(url + path, {
      method,
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(body),
    });
    return answer.json();
  }
  const isUp = async () =>
    child.exitCode !== null || (await call('GET', '/_cluster/health').catch(() => ({}))).status === 'green';
  await expect.poll(isUp, { timeout: 400_000, interval: 500 }).toBe(true);
  expect(child.exitCode, output).toBeNull();
  return { url, call };
}
