import { gzipSync } from 'node:zlib';
import { request } from 'undici';
import { expect, test, vi } from 'vitest';
import { RawArchive } from '../../../src/pipeline/publishing/archive.js';
import { BodyReader } from '../../../src/server/callback-body.js';
import { keysIn } from '../../support/backends.js';
import { deploy } from '../../support/deployment.js';
import { report, reportedFile } from '../../support/events.js';

const token = 'the-callback-token';

async function receiver({ callback, sources, ...more } = {}) {
  const deployment = await deploy({ worker_callback: { token, ...callback }, ...sources }, more);
  const running = await deployment.run('--log-level', 'debug');
  async function send(path, content, { method = 'POST', headers = { authorization: `Bearer ${token}` } } = {}) {
    const body = typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content);
    const answer = await request(running.url + path, { method, headers, body });
    await answer.body.dump();
    return answer.statusCode;
  }
  return { ...deployment, running, send };
}

test('every form of callback is taken, with its token in any of four places, and none without', async () => {
  const api = 'the-token-for-the-api';
  const { send, running, sql, lake } = await receiver({ server: { listen: '127.0.0.1:0', api_tokens: [api] } });
  const as = (authorization, type) => ({ headers: { authorization, 'content-type': type } });
  const accepted = [
    await send('/callbacks/one', report(7), as(`Bearer ${token}`, 'application/json')),
    await send('/callbacks/one', gzipSync(JSON.stringify(report(7))), as(`Token ${token}`, 'application/octet-stream')),
    await send('/callbacks/two', report(7, [reportedFile(2)]), {
      ...as(`Basic ${btoa(`anyone:${token}`)}`, 'not a type'),
      method: 'PUT',
    }),
    await send(
      `/callbacks/one/?token=${token}`,
      [report(8, reportedFile(1)), report(9, null)],
      as(undefined, 'application/x-www-form-urlencoded'),
    ),
    await send(
      '/callbacks',
      `\ufeff${JSON.stringify(report(10, undefined, { worker_hostname: 'three' }))}`,
      as(`bearer ${token}`, 'multipart/form-data'),
    ),
    await send('/callbacks/one', { something: 'new' }),
    await send('/callbacks', report(11)),
  ];
  expect(accepted).toEqual(accepted.map(() => 200));
  const gzip = gzipSync(JSON.stringify(report(12)));
  expect([
    await send('/callbacks/one', report(12), as(undefined)),
    await send('/callbacks/one?token=wrong', report(12), as(`Bearer ${api}`)),
    await send('/callbacks/one', '{"task_id": 12'),
    await send('/callbacks/one', ''),
    await send('/callbacks/one', gzip.subarray(0, gzip.length >> 1)),
    await send('/callbacks/one', '['.repeat(100_000)),
    (await request(`${running.url}/metrics`, as(`Bearer ${token}`))).statusCode,
  ]).toEqual([401, 401, 400, 400, 400, 413, 401]);

  const { status, stderr } = await running.stop();
  expect([status, stderr.includes(token)]).toEqual([0, false]);
  const select = "SELECT concat_ws(' ', worker, task_id, status, file_count) AS task FROM";
  const tasks = ['one 7 processed 1', 'one 8 processed 1', 'one 9 pending 0', 'three 10 processed 1', 'two 7 processed 1'].map(
    (task) => ({ task }),
  );
  expect(await sql(`${select} worker_tasks ORDER BY 1`)).toEqual(tasks);
  expect(await lake('worker_tasks', `${select} lake ORDER BY 1`)).toEqual(tasks);
  expect(await sql('SELECT source, reason, payload FROM dead_letters ORDER BY reason')).toMatchObject([
    { source: 'worker_callback', reason: expect.stringContaining("Not a task's report"), payload: '{"something":"new"}' },
    { reason: expect.stringContaining('/callbacks/{worker}') },
  ]);
});

test('a report of 10,000 files and 5 MB is stored whole, and what Postgres cannot hold is cleaned', async () => {
  const { send, running, sql, lake, withBackends } = await receiver();
  const files = Array.from({ length: 10_000 }, (_, index) => ({ ...reportedFile(index % 9000), metadata: 'x'.repeat(400) }));
  const custom_data = { ticket: 'T-1', large: 'y'.repeat(1_200_000), 'key\0': 'half\ud800' };
  const body = JSON.stringify(
    report(1, [reportedFile('odd', undefined, { file_name: 'nul\0.exe' }), ...files], { custom_data }),
  ).replace('"T-1"', '12345678901234567890');
  expect([body.length > 5e6, await send('/callbacks/one', body)]).toEqual([true, 200]);
  await running.stop();

  expect(await sql('SELECT count(*), min(file_name) FILTER (WHERE is_submitted) AS name FROM worker_files')).toEqual([
    { count: 10_001, name: 'nul\ufffd.exe' },
  ]);
  expect(await lake('worker_files', 'SELECT count(DISTINCT file_key)::int AS files, count(*)::int AS rows FROM lake')).toEqual([
    { files: 10_001, rows: 10_001 },
  ]);
  const [task] = await sql('SELECT custom_data, raw_ref FROM worker_tasks');
  expect(task.custom_data).toEqual({ ticket: 12345678901234567890n, large: custom_data.large, 'key\ufffd': 'half\ufffd' });
  const { pages } = await withBackends(({ objects }) => new RawArchive(objects).read(task.raw_ref.split('#')[0]));
  expect(String(pages[0].body) === body).toBe(true);
});

test('a report past the limit gets 413, and past the bytes in flight 503, while small ones still get through', async () => {
  const { send, running, withBackends } = await receiver({ callback: { max_report_mb: 4, max_in_flight_mb: 4 } });
  const padded = (id, bytes) => JSON.stringify(report(id)).padEnd(bytes);
  expect(await send('/callbacks/one', padded(1, 4_000_001))).toBe(413);
  expect(await send('/callbacks/one', gzipSync(Buffer.alloc(500_000_000), { level: 1 }))).toBe(413);
  expect(await withBackends(({ objects }) => keysIn(objects, 'raw/'))).toEqual([]);

  let finish;
  async function* slowBody() {
    yield padded(2, 3_900_000);
    await new Promise((resolve) => (finish = resolve));
  }
  const address = `${running.url}/callbacks/one?token=${token}`;
  const read = vi.spyOn(BodyReader.prototype, 'read');
  const slow = request(address, { method: 'POST', body: slowBody() });
  // Until the server has read all that, it is the slow upload that another one could push past the limit.
  await expect.poll(() => finish && read.mock.contexts[0].inFlight).toBe(3_900_000);
  const large = () => request(address, { method: 'POST', body: padded(3, 2_000_000) });
  await expect.poll(large, { interval: 500 }).toMatchObject({ statusCode: 503, headers: { 'retry-after': '5' } });
  expect(await send('/callbacks/one', padded(4, 300_000))).toBe(200);
  finish();
  expect([(await slow).statusCode, (await large()).statusCode]).toEqual([200, 200]);

  // An upload that never ends does not keep the process from stopping.
  finish = undefined;
  request(address, { method: 'POST', body: slowBody() }).catch(() => {});
  await expect.poll(() => finish).toBeDefined();
  expect(await running.stop()).toMatchObject({ status: 0 });
});

test('a callback that names only its host joins the task that the reconciler fetched, and does not wait for the database', async () => {
  const deployment = await deploy({ worker_callback: { token }, worker_tasks: {} }, { workers: 2 });
  const [worker] = deployment.fleet.workers;
  worker.add();
  await deployment.runOnce();
  const running = await deployment.run('--roles', 'server,sinks');
  worker.callback = { url: `${running.url}/callbacks?token=${token}` };
  worker.add();
  await deployment.withBackends(({ database }) =>
    database.transaction(async (sql) => {
      await sql.script('LOCK threatweir.streams');
      await worker.sendCallbacks();
    }),
  );
  await running.stop();
  await deployment.runOnce();
  expect(await deployment.sql('SELECT worker, count(*) FROM worker_tasks GROUP BY 1')).toEqual([
    { worker: worker.name, count: 2 },
  ]);
  expect(await deployment.sql('SELECT FROM worker_files')).toHaveLength(
    worker.history.flatMap((task) => worker.files(task)).length,
  );
});
