import { execFileSync } from 'node:child_process';
import Connection from 'kafkajs/src/network/connection.js';
import { expect, onTestFinished, test, vi } from 'vitest';
import { DAY } from '../../../src/core/time.js';
import { kafkaClient, openMigrated, stack, withKafkaAdmin } from '../../support/backends.js';
import { deploy } from '../../support/deployment.js';
import { someDetections } from '../../support/events.js';
import { createTopic } from '../../support/kafka.js';

async function deployFeed(entries, more) {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'] } }, more);
  deployment.feeds.family('Examplebot').scatter(entries, deployment.now - DAY, deployment.now - 100);
  return Object.assign(deployment, { topic: `${deployment.config.kafka.topic_prefix}.detections` });
}

const expireAll = (topic) =>
  withKafkaAdmin(async (admin) => admin.deleteTopicRecords({ topic, partitions: await admin.fetchTopicOffsets(topic) }));

test('kcat reads one plain JSON event a message, keyed by its hash', async () => {
  const deployment = await deployFeed(1500);
  await deployment.runOnce();
  await deployment.runOnce();
  const printed = execFileSync('kcat', ['-C', '-q', '-e', '-b', stack.KAFKA_BROKER, '-t', deployment.topic, '-f', '%k %s\n'], {
    maxBuffer: 1e8,
  });
  const messages = String(printed)
    .trim()
    .split('\n')
    .map((line) => ({ key: line.slice(0, 40), event: JSON.parse(line.slice(41)) }));
  expect(messages.map(({ key }) => key).sort()).toEqual(
    deployment.feeds
      .servable()
      .map(({ sha1 }) => sha1)
      .sort(),
  );
  expect(messages[0].event).toMatchObject({
    event_id: expect.stringMatching(/^[0-9a-f]{32}$/),
    schema_version: 1,
    observed_at: expect.stringMatching(/Z$/),
    raw_ref: expect.stringMatching(/^raw\/family_feed\/dt=/),
    sha1: messages[0].key,
  });
  const { groups } = await withKafkaAdmin((admin) => admin.listGroups());
  const { topic_prefix } = deployment.config.kafka;
  expect(groups.map(({ groupId }) => groupId)).toEqual(
    expect.arrayContaining([`${topic_prefix}.postgres`, `${topic_prefix}.lake`]),
  );
});

test('a partition with good, broken, null and good messages gives two rows, two dead letters and no lag', async () => {
  const deployment = await deployFeed(0);
  await deployment.runOnce();
  const [first, last] = someDetections(0, 2).map((event) => JSON.stringify(event));
  const producer = kafkaClient().producer();
  await producer.connect();
  await producer.send({
    topic: deployment.topic,
    messages: [first, '{not json', null, last].map((value) => ({ partition: 0, value })),
  });
  await producer.disconnect();

  await deployment.runOnce();
  expect(await deployment.sql('SELECT sha1 FROM detections')).toHaveLength(2);
  expect(await deployment.lake('detections', 'SELECT sha1 FROM lake')).toHaveLength(2);
  const letters = [
    { reason: 'The message has no value', payload: '' },
    { reason: 'The message is not JSON', payload: '{not json' },
  ];
  expect(await deployment.sql('SELECT reason, payload FROM dead_letters ORDER BY payload')).toEqual(letters);
  expect(await deployment.lake('dead_letters', 'SELECT reason, payload FROM lake ORDER BY payload')).toEqual(letters);
  expect((await deployment.rows('status')).filter(({ part }) => part === 'sink')).toMatchObject([{ lag: 0 }, { lag: 0 }]);
});

test('offsets that fell out of retention while the sinks were stopped are an error in the log, and a gap that a replay fills', async () => {
  const deployment = await deployFeed(100);
  await deployment.runOnce();
  deployment.feeds.family('Examplebot').add(deployment.now - 90, { count: 60 });
  await deployment.rows('run', '--once', '--roles', 'sources');
  await expireAll(deployment.topic);

  const { status, stderr } = await deployment.command(['run', '--once']);
  expect([status, stderr]).toEqual([0, expect.stringMatching(/"level":"error".*retention deleted them/)]);
  const { topic_prefix } = deployment.config.kafka;
  expect(await deployment.sql('SELECT stream, reason, count(*) FROM gaps GROUP BY 1, 2 ORDER BY 1')).toEqual([
    { stream: `${topic_prefix}.lake`, reason: 'offsets_expired', count: 2 },
    { stream: `${topic_prefix}.postgres`, reason: 'offsets_expired', count: 2 },
  ]);
  expect(await deployment.runOnce()).toMatchObject([{ source: 'family_feed', gaps: 0 }]);

  await deployment.expectDetections();
  expect(await deployment.rows('gaps', 'retry', '--all')).toMatchObject(Array(4).fill({ outcome: 'recovered' }));
});

test('offsets that fall out of retention under a running consumer are reported, with or without later messages', async () => {
  for (const later of [['after'], []]) {
    const { topics, qualify } = await openMigrated();
    const [topic, group] = ['topic', 'group'].map((name) => qualify({ name }));
    await topics.ensure([topic], [group]);
    const publish = (values) =>
      topics.publish(
        topic,
        values.map((value) => ({ key: 'same', value })),
      );
    const [values, losses] = [[], []];
    let resume;
    const resumed = new Promise((resolve) => (resume = resolve));
    const consumer = topics.consume(group, [topic], {
      onLoss: async (loss) => void losses.push(loss),
      async onBatch(batch) {
        values.push(...batch.deliveries.map(({ value }) => String(value)));
        await resumed;
        await batch.commit();
      },
    });
    onTestFinished(() => (resume(), consumer.stop()));
    await publish(['before']);
    await expect.poll(() => values).toEqual(['before']);
    await publish(['lost', 'lost']);
    await expireAll(topic);
    await publish(later);
    resume();
    await expect.poll(() => losses).toMatchObject([{ topic, from: 1, to: 3 }]);
    await expect.poll(async () => (await topics.lag(group, [topic]))[topic]).toBe(0);
    expect(values).toEqual(['before', ...later]);
  }
});

test("a clock far ahead of the broker's is an outage that names the clock", async () => {
  const { topics, qualify } = await openMigrated();
  const topic = qualify({ name: 'topic' });
  await topics.ensure([topic], []);
  const publish = () => topics.publish(topic, [{ key: 'key', value: 'value' }]);
  vi.setSystemTime(Date.now() + DAY * 1000);
  onTestFinished(() => vi.useRealTimers());
  await expect(publish()).rejects.toMatchObject({ retryable: true, details: { remedy: "Set this host's clock." } });
  vi.useRealTimers();
  await publish();
});

test('a topic that exists is used as it is', async () => {
  const deployment = await deployFeed(100);
  deployment.config.kafka.compression = 'gzip';
  await createTopic(deployment.topic);
  await deployment.runOnce();
  await deployment.expectDetections();
  expect(await withKafkaAdmin((admin) => admin.fetchTopicOffsets(deployment.topic))).toMatchObject([
    { partition: 0, high: '100' },
  ]);
});

test.each(['plain', 'scram-sha-512'])(
  'TLS with a private CA and SASL %s work, and say what to fix until they do',
  async (mechanism) => {
    const deployment = await deployFeed(100);
    const sasl = { mechanism, username: stack.KAFKA_USERNAME, password: 'the-wrong-password' };
    const kafka = Object.assign(deployment.config.kafka, { brokers: [stack.KAFKA_TLS_BROKER], ssl: true, sasl });
    expect(await deployment.command(['doctor'])).toMatchObject({ status: 1, stdout: expect.stringContaining('kafka.ssl.ca') });
    kafka.ssl = { ca: stack.KAFKA_CA };
    const refused = await deployment.command(['run', '--once', '--log-level', 'debug']);
    expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining('Check kafka.sasl') });
    expect(refused.stderr).not.toContain(sasl.password);
    sasl.password = stack.KAFKA_PASSWORD;
    await deployment.runOnce();
    await deployment.expectDetections();
  },
);

test('two processes share the streams and the partitions, and each event lands once', async () => {
  const families = ['A', 'B', 'C', 'D', 'E', 'F'];
  const deployment = await deploy({ family_feed: { families, concurrency: 1 } }, { lake: { flush_age: '1s' } });
  for (const name of families) deployment.feeds.family(name).scatter(3000, deployment.now - DAY, deployment.now - 100);
  await Promise.all([deployment.runOnce(), deployment.runOnce()]);
  // Not from their summaries: the later to start may publish again a page that the other is just publishing.
  expect(await deployment.sql('SELECT sum(records)::int AS fetched FROM streams')).toEqual([{ fetched: 18_000 }]);
  await deployment.expectDetections();
});

test('reading the commits or the labels takes one offset fetch, and leaves out a topic that does not exist', async () => {
  const { topics, qualify } = await openMigrated();
  const [topic, absent, group] = ['topic', 'absent', 'group'].map((name) => qualify({ name }));
  await topics.ensure([topic], [group]);
  await withKafkaAdmin((admin) => admin.setOffsets({ groupId: group, topic, partitions: [{ partition: 1, offset: '7' }] }));
  await topics.commits(group, [topic]);
  const send = vi.spyOn(Connection.prototype, 'send');
  expect(await topics.commits(group, [absent, topic])).toEqual(
    [0, 7].map((committed, partition) => ({ topic, partition, committed })),
  );
  expect([...(await topics.readLabels(group, [absent, topic])).keys()]).toEqual([topic]);
  expect(await topics.commits(group, [absent])).toEqual([]);
  expect(send.mock.calls.map(([{ request }]) => request.apiName).join(' ')).toBe(
    'Metadata OffsetFetch Metadata OffsetFetch Metadata',
  );
});
