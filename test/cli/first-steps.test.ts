import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseEnv } from 'node:util';
import { fetch } from 'undici';
import { expect, test } from 'vitest';
import { temporaryDirectory } from '../support/backends.js';
import { command, start } from '../support/command.js';

test('the demo shows records arriving and what to try, and keeps to its own directory', async () => {
  const cwd = temporaryDirectory();
  writeFileSync(join(cwd, 'threatweir.yaml'), 'not: read');
  const demo = start(['demo'], { cwd });
  await expect.poll(() => demo.stderr).toMatch(/Try these[^]*records have arrived/);
  const [, suggested] = /^ +threatweir (--config \S+ status)$/m.exec(demo.stderr);
  expect(await command(suggested.split(' '), { cwd })).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('ExampleLocker'),
  });
  const [, submission] = /^ +threatweir (.* submit .*)$/m.exec(demo.stderr);
  expect(await command(submission.split(' '), { cwd })).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('tc_report'),
  });
  expect(await demo.stop('SIGINT')).toMatchObject({ status: 0 });

  expect(await command(['demo', '--once'], { cwd })).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^source +streams.*\nfamily_feed +5 +0/),
  });
  expect(readdirSync(cwd).sort()).toEqual(['threatweir-demo', 'threatweir.yaml']);
  expect(await command(['demo', '--once', '--dir', '.'], { cwd })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("not the demo's"),
  });
});

test('init writes a config that works against simulate', async () => {
  const cwd = temporaryDirectory();
  expect(await command(['status'], { cwd })).toMatchObject({ status: 2, stderr: expect.stringContaining('threatweir init') });
  expect(await command(['init'], { cwd })).toMatchObject({ status: 0 });
  expect(await command(['init'], { cwd })).toMatchObject({ status: 1, stderr: expect.stringContaining('--force') });
  expect(await command(['doctor'], { cwd })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('CLOUD_URL is not set'),
  });

  const simulator = start(['simulate', '--listen', '127.0.0.1:0', '--days', '1']);
  await expect.poll(() => simulator.stdout).toContain('CLOUD_PASSWORD');
  const env = parseEnv(simulator.stdout);
  const control = (path, options) =>
    fetch(`${env.CLOUD_URL}/_simulator/${path}`, {
      ...options,
      headers: { authorization: `Basic ${btoa(`${env.CLOUD_USER}:${env.CLOUD_PASSWORD}`)}` },
    });
  await control('faults', { method: 'POST', body: '{"status": 403}' });
  expect(await command(['doctor'], { cwd, env })).toMatchObject({ status: 1, stdout: expect.stringContaining('not entitled') });
  expect(await command(['migrate'], { cwd, env })).toMatchObject({ status: 0, stdout: expect.stringContaining('Applied 0001') });
  expect(await command(['run', '--once'], { cwd, env })).toMatchObject({ status: 0 });
  const { detections } = await (await control('served')).json();
  expect(detections.length).toBeGreaterThan(100);
  expect(await command(['query', 'SELECT count(*) FROM detections', '--format', 'csv'], { cwd, env })).toMatchObject({
    stdout: `count\n${detections.length}\n`,
  });
  expect(await simulator.stop()).toMatchObject({ status: 0 });
});

test('help exits 0, and bad usage exits 2', async () => {
  expect(await command(['run', '--help'])).toMatchObject({ status: 0, stdout: expect.stringContaining('--once') });
  expect(await command(['stauts'])).toMatchObject({ status: 2, stderr: expect.stringContaining('Did you mean status?') });
  expect(await command(['run', '--roles', 'sink'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('sources, sinks, server'),
  });
});
