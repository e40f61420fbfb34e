import { expect, test } from 'vitest';
import { keysIn, stack } from '../support/backends.js';
import { deployFamily } from '../support/feed.js';
import { pgBouncer } from '../support/postgres.js';
import { buildRelease } from './build.js';
import { installation } from './installation.js';
import { RELEASES } from './releases.js';

const REFUSAL = 'A later release of threatweir has upgraded this database';

test.each(RELEASES)('release $version cannot write to an upgraded store, whether it is running or starts later', async (old) => {
  const deployment = await deployFamily({ schedule: '* * * * * *', blank: true, lake: { flush_age: '500ms' } });
  const { config, command, sql, arrive, withBackends } = deployment;
  // Both releases share the one connection of a pooler, under a name that tells nothing.
  if (stack) config.postgres = { url: `${await pgBouncer(config.postgres.url, { size: 1 })}?application_name=other` };
  const release = installation(config, await buildRelease(old));
  const stored = () =>
    sql('SELECT (SELECT count(*) FROM detections) AS rows, (SELECT sum(rows) FROM lake_files) AS lake, cursor FROM streams');

  arrive();
  const running = release.launch('run', '--roles', 'sources,sinks');
  await running.logged('Started');
  await expect.poll(stored).toMatchObject([{ rows: 100, lake: expect.toBeOneOf([100, '100']) }]);
  expect(await command(['migrate'])).toMatchObject({ status: 0 });
  const upgraded = await stored();
  arrive();
  // This release's commands go through the same connection, and must not lend it their right to write.
  await expect.poll(async () => (await command(['status']), running.stderr.split(REFUSAL).length)).toBeGreaterThan(3);
  expect(await stored()).toEqual(upgraded);
  await running.stop('SIGKILL');

  const allKeys = () => withBackends(async ({ objects }) => [await keysIn(objects, 'raw/'), await keysIn(objects, 'lake/')]);
  const keys = await allKeys();
  for (const args of [['run'], ['allow', 'add', 'a'.repeat(40), '--reason', 'It is ours']])
    expect(await release.launch(...args).ended).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('0001-core.sql differs'),
    });
  expect([await stored(), await allKeys()]).toEqual([upgraded, keys]);

  await deployment.runOnce();
  await deployment.expectDetections();
  expect(await sql('SELECT FROM dead_letters')).toEqual([]);
});
