import { readdirSync } from 'node:fs';
import { join, relative } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { DAY } from '../../src/core/time.js';
import { keysIn, stack } from '../support/backends.js';
import { deploy } from '../support/deployment.js';
import { lakeRows } from '../support/lake.js';
import { deadPort } from '../support/network.js';

test('a 429 on page 2 of 3 is waited out, with Retry-After in seconds, as a date, or absent', async () => {
  const families = ['Seconds', 'Date', 'Absent'];
  const deployment = await deploy({ family_feed: { families } });
  const { feeds, faults, cloud, now } = deployment;
  // An age would be asked for twice once our clock is 5 s past the simulator's, which stands still.
  deployment.config.sources.family_feed.start = String(now - 30 * DAY);
  const headers = [{ 'retry-after': '1' }, { 'retry-after': new Date((now + 1) * 1000).toUTCString() }, {}];
  for (const [index, name] of families.entries()) {
    feeds.family(name).scatter(2500, now - 20 * DAY, now - DAY);
    faults.add({ path: `/${name}/`, after: 1, status: 429, headers: headers[index] });
  }
  await deployment.runOnce();
  await deployment.expectDetections();
  for (const name of families) {
    const requests = cloud.requests.filter(({ url }) => url.includes(`/${name}/`));
    expect(requests.map(({ status }) => status)).toEqual([200, 429, 200, 200]);
    if (name !== 'Absent') expect(requests[2].atMs - requests[1].atMs).toBeGreaterThanOrEqual(990);
  }
});

test('a 200 that is not the document fails that family alone, and leaves its cursor where it was', async () => {
  const flaws = {
    Html: { body: '<html><body><h1>Down for maintenance</h1></body></html>' },
    Empty: { body: '{}' },
    Errors: { body: '{"errors": [{"message": "oops"}]}' },
    Cut: { damage: 'cut' },
    Truncated: { damage: 'truncate' },
  };
  const families = [...Object.keys(flaws), 'Healthy'];
  const deployment = await deploy({ family_feed: { families } }, { cloud: { retries: 1 } });
  const { feeds, faults, clock, now } = deployment;
  await deployment.runOnce();
  const cursors = () => deployment.sql("SELECT stream, cursor FROM streams WHERE stream <> 'Healthy' ORDER BY stream");
  const before = await cursors();

  clock.advance(DAY);
  for (const name of families) feeds.family(name).scatter(100, now, now + 1000);
  for (const [name, flaw] of Object.entries(flaws)) faults.add({ path: `/${name}/`, times: 100, ...flaw });
  const { status, stdout } = await deployment.command(['run', '--once', '--format', 'json']);
  expect([status, JSON.parse(stdout)]).toMatchObject([1, [{ streams: 6, failed: 5, records: 100, dead_letters: 0 }]]);
  expect(await cursors()).toEqual(before);
  expect(await deployment.sql('SELECT DISTINCT feed FROM detections')).toEqual([{ feed: 'Healthy' }]);
  expect((await deployment.rows('status'))[0]).toMatchObject({
    name: 'Html',
    state: 'failing',
    detail: expect.stringContaining('Down for maintenance'),
  });

  faults.clear();
  await deployment.runOnce();
  await deployment.expectDetections();
});

test('a sink that is stopped does not stop the other, and catches up later', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'] } }, { outage_limit: '12s' });
  deployment.feeds.family('Examplebot').scatter(100, deployment.now - DAY, deployment.now - 100);
  await deployment.command(['migrate']);
  await deployment.sql('ALTER TABLE detections RENAME TO away');
  const { status, stderr } = await deployment.command(['run', '--once']);
  expect([status, stderr]).toEqual([1, expect.stringContaining('postgres has 100 detections to go')]);
  expect(await deployment.lake('detections', 'SELECT sha1 FROM lake')).toHaveLength(100);
  await deployment.sql('ALTER TABLE away RENAME TO detections');
  await deployment.runOnce();
  await deployment.expectDetections();
  expect(await deployment.sql('SELECT * FROM dead_letters')).toEqual([]);
});

test('a row that Postgres will never take is a dead letter, and its batch goes on', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'] } });
  const family = deployment.feeds.family('Examplebot');
  family.scatter(100, deployment.now - DAY, deployment.now - 100);
  family.add(deployment.now - 5000, { fields: { priority: 66 } });
  await deployment.command(['migrate']);
  await deployment.sql('ALTER TABLE detections ADD CHECK (priority < 66)');
  await deployment.runOnce();
  expect(await deployment.sql('SELECT count(*) FROM detections')).toEqual([{ count: 100 }]);
  expect(await deployment.sql('SELECT reason, payload FROM dead_letters')).toEqual([
    { reason: expect.stringContaining('check constraint'), payload: expect.stringContaining('"priority":66') },
  ]);
});

/** Every row of every table as text, by the table's name. */
async function allRows(database) {
  const tables = await database.query("SELECT tablename FROM pg_tables WHERE schemaname = 'threatweir'");
  const texts = {};
  for (const { tablename } of tables)
    texts[tablename] = JSON.stringify(await database.query(`SELECT whole::text FROM threatweir.${tablename} AS whole`));
  return texts;
}

/** Every object as text, inflated, by its key. */
async function allObjects(objects, { data_dir }) {
  // The embedded store lists only folders below its root.
  const root = join(data_dir, 'objects');
  const onDisk = () => readdirSync(root, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const keys = stack ? await keysIn(objects, '') : onDisk().map(({ parentPath, name }) => relative(root, join(parentPath, name)));
  const texts = {};
  for (const key of keys) {
    const body = await objects.get(key);
    if (key.endsWith('.parquet')) texts[key] = `${body}${(await lakeRows(body)).flatMap(Object.values)}`;
    else texts[key] = String(key.endsWith('.gz') ? gunzipSync(body) : body);
  }
  return texts;
}

test('no secret reaches any output, row or object, at debug level', async () => {
  const password = 'hunter2-Sw0rdfish';
  const deployment = await deploy({ family_feed: { families: ['Examplebot'] } }, { log_level: 'debug', cloud: { retries: 1 } });
  const { config, faults, feeds, now, settings } = deployment;
  const basicOf = (secret) => Buffer.from(`${config.cloud.username}:${secret}`).toString('base64');
  const basic = basicOf(password);
  const secrets = [
    ...[password, settings.password].flatMap((one) => [one, basicOf(one), Buffer.from(one).toString('base64').slice(0, -4)]),
    ...(stack ? [stack.AWS_SECRET_ACCESS_KEY] : []),
  ];
  async function expectFailure(wanted, cause) {
    for (const args of [['run', '--once'], ['doctor']]) {
      const { status, stdout, stderr } = await deployment.command(args);
      expect([status, stdout + stderr]).toEqual([wanted, expect.stringContaining(cause)]);
      for (const secret of secrets) expect(stdout + stderr).not.toContain(secret);
    }
  }

  // Only a run that succeeds writes objects.
  feeds.family('Examplebot').scatter(3, now - 2 * DAY, now - DAY);
  const { status, stdout, stderr } = await deployment.command(['run', '--once']);
  expect(status, stderr).toBe(0);
  for (const secret of secrets) expect(stdout + stderr).not.toContain(secret);

  config.cloud.password = password;
  config.outage_limit = '1s';
  await expectFailure(1, 'Check cloud.username and cloud.password');
  faults.add({ times: 100, status: 500, body: `You sent Basic ${basic}, which is ${password}` });
  await expectFailure(1, 'You sent Basic [redacted], which is [redacted]');
  expect(await deployment.sql('SELECT error FROM streams')).toEqual([{ error: expect.stringContaining('which is [redacted]') }]);
  const stored = await deployment.withBackends(async ({ database, objects }) =>
    Object.entries({ ...(await allRows(database)), ...(await allObjects(objects, config)) }),
  );
  const holding = (text) => stored.filter((entry) => entry.join().includes(text)).map(([name]) => name.split('/')[0]);
  expect(holding(feeds.servable()[0].sha1)).toEqual(expect.arrayContaining(['detections', 'lake', 'raw']));
  for (const secret of secrets) expect(holding(secret), secret).toEqual([]);

  config.cloud.url = `http://127.0.0.1:${await deadPort()}`;
  await expectFailure(1, 'ECONNREFUSED');
  config.postgres = { url: `postgres://someone:${password}@127.0.0.1:${await deadPort()}/db` };
  await expectFailure(1, 'Check postgres.url');
  config.cloud.pasword = password;
  await expectFailure(2, 'cloud.pasword: unknown key. Did you mean password?');
});
