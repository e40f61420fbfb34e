import { expect, test } from 'vitest';
import { DAY, HOUR } from '../../../src/core/time.js';
import { deploy, expectSameKeys } from '../../support/deployment.js';

async function expectNotifications({ simulator, sql, lake }) {
  const wanted = simulator.notifications.servable().map(({ url, analysis_id }) => `${url} ${analysis_id}`);
  const select = "SELECT url || ' ' || analysis_id AS key FROM";
  expectSameKeys(
    'Postgres',
    (await sql(`${select} url_analyses`)).map(({ key }) => key),
    wanted,
  );
  expectSameKeys(
    'the lake',
    (await lake('url_analyses', `${select} lake`)).map(({ key }) => key),
    wanted,
  );
  return wanted.length;
}

const polls = ({ requests }) => requests.filter(({ url }) => url.includes('/notifications/'));

test(
  '50,000 notifications, some late, land once through kills and an expired token, within rate limit and budget',
  { timeout: 600_000 },
  async () => {
    const deployment = await deploy(
      { url_notifications: { start: '3d' }, url_reports: { daily_budget: 750 } },
      { lake: { flush_rows: 6000 } },
    );
    const { simulator, cloud, clock, now } = deployment;
    const { notifications, urls } = simulator;
    notifications.timeline.scatter(44_000, now - 2 * DAY, now - HOUR);
    notifications.timeline.scatter(6000, now - HOUR, now - 1, HOUR);

    for (const expire of [false, true, false]) {
      const before = polls(cloud).length;
      const running = deployment.start('run');
      await expect.poll(() => polls(cloud).length, { interval: 10 }).toBeGreaterThan(before + 9);
      await running.stop('SIGKILL');
      if (expire) notifications.expireTokens();
    }
    await deployment.runOnce();
    expect(notifications.servable().length).toBeLessThan(48_000);
    clock.advance(HOUR + 100);
    await deployment.runOnce();

    expect(await expectNotifications(deployment)).toBe(50_000);
    const requests = polls(cloud);
    expect(requests.filter(({ status }) => status === 400)).toHaveLength(1);
    expect(requests.filter(({ atMs }, index) => index >= 5 && atMs - requests[index - 5].atMs < 1000)).toEqual([]);
    expect(Math.max(...urls.quota.values())).toSatisfy((used) => used <= 750 && used > 400);
    expect((await deployment.runOnce())[0]).toMatchObject({ source: 'url_notifications', records: 0, gaps: 0 });
  },
);

test('a checkpoint that is 91 days old resumes inside the window with a gap, and an invalid entry is one dead letter', async () => {
  const deployment = await deploy({ url_notifications: { start: '365d' } });
  const { simulator, clock, now, sql } = deployment;
  const { timeline } = simulator.notifications;
  expect((await deployment.command(['run', '--once'])).stderr).toContain('start is moved up');
  clock.advance(91 * DAY);
  timeline.add(now + DAY + 600);
  expect(await deployment.runOnce()).toMatchObject([{ records: 1, gaps: 1 }]);
  await expectNotifications(deployment);
  const [gap] = await sql('SELECT reason, from_time, to_time FROM gaps');
  expect([gap.reason, gap.from_time / 1000 < now, Math.floor((gap.to_time / 1000 - now - DAY) / 600)]).toEqual([
    'cursor_expired',
    true,
    0,
  ]);

  timeline.add(clock.now() - 10, { fields: { analysis_time: 'never' } });
  expect(await deployment.runOnce()).toMatchObject([{ records: 0, dead_letters: 1 }]);
  expect(await deployment.runOnce()).toMatchObject([{ records: 0, dead_letters: 0 }]);
});
