// A statement that would never end. Most of these tests reopen PGlite, which takes too long for the embedded suite.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deploy } from '../support/deployment.js';

const ENDLESS = 'SELECT count(*) FROM generate_series(1, 100000) AS a, generate_series(1, 10000000) AS b';

test('on PGlite a runaway query ends at its limit or with its client, and the pipeline loses nothing', async () => {
  const embedded = { postgres: undefined, kafka: undefined, s3: undefined };
  const deployment = await deploy({ family_feed: { families: ['Examplebot'], schedule: '* * * * * *' } }, embedded);
  const running = await deployment.spawnRun();
  const spills = join(deployment.config.data_dir, 'postgres/base/pgsql_tmp');
  const spilled = () => (existsSync(spills) ? readdirSync(spills) : []);
  let added = 0;
  async function expectProgress() {
    deployment.feeds.family('Examplebot').add(deployment.clock.now() - 1, { count: 3 });
    deployment.clock.advance(120);
    added += 3;
    await expect.poll(() => deployment.rows('query', 'SELECT count(*) FROM detections')).toEqual([{ count: added }]);
    expect(spilled()).toEqual([]);
  }
  async function startRunaway() {
    const query = deployment.spawn('query', '--timeout', '1h', ENDLESS);
    await expect.poll(spilled).not.toEqual([]);
    return query;
  }

  await expectProgress();
  expect(await deployment.command(['query', '--timeout', '1s', 'SELECT pg_sleep(3600)'])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/time limit.*--timeout/),
  });
  await expectProgress();

  const interrupted = await startRunaway();
  await interrupted.stop('SIGINT');
  expect(interrupted.fatalSignal()).toBe('SIGINT');
  await expectProgress();
  expect(await running.stop()).toMatchObject({ status: 0 });
  expect((await deployment.command(['audit'])).status).toBe(0);
});

test('on Postgres a query ends on the server when its command is interrupted', async () => {
  const deployment = await deploy({}, { kafka: undefined });
  await deployment.command(['migrate']);
  const sleepers = () =>
    deployment.sql("SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'");
  const query = deployment.spawn('query', 'SELECT pg_sleep(3600)');
  await expect.poll(sleepers).toHaveLength(1);
  await query.stop('SIGINT');
  await expect.poll(sleepers, { timeout: 20_000 }).toEqual([]);
});
