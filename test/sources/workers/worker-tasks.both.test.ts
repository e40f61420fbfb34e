import { expect, test } from 'vitest';
import { DAY, HOUR } from '../../../src/core/time.js';
import { rawPage } from '../../../src/records/page.js';
import { deploy } from '../../support/deployment.js';
import { report } from '../../support/events.js';
import { store } from '../../support/intel.js';

async function reconciler(options = {}, more = {}) {
  const deployment = await deploy({ worker_tasks: options }, { workers: 1, ...more });
  const [worker] = deployment.fleet.workers;
  deployment.config.workers[0].retry_delay = '1ms';
  const requests = (method) =>
    worker.server.requests
      .flatMap((request) => (request.method === method && /task\/(\d+)/.exec(request.url)?.[1]) || [])
      .map(Number);
  return { ...deployment, worker, requests };
}

test('each task ends as a report, a cancellation or a gap, and one bad report holds no other up', async () => {
  const { worker, requests, clock, now, runOnce, command, rows, sql, withBackends } = await reconciler();
  worker.add({ submitted: now - 100, processedAt: now - 5, customData: { case: 7 } });
  worker.add({ submitted: now - 90, processedAt: now - 80 });
  const unsaved = worker.add({ unsaved: true });
  worker.add({ submitted: now - DAY + 30, processedAt: Infinity });
  worker.add({ processedAt: now + 30 });
  worker.add({ submitted: now - 1790 });
  worker.server.faults.add({ path: '/task/6', status: 500, times: 1000 });
  expect(await command(['run', '--once'])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('500 to GET /api/scale/v1/task/6'),
  });
  expect([...new Set(requests('GET'))].sort()).toEqual([1, 2, 3, 6]);

  worker.server.faults.clear();
  worker.server.requests.length = 0;
  unsaved.unsaved = false;
  clock.advance(60);
  expect(await runOnce()).toMatchObject([{ gaps: 1, dead_letters: 0 }]);
  expect(requests('GET').sort()).toEqual([3, 4, 5, 6]);
  expect(await sql('SELECT task_id, status, custom_data FROM worker_tasks ORDER BY task_id')).toEqual([
    { task_id: 1, status: 'processed', custom_data: { case: 7 } },
    ...[
      [2, 'processed'],
      [3, 'processed'],
      [4, 'cancelled'],
      [5, 'processed'],
    ].map(([task_id, status]) => ({ task_id, status, custom_data: null })),
  ]);
  expect(await sql('SELECT source, stream, reason, subject FROM gaps')).toEqual([
    { source: 'worker_tasks', stream: 'worker-1', reason: 'report_expired', subject: `worker-1/6/${now - 1790}` },
  ]);
  expect([await runOnce(), requests('DELETE')]).toMatchObject([[{ records: 0, gaps: 0 }], []]);

  expect(await command(['gaps', 'retry', '--all'])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('no longer has the report'),
  });
  // Stands for a callback that came late.
  const body = Buffer.from(JSON.stringify(report(6, undefined, { submitted: now - 1790, processed: now })));
  await withBackends(({ database }) => store(database, rawPage('worker_report', { worker: 'worker-1' }, body)));
  expect(await rows('gaps', 'retry', '--all')).toMatchObject([{ outcome: 'recovered' }]);
});

test('an outage longer than the retention is a gap, and a reinstalled Worker counts from 1 again', async () => {
  const { worker, clock, now, runOnce, sql } = await reconciler({ report_retention: '30m' });
  worker.add();
  await runOnce();
  clock.advance(2 * HOUR);
  worker.reinstall();
  worker.add();
  await runOnce();
  expect(await sql('SELECT task_key FROM worker_tasks ORDER BY submitted')).toEqual([
    { task_key: `worker-1/1/${now}` },
    { task_key: `worker-1/1/${now + 2 * HOUR}` },
  ]);
  const [gap, ...others] = await sql('SELECT reason, from_time, to_time FROM gaps');
  expect([gap.reason, others]).toEqual(['worker_unwatched', []]);
  expect(gap.from_time / 1000).toBeCloseTo(now, -1);
  expect(gap.to_time / 1000).toBeCloseTo(now + 1.5 * HOUR, -1);
});

test('labels, report options and deletion work, under the wire names of a real deployment', async () => {
  const options = { labels: ['mail', 'web'], report_type: 'large', view: 'extended', delete_when_stored: true };
  const { worker, requests, runOnce, sql } = await reconciler(options, {
    simulator: { pathWord: 'tiscale' },
    wire_names: { path_word: 'tiscale' },
  });
  for (const label of ['mail', 'Token web', 'not ours', undefined]) worker.add({ label });
  worker.add({ label: 'mail', unsaved: true });
  await runOnce();
  expect(await sql('SELECT task_id, label FROM worker_tasks ORDER BY task_id')).toEqual([
    { task_id: 1, label: 'mail' },
    { task_id: 2, label: 'web' },
  ]);
  expect(worker.server.requests.map(({ url }) => url)).toContain('/api/tiscale/v1/task/1?report_type=large&view=extended');
  expect(requests('DELETE').sort()).toEqual([1, 2]);
  expect(await runOnce()).toMatchObject([{ records: 0, gaps: 0 }]);
});

test('a 200 that is no task is asked for again, and neither bad reports nor a refused deletion starve the rest', async () => {
  const { worker, command, sql } = await reconciler({ delete_when_stored: true });
  for (let count = 0; count < 30; count++) worker.add();
  worker.server.faults.add({ path: '/task/', body: '{}', times: 20 });
  expect(await command(['run', '--once'])).toMatchObject({ status: 1, stdout: expect.stringContaining('not a task') });
  worker.server.requests.length = 0;
  worker.server.faults.add({ path: '/task/', after: 30, status: 403, times: 1000 });
  expect(await command(['run', '--once'])).toMatchObject({ status: 1, stdout: expect.stringContaining('403 to DELETE') });
  expect(worker.server.requests[1].url).toMatch(/task\/2[1-4]$/);
  expect(await sql('SELECT task_id FROM worker_tasks')).toHaveLength(30);
});

test('a task that its Worker lists under both forms of its label is fetched and deleted once', async () => {
  const { worker, requests, runOnce, sql } = await reconciler({ labels: ['mail'], delete_when_stored: true });
  const body = JSON.stringify([worker.information(worker.add({ label: 'mail' }))]);
  worker.server.faults.add({ path: 'token=Token', body });
  await runOnce();
  expect(await sql('SELECT task_id, label FROM worker_tasks')).toEqual([{ task_id: 1, label: 'mail' }]);
  expect([requests('GET'), requests('DELETE')]).toEqual([[1], [1]]);
});

test('a task that is listed with a bad time of processing is fetched', async () => {
  const { worker, now, runOnce, sql } = await reconciler();
  const { id } = worker.add({ submitted: now - 10 });
  const body = JSON.stringify([{ task_id: id, submitted: now - 10, processed: now * 1000 }]);
  worker.server.faults.add({ path: '/task', status: 200, body });
  expect(await runOnce()).toMatchObject([{ dead_letters: 0 }]);
  expect(await sql('SELECT status FROM worker_tasks')).toEqual([{ status: 'processed' }]);
});
