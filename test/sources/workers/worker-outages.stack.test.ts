import { fetch } from 'undici';
import { expect, test } from 'vitest';
import { refuseMessages, topicOf } from '../../support/accidents.js';
import { deploy } from '../../support/deployment.js';
import { deadPort, switchedLine } from '../../support/network.js';
import { expectAllReports } from '../../support/workers.js';

test('callbacks are taken while Kafka and Postgres are down, outlive a kill, and get 503 only without the archive', async () => {
  const deployment = await deploy({ worker_callback: { token: 'the-token-for-workers' } }, { workers: 1 });
  const { config, fleet } = deployment;
  const { postgres, kafka, s3 } = config;
  const archive = await switchedLine(s3.endpoint);
  config.postgres = { url: `postgres://nobody@127.0.0.1:${await deadPort()}/none` };
  config.kafka = { brokers: [`127.0.0.1:${await deadPort()}`] };
  config.s3 = { ...s3, endpoint: archive.url };
  const running = deployment.spawn('run');
  await expect.poll(() => running.stderr).toContain('Listening');
  const { url } = running.logs().find((line) => line.url);
  expect([(await fetch(`${url}/readyz`)).status, (await fetch(`${url}/readyz?for=callbacks`)).status]).toEqual([503, 200]);

  const [worker] = fleet.workers;
  worker.callback = { url: `${url}/callbacks/worker-1?token=the-token-for-workers` };
  for (let count = 0; count < 100; count++) worker.add();
  await worker.sendCallbacks();
  expect(new Set(worker.history.flatMap(({ callbacks }) => callbacks))).toEqual(new Set([200]));
  archive.down();
  const refused = await fetch(worker.callback.url, { method: 'POST', body: '{}' });
  expect([refused.status, refused.headers.get('retry-after')]).toEqual([503, '5']);
  await running.stop('SIGKILL');

  Object.assign(config, { postgres, kafka, s3 });
  await deployment.runOnce();
  await expectAllReports(deployment);
});

test('the reconciler goes on archiving reports while they cannot be published', async () => {
  const deployment = await deploy({ worker_tasks: { schedule: '* * * * * *' } }, { workers: 1 });
  const [worker] = deployment.fleet.workers;
  const running = await deployment.spawnRun('--roles', 'sources');
  const acceptMessages = await refuseMessages(deployment.config, 'worker_tasks');
  for (const records of [1, 2, 3]) {
    worker.add();
    await expect.poll(() => deployment.sql('SELECT records FROM streams')).toEqual([{ records }]);
    await expect.poll(() => running.stderr).toContain('Publishing failed');
  }
  await running.stop('SIGKILL');
  const ends = await deployment.withBackends(({ topics }) => topics.endOffsets([topicOf(deployment.config, 'worker_tasks')]));
  expect(Object.values(ends)).toEqual([0, 0]);
  await acceptMessages();
  deployment.clock.advance(3600);
  await deployment.runOnce();
  await expectAllReports(deployment);
});
