import { mkdirSync, rmdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { DAY } from '../../src/core/time.js';
import { freshDatabase, open, temporaryDirectory } from '../support/backends.js';
import { deploy } from '../support/deployment.js';
import { copyTemplate } from '../support/shared-database.js';

test('a second run is refused, and the successor of a killed one is not', async () => {
  const deployment = await deploy({}, { own: true });
  const first = await deployment.spawnRun();
  expect(await deployment.command(['run', '--once'])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('already running'),
  });
  await first.stop('SIGKILL');
  expect(await deployment.runOnce()).toEqual([]);
});

test('run starts while another command owns the database, and takes over when that ends', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'], schedule: '* * * * * *' } }, { own: true });
  const running = await deployment.withBackends(async ({ database }) => {
    await database.query('SELECT 1');
    return deployment.run();
  });
  deployment.feeds.family('Examplebot').add(deployment.now - 100, { count: 3 });
  await expect.poll(() => deployment.rows('query', 'SELECT count(*) FROM detections')).toEqual([{ count: 3 }]);
  expect(await running.stop()).toMatchObject({ status: 0 });
  await deployment.expectDetections();
});

test('a data directory may lie deeper than the path of a socket may be long', async () => {
  const settings = { data_dir: join(temporaryDirectory(), 'deep'.repeat(40)) };
  copyTemplate(settings.data_dir);
  const [owner, client] = [await open(settings), await open(settings)];
  await owner.database.script('CREATE TABLE public.shared AS SELECT 1 AS n');
  expect(await client.database.query('SELECT n FROM shared')).toEqual([{ n: 1 }]);
});

test('the embedded topics are trimmed once both sinks have read them', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'] } });
  deployment.feeds.family('Examplebot').scatter(1500, deployment.now - DAY, deployment.now - 100);
  await deployment.rows('run', '--once', '--roles', 'sources');
  expect(await deployment.sql('SELECT id FROM topic_batches')).not.toEqual([]);
  await deployment.runOnce();
  expect(await deployment.sql('SELECT id FROM topic_batches')).toEqual([]);
});

test.for([
  ['after a statement', (database) => database.query('INSERT INTO kept VALUES (2)')],
  ['within a statement', (database) => database.query('INSERT INTO kept SELECT generate_series(1, 1000000)')],
  ['at a commit', (database) => database.transaction((sql) => sql.query('INSERT INTO kept VALUES (2)'))],
])('a database that has crashed %s, as on a full disk, is opened again with what it had', async ([, write]) => {
  const { data_dir } = await freshDatabase({ own: true });
  const { database } = await open({ data_dir });
  await database.script('CREATE TABLE kept AS SELECT 1 AS value');
  // The write-ahead log cannot make its next file where a directory has the name.
  const [{ pid }] = await database.query('SELECT pg_backend_pid() AS pid, pg_switch_wal()');
  const obstacle = join(data_dir, `postgres/pg_wal/xlogtemp.${pid}`);
  mkdirSync(obstacle);
  await expect(write(database)).rejects.toThrow('pg_wal');
  await expect(database.query('SELECT 1')).rejects.toThrow(/does not open: .*pg_wal/);
  rmdirSync(obstacle);
  expect(await database.query('SELECT value FROM kept')).toEqual([{ value: 1 }]);
});

test('a statement cannot pass for a crash', async () => {
  const { database } = await open(await freshDatabase({ own: true }));
  const line = '2026-01-01 00:00:00.000 UTC [42] PANIC:  not so';
  await expect(database.query('SELECT $1::text::int', [`\n${line}\r${line}`])).rejects.toMatchObject({
    cause: { code: '22P02' },
  });
});
