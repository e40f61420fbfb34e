import { expect, test } from 'vitest';
import { deployFamily } from '../../support/feed.js';

test('a running pipeline whose archive is emptied stops, and names the way out', async () => {
  const deployment = await deployFamily({ takeover: '2s' });
  const { arrive, run, runOnce, keys, deleteObjects, command } = deployment;
  arrive();
  await runOnce();
  const running = await run('--roles', 'server');
  await running.logged('Started');
  for (const folder of ['raw/', 'lake/', 'deployment/']) await deleteObjects(await keys(folder));
  expect(await running.ended).toMatchObject({ status: 1, stderr: expect.stringContaining('threatweir adopt') });
  await deployment.expectRefusal(['run', '--once'], 'is new', 'threatweir adopt');
  expect((await command(['allow', 'list'])).stderr).toContain('could not be compared with the archive');

  expect(await command(['adopt', '--yes'])).toMatchObject({ status: 0 });
  arrive(5);
  expect(await runOnce()).toMatchObject([{ source: 'family_feed', records: 5 }]);
  expect(await deployment.troubles()).toEqual([expect.stringContaining('backends_adopted')]);
});

test('a decision is made only once a database that was lost has caught up', async () => {
  const deployment = await deployFamily();
  const { arrive, rows, sql } = deployment;
  await rows('allow', 'add', 'http://ours.example/', '--reason', 'ours');
  await deployment.arriveUnread();
  await sql('DROP SCHEMA threatweir CASCADE');
  await rows('allow', 'add', 'http://theirs.example/', '--reason', 'theirs');
  expect(await rows('allow', 'list')).toHaveLength(2);
  arrive(5);
  expect(await deployment.runOnce()).toMatchObject([{ source: 'family_feed', records: 5 }]);
  await deployment.expectComplete();
});
