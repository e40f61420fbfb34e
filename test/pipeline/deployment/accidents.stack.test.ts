import { expect, test, vi } from 'vitest';
import { KafkaTopics } from '../../../src/backends/topics/kafka/kafka.js';
import { Failure } from '../../../src/core/failure.js';
import { backUpDatabase, copyArchive, createTopic, deleteTopic, expireMessages, skipToEnd } from '../../support/accidents.js';
import { freshBackends, freshDatabase } from '../../support/backends.js';
import { shiftedClock } from '../../support/clock.js';
import { deployFamily } from '../../support/feed.js';

const EVERY_SECOND = { schedule: '* * * * * *', lake: { flush_age: '200ms' } };

/** A deployment that has stored one batch. */
async function deployed(more) {
  const deployment = await deployFamily(more);
  deployment.arrive();
  await deployment.runOnce();
  return deployment;
}

async function stored({ sql, lake }) {
  const [[{ count }], inLake] = [await sql('SELECT count(*) FROM detections'), await lake('detections', 'SELECT 1 FROM lake')];
  return [count, inLake.length];
}

test('a database that is restored from a backup gets back its events, callbacks and decisions, and the lake is not doubled', async () => {
  const deployment = await deployed({ workers: 1, sources: { worker_callback: { token: 'the-token-for-workers' } } });
  const { config, rows, runOnce, run, sql, fleet, arrive, troubles } = deployment;
  const restore = await backUpDatabase(config);
  arrive();
  const running = await run();
  const [worker] = fleet.workers;
  worker.callback = { url: `${running.url}/callbacks/${worker.name}?token=the-token-for-workers` };
  worker.add();
  await worker.sendCallbacks();
  await rows('allow', 'add', 'http://ours.example/', '--reason', 'ours');
  await expect.poll(() => sql('SELECT count(*) FROM detections')).toEqual([{ count: 200 }]);
  await running.stop();

  await restore();
  expect(await troubles()).toEqual([expect.stringContaining('older than the archive')]);
  expect(await runOnce()).toContainEqual(expect.objectContaining({ source: 'family_feed', records: 0 }));
  await deployment.expectComplete();
  expect([await rows('allow', 'list'), await sql('SELECT status FROM worker_tasks')]).toMatchObject([
    [{ reason: 'ours' }],
    [{ status: 'processed' }],
  ]);
  expect(await rows('status')).toContainEqual(
    expect.objectContaining({ detail: expect.stringContaining('A replay of the archive ended') }),
  );
});

test('a database that is restored under a running pipeline catches up too', async () => {
  const deployment = await deployed(EVERY_SECOND);
  const { config, arrive, run } = deployment;
  const restore = await backUpDatabase(config);
  const running = await run();
  arrive();
  await expect.poll(() => stored(deployment)).toEqual([200, 200]);
  await restore();
  arrive();
  await running.logged('Replayed the archive');
  await expect.poll(() => stored(deployment)).toEqual([300, 300]);
  // Each sink and partition notices the restore by itself, so a second replay may follow.
  await expect.poll(deployment.troubles).toEqual([]);
  await running.stop();
  await deployment.expectComplete();
});

test('after a restore, nothing that has not changed is stored as a change, though a clock was ahead before the backup', async () => {
  const url = 'http://changing.example/';
  const deployment = await deployFamily({ sources: { url_reports: { watch: [url], watch_interval: '1h' }, account: {} } });
  const { config, simulator, clock, runOnce, sql } = deployment;
  const counts = () =>
    sql(
      'SELECT count(*) FROM url_reports UNION ALL SELECT count(*) FROM url_files UNION ALL SELECT count(*) FROM account_changes',
    );
  simulator.urls.facts.set(url, { classification: 'known' });
  const ahead = shiftedClock();
  // Kafka refuses a timestamp that is more than an hour ahead.
  ahead.set(1800);
  expect(await deployment.command(['run', '--once'], { env: ahead.env })).toMatchObject({ status: 0 });
  const restore = await backUpDatabase(config);
  simulator.urls.facts.set(url, { classification: 'malicious', files: 2 });
  simulator.management.addUser('joined');
  clock.advance(7200);
  await runOnce();
  const before = await counts();
  await restore();
  clock.advance(7200);
  await runOnce();
  expect(await counts()).toEqual(before);
});

const TOPIC_ACCIDENTS = {
  'their topic is deleted': ({ config }) => deleteTopic(config),
  async 'their topic is deleted, made anew, and grows past the old offset'({ config, arriveUnread }) {
    await deleteTopic(config);
    await expect.poll(() => createTopic(config)).toBe(true);
    await arriveUnread(300);
  },
  'topic_prefix changes': ({ config }) => void (config.kafka.topic_prefix += '-new'),
  'the groups are reset to the end': ({ config }) => skipToEnd(config),
  'the topics move from Kafka into the database': ({ config }) => void delete config.kafka,
};

test.each(Object.keys(TOPIC_ACCIDENTS))('unread messages land all the same when %s', async (name) => {
  const deployment = await deployed();
  await deployment.arriveUnread();
  await TOPIC_ACCIDENTS[name](deployment);
  if (!name.includes('grows'))
    await expect.poll(deployment.troubles).toContainEqual(expect.stringContaining('backend agreement'));
  deployment.arrive();
  await deployment.runOnce();
  await deployment.expectComplete();
});

test('unread messages land all the same when the topics move from the database to Kafka', async () => {
  const deployment = await deployFamily();
  const { config } = deployment;
  const { kafka } = config;
  delete config.kafka;
  deployment.arrive();
  await deployment.runOnce();
  await deployment.arriveUnread();
  config.kafka = kafka;
  deployment.arrive();
  await deployment.runOnce();
  await deployment.expectComplete();
});

test('a topic that is deleted under a running pipeline makes it unready, and is made anew', async () => {
  const deployment = await deployed(EVERY_SECOND);
  const { url, stop } = await deployment.run();
  const ready = async () => (await fetch(`${url}/readyz`)).status;
  // The pipeline could otherwise create the topic again before a probe has missed it.
  const ensure = vi.spyOn(KafkaTopics.prototype, 'ensure').mockRejectedValue(new Failure('unavailable', 'Held back'));
  await deleteTopic(deployment.config);
  deployment.arrive();
  await expect.poll(ready).toBe(503);
  ensure.mockRestore();
  await expect.poll(() => stored(deployment)).toEqual([200, 200]);
  await expect.poll(ready).toBe(200);
  expect(await stop()).toMatchObject({ status: 0 });
  await deployment.runOnce();
  await deployment.expectComplete();
});

test("a second deployment is refused the first one's topics", async () => {
  const [first, second] = [await deployFamily(), await deployFamily()];
  await first.arriveUnread();
  second.config.kafka = first.config.kafka;
  await second.expectRefusal(['run', '--once'], 'belongs to the deployment', 'kafka.topic_prefix');
  await first.runOnce();
  await first.expectComplete();
});

test('two accounts may share a database and a family, and each lake gets every event', async () => {
  const deployment = await deployFamily();
  const { config, runOnce, arrive, sql } = deployment;
  const accounts = [{ ...config }, { ...config, ...(await freshBackends()), postgres: config.postgres }];
  accounts[1].cloud = { ...config.cloud, account: 'second' };
  for (const order of [accounts, accounts.toReversed()]) {
    // In the second round, this entry is behind both accounts' cursors.
    deployment.feeds.family('Examplebot').add(deployment.clock.now() - 3600);
    arrive(99);
    for (const account of order) {
      Object.assign(config, account);
      await runOnce();
    }
  }
  expect(await sql('SELECT count(*) FROM detections')).toEqual([{ count: 200 }]);
  for (const account of accounts) {
    Object.assign(config, account);
    expect(await deployment.rows('audit')).toMatchObject([{ records: 200, postgres: 200, lake: 200, differences: 0 }]);
    expect(await deployment.troubles()).toEqual([]);
  }
});

test('a changed s3.prefix is refused; once it is adopted, a backfill fills the new lake', async () => {
  const deployment = await deployed();
  const { config, rows, expectRefusal, command } = deployment;
  const backfill = [
    'backfill',
    'family_feed',
    '--from',
    '1d',
    '--to',
    new Date((deployment.clock.now() + 60) * 1000).toISOString(),
  ];
  expect(await command(['adopt'])).toMatchObject({ status: 0, stderr: expect.stringContaining('nothing was changed') });
  config.s3.prefix = 'elsewhere';
  for (const args of [['run', '--once'], backfill, ['audit']])
    await expectRefusal(args, 'is new', 'change it back', 'threatweir adopt');
  expect(await deployment.troubles()).toEqual([expect.stringContaining('threatweir adopt')]);
  expect(await command(['adopt'])).toMatchObject({ status: 2, stderr: expect.stringContaining('--yes') });

  expect(await command(['adopt', '--yes'])).toMatchObject({ status: 0 });
  await rows(...backfill);
  expect(await rows('gaps', 'list')).toMatchObject([{ reason: 'backends_adopted' }]);
  await rows('gaps', 'acknowledge', '--all');
  await deployment.expectComplete();
});

test('an archive that is moved to another prefix is the same deployment once that is said, but the old prefix is out of date', async () => {
  const deployment = await deployed();
  const { config, runOnce, arrive, command, expectRefusal } = deployment;
  await copyArchive(config, { ...config, s3: { ...config.s3, prefix: 'moved' } });
  config.s3.prefix = 'moved';
  await expectRefusal(['run', '--once'], 'was copied or moved', 'adopt --moved');
  expect(await command(['adopt', '--moved'])).toMatchObject({ status: 0 });
  arrive();
  await runOnce();
  await deployment.expectComplete();
  config.s3.prefix = 'intel';
  await expectRefusal(['run', '--once'], 'older than the database');
});

test('a new database beside the old archive and topics is filled before anything is polled', async () => {
  const deployment = await deployed();
  Object.assign(deployment.config.postgres, (await freshDatabase({ blank: true })).postgres);
  deployment.arrive();
  expect(await deployment.runOnce()).toMatchObject([{ source: 'family_feed', records: 100 }]);
  await deployment.expectComplete();
});

test.each(['this version', 'a version that kept no list of them'])(
  'a gap of expired messages stays open if the raw objects that %s wrote are gone',
  async (writer) => {
    const deployment = await deployed();
    const { config, keys, command, sql, rows } = deployment;
    const before = await keys('raw/');
    await deployment.arriveUnread();
    await deployment.deleteObjects((await keys('raw/')).filter((key) => !before.includes(key)));
    if (writer !== 'this version') await sql('DELETE FROM unaudited_objects');
    await expireMessages(config);
    await command(['run', '--once']);
    const { status, stdout } = await command(['gaps', 'retry', '--all']);
    expect([status, stdout]).toEqual([1, expect.stringMatching(/is gone|holds only 100 of the 200/)]);
    expect(stdout).not.toContain('recovered');
    expect(await rows('gaps', 'list')).toContainEqual(expect.objectContaining({ reason: 'offsets_expired' }));
  },
);
