import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseEnv } from 'node:util';
import { fetch } from 'undici';
import { expect, onTestFinished, test, vi } from 'vitest';
import * as scenarios from '../../src/simulator/populate.js';
import { temporaryDirectory } from '../support/backends.js';
import { command, spawn, start } from '../support/command.js';

/** Makes an empty directory the working directory until the test ends. */
function enterNewDirectory() {
  const [before, directory] = [process.cwd(), temporaryDirectory()];
  process.chdir(directory);
  onTestFinished(() => process.chdir(before));
  return directory;
}

test('the demo shows records arriving and what to try, and keeps to its own directory', async () => {
  // The demo gets fewer feed entries here. scripts/check-package.sh runs it at its full size.
  const { populate } = scenarios;
  vi.spyOn(scenarios, 'populate').mockImplementation((simulator, scenario) => populate(simulator, { ...scenario, perHour: 1 }));
  const cwd = enterNewDirectory();
  writeFileSync(join(cwd, 'threatweir.yaml'), 'not: read');
  const demo = start(['demo']);
  await expect.poll(() => demo.stderr).toMatch(/Try these[^]*records have arrived/);
  const [, suggested] = /^ +threatweir (--config \S+ status)$/m.exec(demo.stderr);
  expect(await command(suggested.split(' '))).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('ExampleLocker'),
  });
  const [, submission] = /^ +threatweir (.* submit .*)$/m.exec(demo.stderr);
  expect(await command(submission.split(' '))).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('tc_report'),
  });
  expect(await demo.stop()).toMatchObject({ status: 0 });

  expect(await command(['demo', '--once'])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^source +streams.*\nfamily_feed +5 +0/),
  });
  expect(readdirSync(cwd).sort()).toEqual(['threatweir-demo', 'threatweir.yaml']);
  expect(await command(['demo', '--once', '--dir', '.'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("not the demo's"),
  });
});

test('init writes a config that works against simulate', async () => {
  enterNewDirectory();
  expect(await command(['status'])).toMatchObject({ status: 2, stderr: expect.stringContaining('threatweir init') });
  expect(await command(['init'])).toMatchObject({ status: 0 });
  expect(await command(['init'])).toMatchObject({ status: 1, stderr: expect.stringContaining('--force') });
  expect(await command(['doctor'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('CLOUD_URL is not set'),
  });

  const simulator = spawn(['simulate', '--listen', '127.0.0.1:0', '--days', '1']);
  await expect.poll(() => simulator.stdout).toContain('CLOUD_PASSWORD');
  const env = parseEnv(simulator.stdout);
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const control = (path, options) =>
    fetch(`${env.CLOUD_URL}/_simulator/${path}`, {
      ...options,
      headers: { authorization: `Basic ${btoa(`${env.CLOUD_USER}:${env.CLOUD_PASSWORD}`)}` },
    });
  await control('faults', { method: 'POST', body: '{"status": 403}' });
  expect(await command(['doctor'])).toMatchObject({ status: 1, stdout: expect.stringContaining('not entitled') });
  expect(await command(['migrate'])).toMatchObject({ status: 0, stdout: expect.stringContaining('Applied 0001') });
  expect(await command(['run', '--once'])).toMatchObject({ status: 0 });
  const { detections } = await (await control('served')).json();
  expect(detections.length).toBeGreaterThan(100);
  expect(await command(['query', 'SELECT count(*) FROM detections', '--format', 'csv'])).toMatchObject({
    stdout: `count\n${detections.length}\n`,
  });
  expect(await simulator.stop('SIGINT')).toMatchObject({ status: 0 });
});

test('help exits 0, and bad usage exits 2', async () => {
  expect(await command(['run', '--help'])).toMatchObject({ status: 0, stdout: expect.stringContaining('--once') });
  expect(await command(['stauts'])).toMatchObject({ status: 2, stderr: expect.stringContaining('Did you mean status?') });
  expect(await command(['run', '--roles', 'sink'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('sources, sinks, server'),
  });
});
