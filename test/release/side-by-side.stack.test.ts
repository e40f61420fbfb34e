import { expect, test } from 'vitest';
import { deployFamily } from '../support/feed.js';
import { buildRelease } from './build.js';
import { installation } from './installation.js';
import { RELEASES } from './releases.js';

test('this version refuses to migrate or to run beside release 0.1.0, and not beside itself', async () => {
  const { config, command, sql, arrive, run, expectDetections } = await deployFamily({ schedule: '* * * * * *' });
  const release = installation(config, await buildRelease(RELEASES[0]));
  const refusal = { status: 1, stderr: expect.stringMatching(/Release 0\.1\.0 is still running.*docs\/upgrading\.md/) };
  arrive();
  await release.whileRunning('sources,sinks', async () => {
    for (const args of [['migrate'], ['run']]) expect(await command(args)).toMatchObject(refusal);
    expect(await sql('SELECT count(*) FROM migrations')).toEqual([{ count: 6 }]);
  });
  arrive();
  const replicas = await Promise.all([run(), run(), run()]);
  expect(await command(['migrate'])).toMatchObject({ status: 0 });
  await expect.poll(() => sql('SELECT count(*) FROM detections')).toEqual([{ count: 200 }]);
  for (const replica of replicas) await replica.stop();
  await expectDetections();
  await release.whileRunning('server', async () => expect(await command(['run', '--once'])).toMatchObject(refusal));
});
