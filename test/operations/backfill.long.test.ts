import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { DAY, isoTime } from '../../src/core/time.js';
import { keysIn } from '../support/backends.js';
import { deployUsage, whole } from '../support/billing.js';
import { deploy } from '../support/deployment.js';

test('a backfill runs beside the live run, goes on where it stopped, and leaves the cursor alone', async () => {
  const sources = {
    family_feed: { families: ['Examplebot', 'Other'], start: '1d', schedule: '0 0 1 1 *' },
    url_notifications: { start: '1h' },
  };
  const deployment = await deploy(sources, { cloud: { retries: 0 }, lake: { flush_age: '500ms' } });
  const { feeds, simulator, now, faults, cloud, command, rows, sql, expectDetections } = deployment;
  feeds.family('Examplebot').scatter(9000, now - 30 * DAY, now - 100);
  simulator.notifications.timeline.scatter(3500, now - 30 * DAY, now - 2 * DAY);
  const live = await deployment.run();
  const cursors = () =>
    sql("SELECT stream, cursor, position FROM streams WHERE source = 'family_feed' AND succeeded_at IS NOT NULL ORDER BY 1");
  await expect.poll(cursors).toHaveLength(2);
  const before = await cursors();

  const [from, to] = [now - 25 * DAY, now - 10 * DAY];
  const range = ['--from', isoTime(from), '--to', isoTime(to)];
  faults.add({ path: '/Examplebot/', after: 2, status: 500 });
  expect(await command(['backfill', 'family_feed', ...range])).toMatchObject({ status: 1 });
  await rows('backfill', 'family_feed', ...range);
  expect(cloud.requests.filter(({ url }) => url.includes(`/Examplebot/from/timestamp/${from}?`))).toHaveLength(1);
  await rows('backfill', 'url_notifications', ...range);
  expect(await cursors()).toEqual(before);
  await live.stop();

  await expectDetections(feeds.served());
  const inRange = (entries) => entries.filter(({ record_on }) => record_on >= from && record_on <= to).length;
  expect(inRange(feeds.served())).toBe(inRange(feeds.servable()));
  expect(feeds.served().some(({ record_on }) => record_on > to && record_on < now - DAY)).toBe(true);
  expect(feeds.served().length).toBeLessThan(7000);
  const [{ first, last }] = await sql('SELECT min(analysis_time) AS first, max(analysis_time) AS last FROM url_analyses');
  expect([first >= from * 1000, first < (from + DAY) * 1000, last > to * 1000]).toEqual([true, true, true]);
  for (const [args, status] of [
    [['account', ...range], 2],
    [['family_feed', '--from', '1d', '--to', '2d'], 2],
    [['family_feed', '--from', '500d', '--to', '400d'], 1],
  ])
    expect(await command(['backfill', ...args])).toMatchObject({ status });
});

test('a backfill of usage completes a month, and adds nothing that is there', async () => {
  const { usage, runOnce, rows, close } = await deployUsage({ now: '2026-06-10T12:00', start: '2026-03-20', users: ['ann'] });
  usage.flowing = true;
  await runOnce();
  const backfill = async () => (await rows('backfill', 'usage', '--from', '2026-03-01', '--to', '2026-06-10'))[0].records;
  expect(await backfill()).toBeGreaterThan(19);
  expect(await backfill()).toBe(0);
  usage.restate('2026-03-25', whole('ann'), {});
  expect(await backfill()).toBeGreaterThan(0);
  expect(await close('2026-03')).not.toEqual([]);
});

test('gaps and dead letters are listed, retried, and put to rest', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'], start: '1d' } });
  const { feeds, now, rows, command, runOnce, sql, withBackends } = deployment;
  const family = feeds.family('Examplebot');
  family.add(now - 5000, { count: 1001 });
  family.add(now - 4000, { fields: { sha1: 'x'.repeat(40) } });
  family.add(now - 3000, { fields: { sha1: 'hopeless' } });
  await runOnce();
  const [gap] = await rows('gaps', 'list');
  expect(await command(['gaps', 'retry', gap.id.slice(0, 8)])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('still cannot serve'),
  });
  // The service has since moved an entry out of that second.
  family.entries.splice(0, 2);
  expect(await rows('gaps', 'retry', gap.id)).toMatchObject([{ outcome: 'recovered' }]);
  await runOnce();
  expect(await sql('SELECT count(*) FROM detections')).toEqual([{ count: 1001 }]);

  const letters = await Promise.all(
    (await rows('dead-letters', 'list')).map(async ({ id }) => (await rows('dead-letters', 'show', id))[0]),
  );
  const [hopeless, readable] = ['hopeless', 'xxxx'].map((text) => letters.find(({ payload }) => payload.includes(text)));
  expect(await command(['dead-letters', 'retry', '--all'])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('rejects it too'),
  });
  // Stands for a version that can read the entry.
  await withBackends(async ({ objects }) => {
    for (const key of await keysIn(objects, 'raw/family_feed/'))
      await objects.put(
        key,
        gzipSync(
          gunzipSync(await objects.get(key))
            .toString()
            .replaceAll('x'.repeat(40), 'a'.repeat(40)),
        ),
      );
  });
  // A mistaken discard is undone by a retry.
  await rows('dead-letters', 'discard', readable.id);
  expect(await rows('dead-letters', 'retry', readable.id)).toMatchObject([{ outcome: 'recovered' }]);
  expect(await rows('dead-letters', 'discard', hopeless.id, '--note', 'no hash', '--author', 'tester')).toMatchObject([
    { outcome: 'discarded' },
  ]);
  await runOnce();
  expect(await sql(`SELECT count(*) FROM detections WHERE sha1 = '${'a'.repeat(40)}'`)).toEqual([{ count: 1 }]);
  expect([await rows('dead-letters', 'list'), await rows('gaps', 'list')]).toEqual([[], []]);
  expect(await rows('dead-letters', 'list', '--resolved')).toContainEqual(
    expect.objectContaining({ author: 'tester', note: 'no hash' }),
  );
  expect((await rows('status')).filter(({ state }) => state === 'warning')).toEqual([]);
  for (const args of [['discard'], ['show', 'ffffffff']])
    expect(await command(['dead-letters', ...args])).toMatchObject({ status: 2 });
  await rows('audit');
});

test("the dead letter of a URL's files stays open until all of them have come", async () => {
  const { simulator, faults, now, rows, command, runOnce } = await deploy({ url_notifications: {}, url_reports: {} });
  const url = 'http://many.example/';
  simulator.urls.facts.set(url, { classification: 'malicious', files: 1500 });
  simulator.notifications.timeline.add(now - 20_000, { fields: { url } });
  const failSecondPages = async () => {
    for (const after of [1, 3]) faults.add({ path: 'downloaded_files', after, status: 400 });
    await runOnce();
  };
  for (const poll of [failSecondPages, failSecondPages]) {
    await poll();
    expect(await command(['dead-letters', 'retry', '--all'])).toMatchObject({
      status: 1,
      stdout: expect.stringContaining('queued again'),
    });
  }
  await runOnce();
  expect(await rows('dead-letters', 'retry', '--all')).toMatchObject([{ outcome: 'recovered' }]);
});
