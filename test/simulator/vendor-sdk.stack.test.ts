import { readFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import * as scenarios from '../../src/simulator/populate.js';
import { start } from '../support/command.js';
import { deploy } from '../support/deployment.js';
import { certificate } from '../support/network.js';
import { fileOf, python } from '../support/validators.js';

test("the vendor's SDK works against `simulate`, and it and threatweir find each other's labelled tasks", async () => {
  const { files } = await certificate();
  // The last hour of the steady flow may be empty.
  const { populate } = scenarios;
  vi.spyOn(scenarios, 'populate').mockImplementation((simulator, scenario) => {
    populate(simulator, scenario);
    simulator.notifications.timeline.add(simulator.clock.now() - 60, { count: 4 });
  });
  const simulator = start([
    ...['simulate', '--listen', '127.0.0.1:0', '--days', '1', '--per-hour', '60', '--workers', '1'],
    ...['--wire-names', 'reversinglabs', '--tls-cert', files.cert, '--tls-key', files.key],
  ]);
  await expect.poll(() => simulator.stdout + simulator.stderr).toMatch(/WORKER_TOKEN|error/i);
  expect(simulator.stdout, simulator.stderr).toContain('CLOUD_URL=https://127.0.0.1:');
  const printed = Object.fromEntries(simulator.stdout.split('\n').map((line) => line.split('=')));

  const { config, rows, runOnce, sql } = await deploy(
    { worker_tasks: { labels: ['mail'] } },
    {
      wire_names: parse(readFileSync('examples/reversinglabs.yaml', 'utf8')).wire_names,
      cloud: { url: printed.CLOUD_URL, tls: { ca: files.cert } },
    },
  );
  config.workers = [{ name: 'worker-1', url: printed.WORKER_1_URL, token: printed.WORKER_TOKEN }];
  const [{ task_url }] = await rows('worker', 'submit', fileOf('ours.bin', 'ours'), '--label', 'mail');
  const ours = Number(task_url.split('/').at(-1));

  const url = 'http://files.example/c';
  const settings = { ...printed, ca: files.cert, url, now: Math.floor(Date.now() / 1000) };
  const { feeds, urls, deletion, account, worker } = await python('vendor-sdk.py', JSON.stringify(settings));

  expect(feeds.map((entries) => entries.filter(({ sha1 }) => sha1).length)).toEqual([5, 5]);
  expect((await rows('url', 'report', url))[0]).toMatchObject({ sha1: urls.report.sha1, requested_url: url });
  expect(urls.reports).toMatchObject([urls.report, { requested_url: 'http://shared.example/' }]);
  expect(urls.files.length).toBeGreaterThan(1);
  expect(urls.files.map(({ sha1 }) => sha1)).toEqual((await rows('url', 'files', url)).map(({ sha1 }) => sha1));
  expect(urls.latest.length).toBeGreaterThan(3);
  expect(urls.since).toEqual(expect.arrayContaining(urls.latest.slice(0, 4)));
  expect(deletion).toEqual({
    single: 200,
    bulk: { deleted_hashes: ['b'.repeat(40)], unknown_hashes: ['0'.repeat(40)], forbidden_hashes: ['f'.repeat(40)] },
  });
  expect(account).toMatchObject({
    daily: { usage_report: expect.any(Array) },
    monthly: { usage_reports: [{ month: '2026-01' }, { month: '2026-02' }] },
    ranges: { usage_reports: [{ products: ['TCA-0201 File Download'] }] },
    rules: { number_of_active_rulesets: 3 },
    quotas: { limits: { length: 3 } },
    company: { user_count: 8 },
    users: { length: 8 },
    changed: { enabled: false },
    user: { username: 'u/example/sdk', enabled: false },
    reset: { password: expect.any(String) },
    licences: { length: 2 },
    limit: { limit: 6 },
    user_limits: [{ limit: 6 }],
    deleted: 204,
    licence_limits: [{ limit: 100_000 }],
    alerts: [{ product_id: 'TCA-0101' }],
  });

  const theirs = worker.full.task_id;
  expect(worker).toMatchObject({
    full: { custom_data: { case: 7 } },
    labelled: [{ task_id: ours }, { task_id: theirs }],
    deleted: [200, 200],
    rules: { id: 'rules-1' },
  });
  expect([worker.full, worker.summary].map(({ tc_report }) => 'indicators' in tc_report[0])).toEqual([true, false]);
  await runOnce();
  expect(await sql('SELECT task_id, label FROM worker_tasks ORDER BY task_id')).toEqual(
    [ours, theirs].map((task_id) => ({ task_id, label: 'mail' })),
  );
  expect(await simulator.stop()).toMatchObject({ status: 0 });
});
