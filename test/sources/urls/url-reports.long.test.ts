import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { DAY, HOUR } from '../../../src/core/time.js';
import { shiftedClock } from '../../support/clock.js';
import { deploy } from '../../support/deployment.js';

/** Noon tomorrow by the service's clock: neither our date, nor near the end of its own. */
const NOON = (Math.floor(Date.now() / 1000 / DAY) + 1.5) * DAY;

async function deployReports(options = {}, more = {}) {
  const deployment = await deploy({ url_notifications: {}, url_reports: options }, more);
  const { notifications, urls } = deployment.simulator;
  deployment.clock.freeze(NOON);
  function notify(url, facts, at = NOON - 5 * HOUR) {
    urls.facts.set(url, { classification: 'known', ...facts });
    notifications.timeline.add(at, { fields: { url, final_url: url } });
  }
  const backlog = async () => (await deployment.rows('status')).find(({ part }) => part === 'backlog');
  return { ...deployment, urls, notify, backlog };
}

test('each URL gets its report, a bad one its files, and XML gives the same rows as JSON', async () => {
  const long = `https://long.example/${randomBytes(6000).toString('hex')}`;
  const rows = {};
  for (const format of ['json', 'xml']) {
    const { notify, urls, runOnce, sql, lake } = await deployReports(
      {},
      { cloud: { format }, simulator: { envelope: 'rl' }, wire_names: { envelope: 'rl' } },
    );
    notify('HTTP://BÜCHER.example:80/Path?Q=A&b=<c>', { classification: 'malicious', files: 1001 });
    notify('bücher.example/other', { files: 3 });
    notify(long, { classification: 'suspicious', files: 0 });
    notify('not a url', { classification: 'something new' });
    expect(await runOnce()).toMatchObject([{ records: 4 }, { source: 'url_reports', records: 1005, dead_letters: 0 }]);
    expect([...urls.quota.values()]).toEqual([4 + 2 + 1]);
    expect([...urls.shared]).toEqual([]);

    const bad = 'http://xn--bcher-kva.example/Path?Q=A&b=<c>';
    expect(await sql('SELECT * FROM urls WHERE url <> $1 ORDER BY url COLLATE "C"', [long])).toMatchObject([
      {
        ...{
          url: bad,
          original_url: 'HTTP://BÜCHER.example:80/Path?Q=A&b=<c>',
          host: 'xn--bcher-kva.example',
          verdict: 'malicious',
          threat_level: 4,
        },
        ...{
          threat_name: 'Web.Hyperlink.MockStealer',
          reason: 'file_reputation',
          categories: ['malware_file'],
          last_analysis: new Date((NOON - 5 * HOUR) * 1000),
        },
        analyses: [
          { http_response_code: 200 },
          { serving_ip_address: expect.any(String), redirection_chain: [expect.any(String), expect.any(String)] },
        ],
        ...{
          sandbox_results: [{ risk_score: 9 }],
          reputations: [{ detection: 'malicious' }],
          reputation_statistics: { malicious: 1 },
        },
      },
      { url: 'http://xn--bcher-kva.example/other', verdict: 'known' },
      { url: 'not a url', host: null, verdict: 'unknown', classification: 'something new' },
    ]);
    expect(await sql('SELECT verdict FROM urls JOIN url_analyses USING (url) WHERE url = $1', [long])).toEqual([
      { verdict: 'suspicious' },
    ]);
    const files = [
      { url: bad, verdict: 'known', files: 1000, family: null },
      { url: bad, verdict: 'malicious', files: 1, family: 'MockStealer' },
    ];
    const select = (table) =>
      `SELECT url, verdict, count(*)::int AS files, min(malware_family) AS family FROM ${table} GROUP BY 1, 2 ORDER BY 2`;
    expect([await sql(select('url_files')), await lake('url_files', select('lake'))]).toEqual([files, files]);
    expect(await lake('url_reports', 'SELECT url FROM lake')).toHaveLength(4);
    const plain = (table) =>
      `SELECT to_jsonb(${table}) - '{event_id,observed_at,reported_at,ingested_at,raw_ref}'::text[] AS row FROM ${table}`;
    rows[format] = await sql(`${['url_analyses', 'urls', 'url_files'].map(plain).join(' UNION ALL ')} ORDER BY 1`);
  }
  expect(rows.xml).toEqual(rows.json);
});

test('what is over budget waits for the next day, and a refused URL does not block its batch', async () => {
  const { notify, urls, clock, faults, backlog, runOnce, sql } = await deployReports({ daily_budget: 150 });
  for (let index = 0; index < 230; index++)
    notify(`http://site-${index}.example/`, { refused: index === 37, omitted: index === 38 });
  faults.add({ path: 'bulk_query', status: 503 });
  await runOnce();
  await runOnce();
  expect([...urls.quota.values()]).toEqual([150]);
  expect(await backlog()).toMatchObject({ state: 'warning', detail: expect.stringContaining('150 of the budget of 150') });
  expect((await backlog()).lag).toSatisfy((waiting) => [79, 80].includes(waiting));

  clock.advance(DAY);
  await runOnce();
  expect([[...urls.quota.values()], await backlog()]).toMatchObject([[150, 79], { state: 'ok', lag: 0 }]);
  expect(await sql('SELECT url FROM urls')).toHaveLength(228);
  expect(await sql('SELECT payload, reason FROM dead_letters ORDER BY payload')).toEqual([
    { payload: 'http://site-37.example/', reason: expect.stringContaining('400') },
    { payload: 'http://site-38.example/', reason: expect.stringContaining('leaves it out') },
  ]);
});

test('a backlog of new URLs leaves room for the refreshes, whenever in the day they fall due', async () => {
  const { notify, urls, clock, backlog, runOnce, sql } = await deployReports({ daily_budget: 10 });
  const [cleaned, renotified] = ['http://cleaned.example/', 'http://renotified.example/'];
  for (const url of [cleaned, renotified]) notify(url, { classification: 'malicious', files: 0 });
  await runOnce();
  for (let index = 0; index < 50; index++) notify(`http://site-${index}.example/`, {}, NOON + 60);
  clock.advance(13 * HOUR);
  await runOnce();
  expect(await backlog()).toMatchObject({ state: 'warning' });
  notify(renotified, {}, clock.now());
  urls.facts.set(cleaned, { classification: 'known' });
  clock.advance(11 * HOUR + 60);
  await runOnce();
  expect(await sql("SELECT url FROM urls WHERE verdict <> 'known'")).toEqual([]);
  expect([...urls.quota.values()].at(-1)).toBe(10);
});

test("a bad URL is still refreshed after the service's clock was a year ahead", async () => {
  const { notify, urls, clock, runOnce, sql } = await deployReports();
  notify('http://cleaned.example/', { classification: 'malicious', files: 0 });
  await runOnce();
  clock.advance(365 * DAY);
  await runOnce();
  clock.advance(-364 * DAY);
  urls.facts.set('http://cleaned.example/', { classification: 'known' });
  await runOnce();
  expect(await sql('SELECT verdict FROM urls')).toEqual([{ verdict: 'known' }]);
});

test('a bad URL is refreshed for as long as intel.active_for keeps it active', async () => {
  const { notify, urls, clock, runOnce } = await deployReports({}, { intel: { active_for: '200d' } });
  notify('http://bad.example/', { classification: 'malicious', files: 0 });
  for (let poll = 0; poll < 4; poll++, clock.advance(50 * DAY)) await runOnce();
  expect(urls.asked).toHaveLength(4);
});

test('a request that the service refuses whatever it asks for fails the poll, and gives up no URL', async () => {
  const { notify, command, backlog, sql } = await deployReports({}, { simulator: { envelope: 'rl' } });
  for (let index = 0; index < 3; index++) notify(`http://site-${index}.example/`);
  expect(await command(['run', '--once'])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('must be under the key rl'),
  });
  expect([await backlog(), await sql('SELECT * FROM dead_letters')]).toMatchObject([{ lag: 3 }, []]);
});

test('early reports, bad URLs and the watch list are asked about again, and the history of verdicts is kept', async () => {
  const [early, bad, watched] = ['http://early.corp.example/', 'http://bad.corp.example/', 'https://watched.example/'];
  const options = {
    include_domains: ['CORP.example'],
    exclude_domains: ['*.private.corp.example'],
    watch: [watched],
    watch_interval: '2d',
  };
  const { notify, urls, clock, runOnce, sql } = await deployReports(options);
  notify(early, { classification: 'unknown' }, NOON - 60);
  notify(bad, { classification: 'malicious', files: 1 });
  for (const url of ['http://a.private.corp.example/', 'http://notcorp.example/']) notify(url);
  urls.facts.set(watched, { classification: 'known' });
  async function askedAfter(seconds, changes = {}) {
    // A minute more, since a client knows the service's clock only to the second.
    clock.advance(seconds + 60);
    for (const [url, classification] of Object.entries(changes)) urls.facts.set(url, { classification, files: 1 });
    const [, { records }] = await runOnce();
    return [urls.asked.splice(0).sort(), records];
  }

  expect(await askedAfter(0)).toEqual([[bad, early, watched], 4]);
  expect(await askedAfter(HOUR, { [early]: 'malicious' })).toEqual([[early], 2]);
  expect(await askedAfter(DAY, { [early]: 'known' })).toEqual([[bad, early], 1]);
  expect(await askedAfter(DAY, { [watched]: 'unknown' })).toEqual([[bad, watched], 1]);
  expect(await askedAfter(2 * DAY, { [watched]: 'known' })).toEqual([[bad, watched], 1]);
  expect(
    await sql(
      "SELECT url, string_agg(verdict, ' ' ORDER BY reported_at) AS verdicts FROM url_verdicts GROUP BY url ORDER BY url",
    ),
  ).toEqual([
    { url: bad, verdicts: 'malicious' },
    { url: early, verdicts: 'unknown malicious known' },
    { url: watched, verdicts: 'known unknown known' },
  ]);
  expect(await sql('SELECT verdict FROM urls ORDER BY url')).toEqual(
    ['malicious', 'known', 'known'].map((verdict) => ({ verdict })),
  );
});

test('a URL that makes the service fail waits an hour, and holds up neither reports nor files', async () => {
  const { notify, urls, faults, clock, command, runOnce, sql } = await deployReports({}, { cloud: { retries: 1 } });
  for (let index = 0; index < 20; index++) notify(`http://site-${index}.example/`, { refused: index === 7 && 500 });
  notify('http://bad.example/', { classification: 'malicious', files: 2 });
  faults.add({ path: 'downloaded_files', status: 500, times: 2 });
  expect(await command(['run', '--once'])).toMatchObject({ status: 1, stdout: expect.stringContaining('500 to POST') });
  const counts = () =>
    sql(
      'SELECT (SELECT count(*) FROM url_reports) AS reports, (SELECT count(*) FROM url_files) AS files, (SELECT count(*) FROM dead_letters) AS dead',
    );
  expect(await counts()).toEqual([{ reports: 20, files: 0, dead: 0 }]);

  urls.facts.set('http://site-7.example/', { classification: 'known' });
  clock.advance(HOUR + 10);
  await runOnce();
  expect(await counts()).toEqual([{ reports: 21, files: 2, dead: 0 }]);
});

test('a token for files that is always refused is given up, on record, after one fresh start', async () => {
  const { notify, urls, faults, runOnce, sql } = await deployReports();
  notify('http://bad.example/', { classification: 'malicious', files: 1500 });
  for (const after of [1, 3]) faults.add({ path: 'downloaded_files', status: 400, after });
  expect(await runOnce()).toMatchObject([{}, { records: 1001, dead_letters: 1 }]);
  expect([[...urls.quota.values()], await sql('SELECT reason FROM dead_letters')]).toEqual([
    [3],
    [{ reason: expect.stringContaining('Not all the files') }],
  ]);
});

test('a report or a file that is published again, because the queue never heard of the first time, is one event', async () => {
  const { notify, command, runOnce, sql } = await deployReports();
  notify('http://bad.example/', { classification: 'malicious', files: 2 });
  await command(['migrate']);
  for (const notSettled of ['answered_at IS NULL', 'paging IS NULL AND (answered_at IS NULL OR files_due_at IS NOT NULL)']) {
    await sql(`ALTER TABLE url_queue ADD CONSTRAINT outage CHECK (${notSettled})`);
    expect(await command(['run', '--once'])).toMatchObject({ status: 1, stdout: expect.stringContaining('outage') });
    await sql('ALTER TABLE url_queue DROP CONSTRAINT outage');
  }
  expect(await runOnce()).toMatchObject([{}, { records: 2 }]);
  expect([await sql('SELECT FROM url_reports'), await sql('SELECT FROM url_file_snapshots')]).toEqual([[{}], [{}, {}]]);
});

test('a later report is the current one, even from a process whose clock is behind', async () => {
  const { notify, command, runOnce, sql } = await deployReports();
  notify('http://site.example/');
  await runOnce();
  notify('http://site.example/', { classification: 'malicious', files: 0 }, NOON - 60);
  const { env, set } = shiftedClock();
  set(-600);
  expect(await command(['run', '--once'], { env })).toMatchObject({ status: 0 });
  expect(await sql('SELECT verdict FROM urls')).toEqual([{ verdict: 'malicious' }]);
});

test('a notification that is dated decades ahead does not put off the next report until then', async () => {
  const deployment = await deployReports();
  const { notifications } = deployment.simulator;
  notifications.timeline.add(NOON - HOUR, { fields: { url: 'http://a.example/', analysis_time: '2090-01-01T00:00:00' } });
  await deployment.runOnce();
  const [{ due_at, analysed_at, notified }] = await deployment.sql('SELECT * FROM url_queue');
  expect([due_at / 1000 - NOON, analysed_at / 1000 - NOON].map((seconds) => Math.abs(seconds) < DAY)).toEqual([true, true]);
  expect(notified).toBe(false);
});
