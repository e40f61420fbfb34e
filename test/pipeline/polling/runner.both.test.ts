import { expect, test } from 'vitest';
import { DAY } from '../../../src/core/time.js';
import { RawArchive } from '../../../src/pipeline/publishing/archive.js';
import { deployFamily } from '../../support/feed.js';

async function withBacklog(entries) {
  const deployment = await deployFamily();
  const { runOnce, feeds, now, clock } = deployment;
  await runOnce();
  feeds.family('Examplebot').scatter(entries, now, now + DAY - 500);
  clock.advance(DAY);
  const pagesInObjects = () =>
    deployment.objects(async (store) => {
      const archive = new RawArchive(store);
      return Promise.all((await archive.keys({})).map(async (key) => (await archive.read(key)).pages.length));
    });
  return { ...deployment, pagesInObjects };
}

test('pages share a raw object while a stream catches up, and each event refers to its own page', async () => {
  const { runOnce, rows, sql, pagesInObjects, arrive, expectDetections } = await withBacklog(2500);
  await runOnce();
  arrive(5);
  await runOnce();
  expect(await pagesInObjects()).toEqual([3, 1]);
  expect(await sql("SELECT split_part(raw_ref, '#', 2) AS page FROM detections GROUP BY raw_ref ORDER BY raw_ref")).toEqual(
    ['0', '1', '2', '0'].map((page) => ({ page })),
  );
  await expectDetections();
  await rows('audit');
});

test.each([
  ['fails', { status: 403 }],
  ['has to wait', { status: 429, headers: { 'retry-after': '100' } }],
])('the pages before one that %s are stored meanwhile', async (_, fault) => {
  const { faults, run, sql } = await withBacklog(1500);
  faults.add({ path: '/from/', after: 1, times: 1e6, ...fault });
  await run();
  await expect.poll(() => sql('SELECT records FROM streams')).toEqual([{ records: 1000 }]);
});
