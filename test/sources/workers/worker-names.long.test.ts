import { expect, test } from 'vitest';
import { DAY } from '../../../src/core/time.js';
import { deploy } from '../../support/deployment.js';
import { file, page, pages, store, storeInBoth } from '../../support/intel.js';

const token = 'the-callback-token';

async function deployWorkers() {
  const deployment = await deploy({ worker_callback: { token }, worker_tasks: {} }, { workers: 2 });
  async function callBack(worker, path, ...tasks) {
    const { url, stop } = await deployment.run('--roles', 'server,sinks');
    const body = JSON.stringify(tasks.map((task) => worker.information(task)));
    expect((await fetch(`${url}${path}?token=${token}`, { method: 'POST', body })).status).toBe(200);
    await stop();
  }
  return { ...deployment, callBack };
}

test('a task is one under all names of its Worker, also once retention has left it only in the lake', async () => {
  const { fleet, clock, config, callBack, runOnce, rows, sql, withBackends } = await deployWorkers();
  clock.freeze(clock.now() - 20 * DAY);
  // Both Workers give the same file the same id in the same second.
  const [task] = fleet.workers.map((worker) => worker.add({ submitted: clock.now() - 60, hashes: file(1), classification: 1 }));
  await callBack(fleet.workers[0], '/callbacks', task);
  await withBackends(({ database }) => store(database, pages.listed('Emotet', file(1))));
  await rows('run', '--once', '--roles', 'sinks');
  await callBack(fleet.workers[0], '/callbacks/a-typing-error', task);
  await runOnce();
  const workers = [{ worker: 'worker-1' }, { worker: 'worker-2' }];
  for (const query of [['query'], ['lake', 'query']])
    for (const view of ['worker_tasks', 'worker_files WHERE is_submitted', 'worker_findings'])
      expect(await rows(...query, `SELECT worker FROM ${view} ORDER BY 1`), view).toEqual(workers);
  const listed = await rows('findings', 'list');
  expect([listed, await sql('SELECT FROM findings')]).toMatchObject([workers, [{}, {}]]);

  // An earlier release made the finding again under the second name.
  const twice = { ...listed[0], cursor: listed[1].cursor + 1, worker: 'a-typing-error', file_key: `${file(1).sha1}/0` };
  twice.task_key = `${twice.worker}/${task.id}/${task.submitted}`;
  await withBackends((backends) => storeInBoth(backends, page('findings', {}, [twice], 0)));
  expect(await rows('findings', 'list')).toEqual(listed);

  Object.assign(config, { retention: '7d', intel: { active_for: '7d' }, sources: {} });
  await runOnce();
  expect(await sql('SELECT FROM worker_task_snapshots')).toEqual([]);
  expect((await rows('findings', 'list')).map(({ cursor }) => cursor)).toEqual(listed.map(({ cursor }) => cursor));
  const [{ evidence }] = await rows('lookup', '--history', file(1).sha1);
  const origins = evidence.flatMap(({ source, origin, count }) => (source === 'workers' ? `${origin} ${count}` : []));
  expect(origins.sort()).toEqual(['worker-1 1', 'worker-2 1']);
});

test('a task whose report came under another name is neither lost nor cancelled when it leaves its Worker', async () => {
  const { fleet, clock, config, callBack, runOnce, command, rows, sql } = await deployWorkers();
  const [worker] = fleet.workers;
  config.workers[0].retry_delay = '1ms';
  const [early, late] = [worker.add({ submitted: clock.now() - 60 }), worker.add({ submitted: clock.now() - 60 })];
  await callBack(worker, '/callbacks/worker1', early);
  worker.server.faults.add({ path: '/task/', status: 404, times: 1000 });
  await runOnce();
  expect(await sql('SELECT subject FROM gaps')).toEqual([{ subject: `worker-1/${late.id}/${late.submitted}` }]);
  expect(await command(['gaps', 'retry', '--all'])).toMatchObject({ status: 1 });
  await callBack(worker, '/callbacks/worker1', late);
  expect(await rows('gaps', 'retry', '--all')).toMatchObject([{ outcome: 'recovered' }]);
});
