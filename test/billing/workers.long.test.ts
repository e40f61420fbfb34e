import { expect, test } from 'vitest';
import { tasksOf } from '../../src/billing/worker-tasks.js';
import { addMonths, dayOf, monthOf } from '../../src/core/calendar.js';
import { gapPage } from '../../src/records/page.js';
import { at, withCard } from '../support/billing.js';
import { deploy } from '../support/deployment.js';
import { store } from '../support/intel.js';

const MONTH = addMonths(monthOf(dayOf(Date.now() / 1000)), -2);
const NEXT = addMonths(MONTH, 1);

const card = {
  currency: 'USD',
  prices: [
    { product: 'workers', per: 'task', price: 1, included: 1 },
    { product: 'workers', per: 'file', price: '0.01' },
  ],
  customers: [
    { name: 'Bank', tasks: ['bank'] },
    {
      name: 'Shop',
      tasks: [{ custom_data: { 'order.tenant': 7 } }, { custom_data: { team: 'shop' } }],
      prices: [{ product: 'workers', per: 'GB', price: '1E9' }],
    },
    { name: 'Other', tasks: [{ custom_data: { team: 'other' } }] },
  ],
};

const brief = (rows) =>
  rows.map(({ customer, product, corrects, tasks, files, amount }) =>
    [customer, product, corrects, tasks, files, amount].filter(Boolean).join(' '),
  );

test("the Workers' tasks are billed once each, to their customers, whatever retention has deleted", async () => {
  const deployment = withCard(
    await deploy(
      { worker_tasks: { labels: ['bank', 'stray'] }, worker_callback: { token: 'the-token-for-workers' } },
      { workers: 1 },
    ),
    card,
  );
  const { fleet, clock, config, run, runOnce, report, close, command, sql, rows, withBackends } = deployment;
  const [worker] = fleet.workers;
  clock.freeze(at(`${MONTH}-10T12:00`));
  const add = (given) => worker.add({ submitted: clock.now() - 60, files: 3, ...given });
  async function callBack(path, ...tasks) {
    const { url, stop } = await run();
    for (const task of tasks)
      await fetch(`${url}/callbacks/${path}?token=the-token-for-workers`, {
        method: 'POST',
        body: JSON.stringify(worker.information(task)),
      });
    await stop();
  }
  const polled = [add({ label: 'bank' }), add({ label: 'bank' }), add({ label: 'bank' }), add({ label: 'stray' })];
  add({ label: 'bank', customData: { order: { tenant: 7 } } });
  const twice = add({ customData: { team: 'other', order: { tenant: '7' } } });
  await runOnce();
  await callBack('its-other-name', ...polled, twice);
  expect(await sql('SELECT FROM worker_tasks')).toHaveLength(10);
  const [{ size }] = await sql(
    'SELECT size FROM worker_files JOIN worker_tasks USING (task_key) WHERE is_submitted AND custom_data = \'{"order": {"tenant": 7}}\'',
  );
  const wanted = [
    ...['Bank worker_files 9 0.09', 'Bank worker_tasks 3 2.00', 'Other 0.00'],
    ...[`Shop worker_bytes ${size}.00`, 'Shop worker_files 3 0.03', 'Shop worker_tasks 1 0.00'],
    ...['(unassigned) worker_files 6 0.06', '(unassigned) worker_tasks 2 1.00'],
  ];
  expect(brief(await report(MONTH, '--by', 'product'))).toEqual(wanted);

  const gap = { source: 'worker_tasks', stream: worker.name, reason: 'worker_unwatched', subject: null, detail: '' };
  await withBackends(({ database }) =>
    store(database, gapPage({ ...gap, from_time: `${MONTH}-03T00:00:00Z`, to_time: `${MONTH}-04T00:00:00Z` })),
  );
  const notes = async (month) => (await command(['billing', 'report', '--month', month])).stdout;
  expect(await notes(MONTH)).toMatch(
    /the month has 1 open gap\.[^]*1 tasks to more than one customer[^]*no customer for \(claimed twice\), label=stray/,
  );
  expect(await notes(NEXT)).not.toContain('gap');
  await sql('DELETE FROM gaps');

  Object.assign(config, { retention: '7d', intel: { active_for: '7d' } });
  await runOnce();
  await rows('lake', 'compact');
  expect(await sql('SELECT FROM worker_tasks')).toEqual([]);
  await close(MONTH);
  expect(brief(await report(MONTH, '--by', 'product'))).toEqual(wanted);
  const corrections = async () => brief((await report(NEXT, '--by', 'product')).filter(({ corrects }) => corrects));
  expect(await corrections()).toEqual([]);

  await callBack(worker.name, add({ customData: { team: 'other' } }), polled[0]);
  await runOnce();
  expect(await corrections()).toEqual([`Other worker_files ${MONTH} 3 0.03`, `Other worker_tasks ${MONTH} 1 0.00`]);
  expect(await command(['billing', 'close', '--month', addMonths(NEXT, 1)])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('has not ended'),
  });
});

test('two keys are one task only if something shows it', () => {
  const stored = (worker, worker_hostname, sha1, status = 'processed') => {
    const keyed = { task_key: `${worker}/1/100`, worker };
    return {
      snapshots: status ? [{ ...keyed, event_id: worker, status, file_count: 1, worker_hostname, custom_data: null }] : [],
      submittedFiles: sha1 ? [{ ...keyed, sha1, sha256: null, size: 5 }] : [],
      labels: [{ ...keyed, label: worker }],
    };
  };
  const labelsOf = (...all) =>
    tasksOf(Object.fromEntries(Object.keys(all[0]).map((part) => [part, all.flatMap((one) => one[part])]))).map(({ labels }) =>
      labels.join('+'),
    );
  expect(labelsOf(stored('a', 'host', 'x'), stored('b', 'host', null))).toEqual(['a+b']);
  expect(labelsOf(stored('a', null, 'x'), stored('b', 'host', 'x'), stored('c', 'host', null, 'pending'))).toEqual(['a+b+c']);
  expect(labelsOf(stored('a', 'one', 'x'), stored('b', 'two', 'x'))).toEqual(['a', 'b']);
  expect(labelsOf(stored('a', 'localhost', 'x'), stored('b', 'localhost', 'y'))).toEqual(['a', 'b']);
  expect(
    labelsOf(
      stored('a', null, null),
      stored('b', null, null),
      stored('c', null, null, null),
      stored('d', 'd', null, 'cancelled'),
    ),
  ).toEqual(['a', 'b']);
});
