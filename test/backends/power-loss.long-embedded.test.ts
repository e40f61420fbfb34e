import { cpSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { freshDatabase, open, temporaryDirectory } from '../support/backends.js';
import { spawn } from '../support/command.js';
import { deploy } from '../support/deployment.js';
import { afterPowerLoss } from '../support/synced-disk.cjs';

test.runIf(process.platform === 'linux')('after a power loss the database, its topics and the archive are whole', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'] } }, { blank: true });
  deployment.feeds.family('Examplebot').add(deployment.now - 100, { count: 30 });
  const { data_dir } = deployment.config;
  const [disk, synced, written] = [temporaryDirectory(), temporaryDirectory(), temporaryDirectory()];
  const file = join(temporaryDirectory(), 'threatweir.yaml');
  writeFileSync(file, stringify(deployment.config));
  const env = { SYNCED_DISK: disk, NODE_OPTIONS: `--require "${resolve('test/support/synced-disk.cjs')}"` };

  // Without the sinks, the events are still in the topics when the power fails.
  const running = spawn(['--config', file, 'run', '--roles', 'sources'], { env });
  await running.logged('Started');
  const state = async (database) => ({
    late: await database.query("SELECT to_regclass('public.late')::text AS name"),
    batches: await database.query('SELECT id FROM topic_batches ORDER BY id'),
    checkpoints: await database.query('SELECT stream FROM streams WHERE cursor IS NOT NULL'),
  });
  const stateIn = async (directory) => {
    const backends = await open({ data_dir: directory });
    return state(backends.database).finally(() => backends.close());
  };
  await expect.poll(async () => (await stateIn(data_dir)).checkpoints).toHaveLength(1);
  // What came before a checkpoint must be in the tables' files, and what came after it in the write-ahead log.
  await deployment.sql('CHECKPOINT');
  await deployment.sql("CREATE TABLE public.late AS SELECT 'committed' AS value");
  const before = await stateIn(data_dir);
  expect(before.batches).not.toEqual([]);
  await running.stop('SIGKILL');
  expect(statSync(join(data_dir, 'postgres')).mode & 0o077).toBe(0);
  afterPowerLoss(disk, data_dir, synced);

  // A disk may also have kept writes that were not synced: here, all of them but those to the write-ahead log.
  cpSync(join(data_dir, 'postgres'), join(written, 'postgres'), { recursive: true });
  rmSync(join(written, 'postgres/pg_wal'), { recursive: true });
  cpSync(join(synced, 'postgres/pg_wal'), join(written, 'postgres/pg_wal'), { recursive: true });
  expect(await stateIn(written)).toEqual(before);

  rmSync(data_dir, { recursive: true });
  cpSync(synced, data_dir, { recursive: true });
  expect(await stateIn(data_dir)).toEqual(before);
  await deployment.rows('run', '--once', '--roles', 'sinks');
  await deployment.expectDetections();
  expect(await deployment.command(['audit'])).toMatchObject({ status: 0 });
});

test('a lock file that a power loss left empty does not keep the database shut', async () => {
  const { data_dir } = await freshDatabase({ own: true });
  writeFileSync(join(data_dir, 'postgres/postmaster.pid'), '');
  const { database } = await open({ data_dir });
  expect(await database.query('SHOW fsync')).toEqual([{ fsync: 'on' }]);
});
