import pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { expect, onTestFinished, test } from 'vitest';
import { DAY, isoTime } from '../../src/core/time.js';
import { detections } from '../../src/records/detection.js';
import { deploy } from '../support/deployment.js';
import { ask } from '../support/http.js';

const YEARLY = '0 0 1 1 *';

test(
  'three replicas finish a backfill, each event once, with one killed and one frozen past its lease',
  { timeout: 400_000 },
  async () => {
    const families = Array.from({ length: 9 }, (_, index) => `Family${index}`);
    const sources = { family_feed: { families, start: '10d', concurrency: 2, schedule: YEARLY } };
    const deployment = await deploy(sources, { blank: true, cloud: { rate_limits: { feed: 5 } }, lake: { flush_age: '2s' } });
    const { feeds, now, cloud, sql, rows, expectDetections } = deployment;
    for (const family of families) feeds.family(family).scatter(8000, now - 9 * DAY, now - 100);
    const [killed, frozen, survivor] = await Promise.all([1, 2, 3].map(() => deployment.spawnRun()));
    const published = async ({ url }) => /records_published_total\{.*\} [1-9]/.test(await (await ask(`${url}/metrics`)).text());
    await expect.poll(() => Promise.all([killed, frozen, survivor].map(published))).toEqual([true, true, true]);
    const stored = async () => (await sql('SELECT count(*) FROM detections'))[0].count;
    await expect.poll(stored).toBeGreaterThan(0);
    frozen.signal('SIGSTOP');
    await killed.stop('SIGKILL');
    const atFault = await stored();
    expect(atFault).toBeLessThan(60_000);

    await expect.poll(stored, { timeout: 200_000 }).toBeGreaterThan(64_000);
    expect((await sql('SELECT max(fence) AS fence FROM streams'))[0].fence).toBeGreaterThan(1);
    frozen.signal('SIGCONT');
    await expect.poll(stored).toBe(72_000);
    await expect.poll(() => sql('SELECT FROM streams WHERE leased_until IS NOT NULL')).toEqual([]);
    for (const replica of [frozen, survivor]) expect(await replica.stop()).toMatchObject({ status: 0 });
    await expectDetections();
    await rows('audit');
    // The limit is shared: no ten seconds hold what three replicas with a limit each would send.
    const times = cloud.requests.map(({ atMs }) => atMs);
    expect(
      Math.max(...times.map((from) => times.filter((time) => time >= from && time < from + 10_000).length)),
    ).toBeLessThanOrEqual(50);
  },
);

test('an idle replica takes up the poll of one that dies, without waiting for the schedule', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'], schedule: YEARLY } });
  const { feeds, now, clock, faults, cloud, sql } = deployment;
  await deployment.run();
  await expect.poll(() => sql('SELECT FROM streams WHERE succeeded_at IS NOT NULL')).toHaveLength(1);
  feeds.family('Examplebot').add(now + 10, { count: 5 });
  clock.advance(600);
  faults.add({ delay_ms: 600_000 });
  const doomed = await deployment.spawnRun('--roles', 'sources');
  await expect.poll(() => cloud.requests.at(-1).status).toBe(0);
  await doomed.stop('SIGKILL');
  await expect.poll(() => sql('SELECT count(*) FROM detections')).toEqual([{ count: 5 }]);
});

test('a replica that freezes halfway through a COPY does not hold up the others', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'] } });
  const { feeds, now, config, rows, runOnce, expectDetections } = deployment;
  feeds.family('Examplebot').add(now - 500);
  await rows('run', '--once', '--roles', 'sources');
  const [{ sha1, container_hash }] = feeds.servable();
  const id = detections.eventId({ feed: 'Examplebot', record_on: isoTime(now - 500), sha1, container_hash });
  const frozen = new pg.Client({ connectionString: config.postgres.url, application_name: 'threatweir' }).on('error', () => {});
  await frozen.connect();
  onTestFinished(() => frozen.end());
  const columns = '(event_id, schema_version, observed_at, raw_ref, feed, categories, sha1, record_on, tags)';
  await frozen.query(
    `SET threatweir.migration = 'latest'; BEGIN; INSERT INTO threatweir.detections ${columns} VALUES ('${id}', 1, now(), '', '', '[]', '', now(), '{}')`,
  );
  frozen
    .query(copyFrom(`COPY threatweir.detections ${columns} FROM STDIN`))
    .on('error', () => {})
    .write('never ');
  await runOnce();
  await expectDetections();
});

test('one backfill command in three processes survives the death of one and the freezing of another', async () => {
  const families = ['Alpha', 'Beta', 'Gamma'];
  const deployment = await deploy(
    { family_feed: { families, concurrency: 1 } },
    { cloud: { rate_limits: { feed: 2 } }, lake: { flush_age: '1s' } },
  );
  const { feeds, now, sql, expectDetections } = deployment;
  for (const family of families) feeds.family(family).scatter(8000, now - 9 * DAY, now - 2 * DAY);
  const [killed, frozen, survivor] = [1, 2, 3].map(() =>
    deployment.spawn('backfill', 'family_feed', '--from', '10d', '--to', '1d'),
  );
  await expect.poll(() => [killed, frozen, survivor].every(({ stderr }) => stderr.includes('"Started"'))).toBe(true);
  await expect.poll(async () => (await sql('SELECT FROM streams WHERE cursor IS NOT NULL')).length).toBeGreaterThan(1);
  frozen.signal('SIGSTOP');
  await killed.stop('SIGKILL');
  expect(await survivor.ended).toMatchObject({ status: 0 });
  frozen.signal('SIGCONT');
  expect(await frozen.ended).toMatchObject({ status: 0 });
  await expectDetections();
});
