// Each scenario is a state in which a command or a route could claim that all is well.
import { connect } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { DirectoryObjects } from '../../src/backends/objects/directory.js';
import { S3Objects } from '../../src/backends/objects/s3.js';
import { Failure } from '../../src/core/failure.js';
import { DAY, MINUTE } from '../../src/core/time.js';
import { RawArchive } from '../../src/pipeline/publishing/archive.js';
import { stack } from '../support/backends.js';
import { deployFamily } from '../support/feed.js';
import { API_TOKEN, ask } from '../support/http.js';
import { file, pages } from '../support/intel.js';
import { tableIds } from '../support/tables.js';

const Store = stack ? S3Objects : DirectoryObjects;

function skipAhead(seconds) {
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + seconds * 1000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
}

/** Has `read` look at each key before the store does, until the function that this returns is called. */
function beforeEachRead(read) {
  const { get } = Store.prototype;
  const spy = vi.spyOn(Store.prototype, 'get').mockImplementation(async function (key, range) {
    read(key);
    return get.call(this, key, range);
  });
  onTestFinished(() => spy.mockRestore());
  return () => spy.mockRestore();
}

/** Its table has a merged date with 50 rows, and 100 rows in a file of lake/. */
async function deployTable(more) {
  const deployment = await deployFamily(more);
  deployment.feeds.family('Examplebot').add(deployment.now - 2 * DAY, { count: 50 });
  deployment.arrive();
  await deployment.runOnce();
  await deployment.rows('lake', 'compact');
  return Object.assign(deployment, { tableRows: async () => (await deployment.objects(tableIds)).length });
}

test('a table that has lost any part fails status, and the next run mends it', async () => {
  const { keys, deleteObjects, troubles, runOnce, tableRows, command } = await deployTable();
  const parts = [/data\/.*parquet$/, /sources\.json$/, /\d\d\.avro$/, /list\.avro$/, /\.index$/, /metadata\//];
  for (const pick of [...parts.map((part) => (all) => all.filter((key) => part.test(key))), (all) => all.slice(-1)]) {
    const lost = pick(await keys('iceberg/detections/'));
    await deleteObjects(lost);
    expect(await troubles(), lost[0]).toEqual([expect.stringMatching(/^tables detections: /)]);
    expect(await command(['lake', 'status', '--check']), lost[0]).toMatchObject({ status: 1 });
    await runOnce();
    expect([await tableRows(), await troubles()], lost[0]).toEqual([150, []]);
  }
});

test('a running pipeline mends a table without being asked', async () => {
  const { keys, deleteObjects, run, tableRows } = await deployTable({ lake: { flush_age: '200ms' } });
  await run('--roles', 'sinks');
  await deleteObjects(await keys('iceberg/detections/data/'));
  await expect.poll(tableRows, { timeout: 60_000, interval: 1000 }).toBe(150);
});

test('a table that has lost rows is not well until they are restored', async () => {
  const { keys, deleteObjects, troubles, tableRows, runOnce, rows } = await deployTable();
  await deleteObjects((await keys('lake/detections/')).slice(-1));
  await rows('lake', 'compact');
  expect(await troubles()).toEqual([expect.stringContaining('audit --repair')]);
  await runOnce();
  expect([await tableRows(), await troubles()]).toEqual([150, []]);
});

test('a database that is behind the archive answers no read until it has caught up', async () => {
  const { arrive, runOnce, sql, command, run, troubles } = await deployFamily();
  arrive(5);
  await runOnce();
  const { sha1 } = file(1);
  const commands = [
    ['lookup', sha1],
    ['export', '--format', 'csv'],
    ['billing', 'report', '--month', '2026-01'],
    ['allow', 'list'],
    ['gaps', 'list'],
    ['query', 'SELECT 1'],
  ];
  async function expectCommandsToRefuse(reason) {
    for (const args of commands)
      expect(await command(args), args[0]).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining(reason) });
    expect(await troubles()).toContainEqual(expect.stringContaining(reason));
  }
  // A backup has an earlier serial.
  await sql('UPDATE deployments SET last_serial = last_serial - 1, stored_serial = stored_serial - 1');
  await expectCommandsToRefuse('older than the archive');
  await sql('DROP SCHEMA threatweir CASCADE');
  await command(['migrate']);
  await expectCommandsToRefuse('did not know this archive');

  const { url } = await run('--roles', 'server');
  await expectCommandsToRefuse('did not know this archive');
  const statusOf = async (path) => (await ask(url + path)).status;
  const reads = [`/v1/lookup?q=${sha1}`, '/v1/export/csv', '/v1/billing/months', '/v1/findings', '/taxii2/', '/v1/console/gaps'];
  for (const path of reads) expect(await statusOf(path), path).toBe(503);
  expect(await (await ask(url + reads[0])).text()).toContain('did not know this archive');
  for (const path of ['/', '/metrics', '/healthz']) expect(await statusOf(path), path).toBe(200);
  for (const panel of ['health', 'sources']) await expect.poll(() => statusOf(`/v1/console/${panel}`)).toBe(200);

  await command(['replay']);
  for (const path of reads) await expect.poll(() => statusOf(path), { message: path }).toBe(200);
  expect(await command(['query', 'SELECT 1'])).toMatchObject({ status: 0, stderr: '' });

  beforeEachRead(() => {
    throw new Failure('unavailable', 'The store is down');
  });
  expect(await command(['query', 'SELECT 1'])).toMatchObject({ status: 0, stderr: expect.stringContaining('The store is down') });
});

test('a poll that hangs is stalled once it has missed two more', async () => {
  const { arrive, runOnce, cloud, run, troubles, sql } = await deployFamily({ schedule: '* * * * *' });
  arrive(5);
  await runOnce();
  cloud.faults.add({ delay_ms: 600_000, times: 100 });
  await run();
  await expect.poll(() => cloud.faults.triggered).toBeGreaterThan(0);
  expect(await troubles()).toEqual([]);
  skipAhead(2 * MINUTE + 5);
  expect(await troubles()).toEqual([expect.stringContaining('is not moving')]);
  await sql('UPDATE streams SET succeeded_at = NULL');
  expect(await troubles()).toEqual([expect.stringContaining('is not moving')]);
});

test('a client that hangs up is no error of ours', async () => {
  const token = 'the-token-for-workers';
  const { run } = await deployFamily({ workers: 1, sources: { worker_callback: { token } } });
  const running = await run('--roles', 'server');
  const { hostname, port } = new URL(running.url);
  async function hangUp(request, bearer, rest) {
    const socket = connect(Number(port), hostname);
    socket.write(`${request} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer ${bearer}\r\n${rest}`);
    await ask(`${running.url}/healthz`);
    socket.resetAndDestroy();
  }
  const halfBody = 'content-type: application/json\r\ncontent-length: 100\r\n\r\n{"a';
  await ask(`${running.url}/v1/export/csv`);
  await hangUp('POST /v1/lookup', API_TOKEN, halfBody);
  for (const format of ['csv', 'stix']) await hangUp(`GET /v1/export/${format}`, API_TOKEN, '\r\n');
  await hangUp('POST /callbacks', token, halfBody);
  expect(await running.logged('A callback was refused')).toMatchObject({ error: expect.stringContaining('hung up') });
  await running.stop();
  expect(running.logs().filter(({ level }) => level === 'error')).toEqual([]);
});

test.each([[['replay']], [['run', '--once', '--roles', 'sinks']]])('%j goes on from where it was stopped', async (args) => {
  const { objects, config, command, sql, lake, rows } = await deployFamily({ lake: { flush_mb: 1 } });
  const keyOf = (index) => `raw/family_feed/dt=2026-03-01/0000${10 + index}000-a.gz`;
  await objects(async (store) => {
    const archive = new RawArchive(store);
    for (let index = 0; index < 24; index++) {
      const listed = Array.from({ length: 200 }, (_, more) => pages.listed('Examplebot', file(200 * index + more)));
      const set = { source: 'family_feed', stream: index < 2 ? 'Early' : 'Late', pages: listed, cursor: { index } };
      await archive.store(keyOf(index), set);
      await archive.markPublished(keyOf(index));
    }
  });
  config.audit = { history: '1d' };
  const mend = beforeEachRead((key) => {
    if (key === keyOf(23)) throw new Failure('forbidden', 'Killed');
  });
  expect(await command(args)).toMatchObject({ status: 1, stderr: expect.stringContaining('Killed') });
  mend();

  const read = new Set();
  beforeEachRead((key) => read.add(key));
  await rows(...args);
  expect([read.has(keyOf(0)), read.has(keyOf(23))]).toEqual([false, true]);
  expect(await sql('SELECT stream, cursor, records FROM streams ORDER BY 1')).toEqual([
    { stream: 'Early', cursor: { index: 1 }, records: 400 },
    { stream: 'Late', cursor: { index: 23 }, records: 4400 },
  ]);
  const count = 'SELECT count(*)::int AS count FROM';
  expect([await sql(`${count} detections`), await lake('detections', `${count} lake`)].flat()).toEqual([
    { count: 4800 },
    { count: 4800 },
  ]);
  expect(await rows('replay')).toMatchObject([{ objects: 24, events: 4800 }]);
  expect(read.has(keyOf(0))).toBe(true);
});
