import { expect, test } from 'vitest';
import { DAY, HOUR } from '../../../src/core/time.js';
import { deploy } from '../../support/deployment.js';

/** Noon tomorrow by the service's clock, far from the end of the budget's day. */
const NOON = (Math.floor(Date.now() / 1000 / DAY) + 1.5) * DAY;

const timeOf = (number) => NOON - 5 * HOUR + number;

/** The URLs `http://N.example/`, for N from 0, are notified a second apart. */
async function deployQueue(url_reports, count) {
  const deployment = await deploy({ url_notifications: {}, url_reports });
  const { simulator, clock, sql } = deployment;
  clock.freeze(NOON);
  for (let number = 0; number < count; number++) {
    const url = `http://${number}.example/`;
    simulator.urls.facts.set(url, { classification: 'known' });
    simulator.notifications.timeline.add(timeOf(number), { fields: { url, final_url: url } });
  }
  return {
    ...deployment,
    urls: simulator.urls,
    waiting: async () =>
      (await sql('SELECT host FROM url_queue WHERE notified ORDER BY analysed_at')).map(({ host }) => parseInt(host)),
    async retry() {
      const { status, stdout } = await deployment.command(['gaps', 'retry', '--all', '--format', 'json']);
      return { status, ...JSON.parse(stdout)[0] };
    },
  };
}

test('beyond max_waiting the oldest URLs become a gap, which is recovered only once each has its report', async () => {
  const { config, urls, runOnce, rows, sql, waiting, retry } = await deployQueue(
    { daily_budget: 1, max_waiting: 10, exclude_domains: ['2.example'] },
    14,
  );
  await runOnce();
  expect([urls.asked.length, await waiting()]).toEqual([1, expect.objectContaining({ length: 9 })]);
  const fetched = parseInt(new URL(urls.asked[0]).host);
  const [kept, lost] = [await waiting(), []];
  for (let number = 0; number < 14; number++) if (![fetched, 2, ...kept].includes(number)) lost.push(number);
  expect(Math.max(...lost)).toBeLessThan(Math.min(...kept));
  expect(await sql('SELECT source, reason, subject, from_time, to_time FROM open_gaps')).toEqual([
    {
      ...{ source: 'url_reports', reason: 'url_queue_overflow', subject: '3 URLs' },
      ...{ from_time: new Date(timeOf(lost[0]) * 1000), to_time: new Date(timeOf(lost[2]) * 1000) },
    },
  ]);
  expect(await sql('SELECT count(*) FROM url_queue')).toEqual([{ count: 11 }]);

  const rules = config.sources.url_reports;
  delete config.sources.url_reports;
  expect(await retry()).toMatchObject({ status: 1, outcome: 'open', detail: expect.stringContaining('url_reports is off') });
  config.sources.url_reports = { ...rules, daily_budget: 100, max_waiting: 100 };
  expect(await retry()).toMatchObject({ status: 1, outcome: 'open', detail: expect.stringMatching(/^3 URLs.*queued/) });
  urls.facts.set(`http://${lost[1]}.example/`, { refused: true });
  await runOnce();
  expect(await retry()).toMatchObject({ status: 1, outcome: 'open', detail: expect.stringMatching(/^1 URL.*queued/) });
  urls.facts.clear();
  await runOnce();

  await sql(`CREATE TABLE public.set_aside AS SELECT * FROM url_analyses WHERE host = '${lost[0]}.example'`);
  await sql('DELETE FROM url_analyses WHERE event_id IN (SELECT event_id FROM public.set_aside)');
  expect(await retry()).toMatchObject({ status: 1, outcome: 'open', detail: expect.stringContaining('no longer holds') });
  await sql('INSERT INTO url_analyses SELECT * FROM public.set_aside');
  await sql('DROP TABLE public.set_aside');
  expect(await retry()).toMatchObject({ status: 0, outcome: 'recovered' });
  expect([await sql('SELECT count(*) FROM urls'), await rows('gaps', 'list')]).toEqual([[{ count: 13 }], []]);
});

test('with url_reports off, URLs wait for 30 days, and then become a gap that is not open', async () => {
  const { config, urls, runOnce, rows, sql, lake, waiting } = await deployQueue(undefined, 4);
  await runOnce();
  await sql("UPDATE url_queue SET notified_at = now() - make_interval(days => CASE WHEN host < '2' THEN 32 ELSE 29 END)");
  await sql(`INSERT INTO url_queue (url_digest, url, notified_at, analysed_at)
    SELECT n, n, now() - interval '40 days', now() - make_interval(days => 40, secs => n) FROM generate_series(1, 25000) AS n`);
  await runOnce();
  expect([await waiting(), await sql('SELECT count(*) FROM url_queue')]).toEqual([[2, 3], [{ count: 2 }]]);
  expect(await rows('gaps', 'list')).toEqual([]);
  expect(await rows('gaps', 'list', '--resolved')).toMatchObject([
    { reason: 'url_reports_off', subject: '25002 URLs', resolution: 'acknowledged', author: 'threatweir' },
  ]);

  config.sources.url_reports = {};
  await runOnce();
  expect(urls.asked.sort()).toEqual(['http://2.example/', 'http://3.example/']);
  expect(await lake('gaps', 'SELECT reason FROM lake')).toEqual([{ reason: 'url_reports_off' }]);
});

test('a URL that has its report is not given up when a replay queues it again, and a starved refresh ends with its activity', async () => {
  const { config, urls, runOnce, rows, sql, waiting } = await deployQueue({ max_wait: '1d' }, 3);
  for (const number of [0, 1]) urls.facts.set(`http://${number}.example/`, { classification: 'malicious', files: 0 });
  await runOnce();
  config.sources.url_reports.daily_budget = 0;
  await sql(`UPDATE url_queue SET notified_at = now() - interval '3 days', asked_at = NULL, asked_for = NULL, answered_at = NULL, due_at = NULL
    WHERE host <> '1.example'`);
  await sql(
    `UPDATE url_queue SET notified_at = '2020-01-01', asked_at = '2020-01-02', due_at = '2020-01-03' WHERE host = '1.example'`,
  );
  await runOnce();
  expect([await waiting(), await sql('SELECT FROM gaps')]).toEqual([[], []]);
  expect(await sql('SELECT host FROM url_queue WHERE due_at IS NOT NULL')).toEqual([{ host: '0.example' }]);

  await sql('DELETE FROM url_queue');
  await rows('replay');
  expect(await sql('SELECT host FROM url_queue WHERE due_at IS NOT NULL ORDER BY 1')).toEqual([
    { host: '0.example' },
    { host: '1.example' },
  ]);
});
