import { expect, test } from 'vitest';
import { sleep } from '../../src/core/retry.js';
import { DAY } from '../../src/core/time.js';
import { newRawKey, RawArchive } from '../../src/pipeline/publishing/archive.js';
import { gapPage } from '../../src/records/page.js';
import { keysIn, sized } from '../support/backends.js';
import { deploy } from '../support/deployment.js';

const BULK = sized({
  full: { families: 20, entries: 200_000, flushRows: 7000, requestsPerLife: 34, killDelaysMs: [0, 30, 70, 150, 250] },
  small: { families: 2, entries: 8000, flushRows: 700, requestsPerLife: 2, killDelaysMs: [0, 150] },
});

test(
  `${BULK.entries} entries of ${BULK.families} families land once through ${BULK.killDelaysMs.length} SIGKILLs`,
  { timeout: 600_000 },
  async () => {
    const families = Array.from({ length: BULK.families }, (_, index) => `Family${index}`);
    const deployment = await deploy(
      { family_feed: { families, start: '30d' } },
      { own: true, lake: { flush_rows: BULK.flushRows } },
    );
    const { feeds, faults, cloud, now, withBackends } = deployment;
    for (const name of families) {
      // The second with 600 entries is sure to straddle a page boundary for some, as are many smaller bursts.
      feeds.family(name).scatter(BULK.entries / BULK.families - 600, now - 29 * DAY, now - 100);
      feeds.family(name).add(now - 10 * DAY, { count: 600 });
    }
    const entries = feeds.servable();
    expect(entries).toHaveLength(BULK.entries);

    for (const delayMs of BULK.killDelaysMs) {
      const requests = cloud.requests.length;
      // The service stalls a few pages on, so that the run cannot end before it is killed.
      faults.add({ after: BULK.requestsPerLife + BULK.families / 2, times: 1000, delay_ms: 600_000 });
      const running = deployment.spawn('run', '--once');
      await expect.poll(() => cloud.requests.length, { interval: 10 }).toBeGreaterThan(requests + BULK.requestsPerLife);
      await sleep(delayMs);
      expect(await running.stop('SIGKILL')).toMatchObject({ status: null });
      faults.clear();
    }
    expect(await deployment.runOnce()).toMatchObject([
      { source: 'family_feed', streams: BULK.families, failed: 0, gaps: 0, dead_letters: 0 },
    ]);
    await deployment.expectDetections(entries);

    const stored = () => withBackends(async ({ objects }) => [await keysIn(objects, 'raw/'), await keysIn(objects, 'lake/')]);
    const before = await stored();
    expect(await deployment.runOnce()).toMatchObject([{ records: 0, gaps: 0, dead_letters: 0 }]);
    expect(await stored()).toEqual(before);
  },
);

test('a page that was archived by a process that then died is published by the next', async () => {
  const deployment = await deploy({});
  const gap = {
    source: 'family_feed',
    stream: 'x',
    reason: 'left_behind',
    from_time: null,
    to_time: null,
    subject: null,
    detail: '',
  };
  const set = { source: 'family_feed', stream: 'x', pages: [gapPage(gap)] };
  await deployment.withBackends(({ objects }) => new RawArchive(objects).store(newRawKey(set), set));
  expect(await deployment.runOnce()).toMatchObject([{ gaps: 1 }]);
  expect(await deployment.sql('SELECT reason FROM gaps')).toEqual([{ reason: 'left_behind' }]);
  expect(await deployment.runOnce()).toEqual([]);
});

test('SIGTERM in the middle of a catch-up drains the sinks', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'] } }, { lake: { flush_age: '1h' } });
  const { feeds, faults, cloud, now } = deployment;
  // An age would be asked for twice once our clock is 5 s past the simulator's, which stands still.
  deployment.config.sources.family_feed.start = String(now - 30 * DAY);
  feeds.family('Examplebot').scatter(5000, now - 20 * DAY, now - DAY);
  faults.add({ after: 2, delay_ms: 600_000 });
  const running = await deployment.spawnRun();
  await expect.poll(() => cloud.requests.length).toBe(3);
  expect(await running.stop('SIGTERM')).toMatchObject({ status: 0 });
  expect(feeds.served().length).toBeGreaterThan(1900);
  await deployment.expectDetections(feeds.served());
});

test('the roles can run apart, one after the other', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'] } });
  deployment.feeds.family('Examplebot').scatter(1500, deployment.now - DAY, deployment.now - 100);
  await deployment.rows('run', '--once', '--roles', 'sources');
  const sinks = (await deployment.rows('status')).filter(({ part }) => part === 'sink');
  expect(sinks).toMatchObject([
    { name: 'postgres', lag: 1500 },
    { name: 'lake', lag: 1500 },
  ]);
  const requests = deployment.cloud.requests.length;
  await deployment.rows('run', '--once', '--roles', 'sinks');
  expect(deployment.cloud.requests).toHaveLength(requests);
  await deployment.expectDetections();
});
