import { expect, test } from 'vitest';
import { DAY } from '../../../src/core/time.js';
import { deploy } from '../../support/deployment.js';

test('the fleet is watched: each appliance is asked what it offers, and status shows what is wrong', async () => {
  const deployment = await deploy({ worker_telemetry: { retention: '1d' } }, { workers: 5 });
  const { fleet, now, config, sql } = deployment;
  const [hub, manager] = [await fleet.addHub(), await fleet.addManager()];
  const [healthy, paused, overQuota, unhealthy, gone] = fleet.workers;
  for (const worker of config.workers) worker.retry_delay = '1ms';
  for (let count = 0; count < 3; count++) healthy.add();
  healthy.server.faults.add({
    path: '/stats',
    body: '{"timeframes": ["1m", "1d"], "never_heard_of": [1, 9007199254740993]}',
    after: 1,
  });
  Object.assign(paused.state, { unavailableReason: 'paused', machineId: undefined });
  Object.assign(overQuota.state, { unavailableReason: 'quota', licenceExpires: now + 10 * DAY - 600 });
  overQuota.state.ruleSets[0].errors.push('line 3: syntax error');
  unhealthy.state.unavailableReason = 'unhealthy';
  unhealthy.server.faults.add({ path: '/sync-status', status: 404 });
  await gone.server.close();
  expect(await deployment.runOnce()).toMatchObject([{ streams: 7, failed: 0, dead_letters: 0 }]);

  expect(
    (await deployment.rows('status'))
      .filter(({ part }) => part === 'fleet')
      .map(({ name, state, detail }) => `${name} ${state} ${detail}`),
  ).toEqual([
    'worker-1 ok available, 0 queued.',
    expect.stringMatching(/^worker-2 warning paused .*licence status is NO_MACHINE_ID/),
    expect.stringMatching(/^worker-3 warning quota .*licence expires on .* in 10 days.*1 of its rule sets failed/),
    expect.stringMatching(/^worker-4 failing unhealthy \(the system is not healthy\)/),
    expect.stringMatching(/^worker-5 failing unreachable .*ECONNREFUSED/),
    'hub ok available.',
    'manager ok available.',
  ]);
  expect([paused.state.machineId, [...hub.requests, ...manager.requests].map(({ url }) => url)]).toEqual([
    undefined,
    ['/metrics', '/metrics'],
  ]);
  expect(await sql("SELECT * FROM worker_status WHERE worker IN ('worker-1', 'worker-4') ORDER BY worker")).toMatchObject([
    {
      paused: false,
      load_average: [0.5, 0.4, 0.3],
      root_space: 40.25,
      licence_status: 'VALID',
      rule_set_id: 'rules-1',
      sync_errors: [],
    },
    { rule_set_id: 'rules-1', errors: { sync_status: expect.stringContaining('404') } },
  ]);
  expect(
    await sql("SELECT timeframe FROM worker_counters WHERE worker = 'worker-1' AND name = 'files_submitted' AND value = 3"),
  ).toHaveLength(5);
  expect(
    await sql("SELECT value FROM worker_metric_totals WHERE worker = 'worker-1' AND name = 'svc_submitted_files_total'"),
  ).toEqual([{ value: 4 }]);

  const tables = ['worker_status', 'worker_counters', 'worker_metrics'];
  await deployment.withBackends(({ database }) =>
    database.script(tables.map((table) => `UPDATE ${table} SET observed_at = now() - interval '25 h'`).join(';')),
  );
  config.workers[1].tokens = { metrics: 'not-the-token' };
  expect(await deployment.command(['run', '--once'])).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/403 to GET \/metrics.*workers\[worker-2\].tokens/),
  });
  expect(
    await sql(tables.map((table) => `SELECT 1 FROM ${table} WHERE observed_at < now() - interval '1 d'`).join(' UNION ')),
  ).toEqual([]);
  expect(
    [await sql('SELECT 1 FROM worker_status'), await deployment.lake('worker_status', 'SELECT 1 FROM lake')].map(
      ({ length }) => length,
    ),
  ).toEqual([7, 14]);
  expect(await sql("SELECT value_text FROM worker_counters WHERE name = 'never_heard_of' AND timeframe = '1d'")).toEqual([
    { value_text: '9007199254740993' },
  ]);
});

test('a sample from a clock that was ahead does not hide the later ones', async () => {
  const { runOnce, sql, rows } = await deploy({ worker_telemetry: {} }, { workers: 1 });
  await runOnce();
  await sql("UPDATE worker_status SET sampled_at = sampled_at + interval '3 hours', availability = 'unreachable'");
  await runOnce();
  expect(await rows('status')).toContainEqual(expect.objectContaining({ part: 'fleet', state: 'ok' }));
});
