import { expect, test } from 'vitest';
import { sleep } from '../../src/core/retry.js';
import { DAY } from '../../src/core/time.js';
import { deploy } from '../support/deployment.js';
import { ask } from '../support/http.js';
import { switchedLine } from '../support/network.js';

test.each([
  { name: 'Postgres', section: 'postgres', key: 'url', seconds: 30 },
  { name: 'S3', section: 's3', key: 'endpoint', seconds: 5 },
])('$name is down for $seconds s: all is retried, and nothing is a dead letter', async ({ section, key, seconds }) => {
  const deployment = await deploy(
    { family_feed: { families: ['Examplebot'], schedule: '* * * * * *' } },
    { lake: { flush_rows: 2000, flush_age: '1s' } },
  );
  const { config, feeds, cloud, now } = deployment;
  const line = await switchedLine(config[section][key]);
  config[section] = { ...config[section], [key]: line.url };
  feeds.family('Examplebot').scatter(20_000, now - 20 * DAY, now - 100);
  const running = await deployment.run();
  const statusOf = async (path) => (await ask(running.url + path)).status;
  await expect.poll(() => cloud.requests.length, { interval: 5 }).toBeGreaterThan(5);

  line.down();
  await sleep(seconds * 1000);
  expect([await statusOf('/healthz'), await statusOf('/readyz'), await statusOf('/metrics')]).toEqual([200, 503, 200]);
  expect(feeds.served().length).toBeLessThan(20_000);
  line.up();

  await expect.poll(() => deployment.sql('SELECT count(*) FROM detections')).toEqual([{ count: 20_000 }]);
  await expect.poll(() => statusOf('/readyz')).toBe(200);
  expect(await running.stop()).toMatchObject({ status: 0 });
  await deployment.expectDetections();
  expect(await deployment.sql('SELECT reason FROM dead_letters UNION ALL SELECT reason FROM gaps')).toEqual([]);
});

test('run waits for a database that is down when it starts', async () => {
  const deployment = await deploy({}, { blank: true });
  const line = await switchedLine(deployment.config.postgres.url);
  deployment.config.postgres = { url: line.url };
  line.down();
  const running = deployment.start('run');
  await expect.poll(() => running.stderr).toContain('Migrating failed, and will be tried again');
  line.up();
  await expect.poll(() => running.stderr).toContain('"Started"');
});
