import { expect, test } from 'vitest';
import { DAY, HOUR } from '../../../src/core/time.js';
import { sized } from '../../support/backends.js';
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

const BULK = sized({
  full: { early: 44_000, late: 6000, flushRows: 6000, expiries: [false, true, false] },
  small: { early: 11_400, late: 600, flushRows: 1200, expiries: [true] },
});
const TOTAL = BULK.early + BULK.late;
/** Eight pages share a checkpoint, and one more is fetched ahead. So the poll after these shows that a token has been saved. */
const POLLS_PER_LIFE = 9;

test(
  `${TOTAL} notifications, some late, land once through kills and an expired token, within rate limit and budget`,
  { timeout: 600_000 },
  async () => {
    const deployment = await deploy(
      { url_notifications: { start: '3d' }, url_reports: { daily_budget: 750 } },
      { own: true, lake: { flush_rows: BULK.flushRows } },
    );
    const { simulator, cloud, clock, now } = deployment;
    const { notifications, urls } = simulator;
    notifications.timeline.scatter(BULK.early, now - 2 * DAY, now - HOUR);
    notifications.timeline.scatter(BULK.late, now - HOUR, now - 1, HOUR);

    for (const expire of BULK.expiries) {
      const pages = () => polls(cloud).filter(({ status }) => status !== 400).length;
      const before = pages();
      const running = deployment.spawn('run');
      await expect.poll(pages, { interval: 10 }).toBeGreaterThan(before + POLLS_PER_LIFE);
      await running.stop('SIGKILL');
      if (expire) notifications.expireTokens();
    }
    await deployment.runOnce();
    expect(notifications.servable().length).toBeLessThan(TOTAL - BULK.late / 3);
    clock.advance(HOUR + 100);
    await deployment.runOnce();

    expect(await expectNotifications(deployment)).toBe(TOTAL);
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
