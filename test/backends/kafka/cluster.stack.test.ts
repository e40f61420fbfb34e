import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import Broker from 'kafkajs/src/broker/index.js';
import { expect, onTestFinished, test, vi } from 'vitest';
import { describeDurability } from '../../../src/backends/topics/durability.js';
import { kafkaOptions } from '../../../src/backends/topics/kafka/options.js';
import { KafkaTopics } from '../../../src/backends/topics/kafka/kafka.js';
import { createErrorFromCode, kafkajs } from '../../../src/backends/topics/kafka/kafkajs.js';
import { describe } from '../../../src/core/failure.js';
import { freshBackends, stack } from '../../support/backends.js';
import { deploy } from '../../support/deployment.js';
import { threeBrokers } from '../../support/kafka.js';
import { identityProvider } from '../../support/logins.js';

function connect(options) {
  const log = { debug() {}, info() {}, warn: vi.fn() };
  const topics = new KafkaTopics(kafkaOptions.parse(options), 2000, log);
  onTestFinished(() => topics.close());
  return { topics, warnings: () => log.warn.mock.calls.map(([, message]) => message) };
}

async function withAdmin(brokers, work) {
  const admin = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.NOTHING, retry: { retries: 0 } }).admin();
  return admin
    .connect()
    .then(() => work(admin))
    .finally(() => admin.disconnect());
}

/** A topic's replication factor and its min.insync.replicas. */
const durability = (brokers, name) =>
  withAdmin(brokers, async (admin) => {
    // This names a topic to kafkajs's client, which would otherwise ask about all of them.
    await admin.fetchTopicOffsets(name);
    const { topics } = await admin.fetchTopicMetadata({ topics: [name] });
    const { resources } = await admin.describeConfigs({
      resources: [{ type: kafkajs.ConfigResourceTypes.TOPIC, name, configNames: ['min.insync.replicas'] }],
    });
    return [topics[0].partitions[0].replicas.length, Number(resources[0].configEntries[0].configValue)];
  });

test('a single broker needs no settings, and both the log and doctor say that its topics are weak', async () => {
  const deployment = await deploy({});
  const { brokers, topic_prefix } = deployment.config.kafka;
  const { status, stderr } = await deployment.command(['run', '--once']);
  expect([status, stderr]).toEqual([0, expect.stringContaining('kafka.replication_factor')]);
  expect(await durability(brokers, `${topic_prefix}.detections`)).toEqual([1, 1]);
  expect(await deployment.rows('doctor')).toContainEqual({
    check: 'topics',
    state: 'ok',
    detail: expect.stringContaining('can lose messages'),
  });
});

test('settings that the cluster cannot meet are not weakened', async () => {
  const { kafka } = await freshBackends();
  const ensure = (settings) => connect({ ...kafka, ...settings }).topics.ensure([`${kafka.topic_prefix}.topic`]);
  await expect(ensure({ replication_factor: 2 })).rejects.toMatchObject({ code: 'refused' });
  await expect(ensure({ min_insync_replicas: 2 }).catch(describe)).resolves.toContain('at least 2 brokers');
  expect(() => ensure({ replication_factor: 1, min_insync_replicas: 2 })).toThrow('min_insync_replicas');
});

test.each([
  ['INVALID_CONFIG', 40],
  ['POLICY_VIOLATION', 44],
])('a cluster that answers min.insync.replicas with %s, as MSK Serverless may, gets topics without it', async (_, code) => {
  const { createTopics, describeConfigs } = Broker.prototype;
  vi.spyOn(Broker.prototype, 'createTopics').mockImplementation(function (request) {
    const isAllowed = request.topics.every(({ configEntries }) => configEntries.every(({ name }) => name === 'cleanup.policy'));
    return isAllowed ? createTopics.call(this, request) : Promise.reject(createErrorFromCode(code));
  });
  vi.spyOn(Broker.prototype, 'describeConfigs').mockImplementation(async function (request) {
    const answer = await describeConfigs.call(this, request);
    for (const one of answer.resources)
      one.configEntries = one.configEntries.filter(({ configName }) => configName !== 'min.insync.replicas');
    return answer;
  });
  const { kafka } = await freshBackends();
  const [plain, compacted, strict] = ['plain', 'compacted', 'strict'].map((name) => `${kafka.topic_prefix}.${name}`);
  const { topics } = connect(kafka);
  await topics.ensure([plain]);
  await topics.create(compacted, { compacted: true });
  for (const topic of [plain, compacted]) await topics.publish(topic, [{ key: 'key', value: 'value' }]);
  const query = { type: kafkajs.ConfigResourceTypes.TOPIC, name: compacted, configNames: ['cleanup.policy'] };
  const { resources } = await withAdmin(kafka.brokers, (admin) => admin.describeConfigs({ resources: [query] }));
  expect(resources[0].configEntries).toMatchObject([{ configValue: 'compact' }]);
  await expect(connect({ ...kafka, min_insync_replicas: 1 }).topics.ensure([strict])).rejects.toMatchObject({
    code: 'refused',
    details: { remedy: expect.stringContaining('kafka.min_insync_replicas') },
  });

  // One replica is weak whatever the setting. With three, a setting that is not shown is not judged.
  expect(await describeDurability(topics, [plain])).toContain('can lose messages');
  vi.spyOn(topics.admin, 'partitions').mockResolvedValue([{ topic: plain, partition: 0, leader: 1, replicas: 3 }]);
  expect(await describeDurability(topics, [plain])).toContain('was not checked');
});

test('a principal that changes between two logins, as a role does on EKS, only takes a new connection', async () => {
  const provider = await identityProvider(stack.KAFKA_USERNAME);
  // kafkajs logs in again 10 s before its session ends.
  provider.seconds = 12;
  const { kafka } = await freshBackends();
  const secure = { brokers: [stack.KAFKA_TLS_BROKER], ssl: { ca: stack.KAFKA_CA }, sasl: provider.sasl };
  const { topics } = connect({ ...kafka, ...secure });
  const [topic, group] = ['topic', 'group'].map((name) => `${kafka.topic_prefix}.${name}`);
  await topics.ensure([topic]);
  const values = new Set();
  const consumer = topics.consume(group, [topic], {
    onBatch: ({ deliveries, commit }) => (deliveries.forEach(({ value }) => values.add(String(value))), commit()),
  });
  onTestFinished(() => consumer.stop());
  const publish = (value) => topics.publish(topic, [{ key: 'key', value }]);
  await publish('before');
  await expect.poll(() => values).toContain('before');

  // This is the other principal that the stack's broker allows everything.
  provider.principal = 'ANONYMOUS';
  let refusal;
  await expect.poll(() => publish('between').catch((error) => (refusal = error))).toBeDefined();
  expect(refusal).toMatchObject({ message: expect.stringContaining('Cannot change principals'), retryable: true });
  await publish('after');
  await expect.poll(() => values).toContain('after');
});

test('a cluster with a broker down gets fully replicated topics, and a leaderless topic stops no other', async () => {
  const { brokers, start, stop } = await threeBrokers();
  const listing = async () => JSON.parse((await promisify(execFile)('kcat', ['-L', '-J', '-b', brokers[0]])).stdout);
  const untilLive = (count) => expect.poll(async () => (await listing()).brokers).toHaveLength(count);
  const message = { key: 'key', value: 'value' };

  // The third broker has never run, so only the brokers' settings show that there should be one.
  [0, 1].forEach(start);
  await untilLive(2);
  const early = await connect({ brokers }).topics.ensure(['early']).catch(describe);
  expect.soft(early).toContain('at least 3 brokers');

  start(2);
  await untilLive(3);
  const onlyOnThird = (topic) => ({ topic, replicaAssignment: [{ partition: 0, replicas: [2] }] });
  await withAdmin(brokers, (admin) => admin.createTopics({ topics: ['theirs', 'weak'].map(onlyOnThird), waitForLeaders: false }));
  const before = connect({ brokers }).topics;
  await expect.poll(() => before.lag('group', ['weak'])).toEqual({ weak: 0 });
  await before.publish('weak', [message]);
  await stop(2);
  await untilLive(2);

  const { topics, warnings } = connect({ brokers, partitions: 2 });
  await topics.ensure(['ours', 'weak']);
  expect([await durability(brokers, 'ours'), warnings()]).toEqual([[3, 2], []]);
  expect(await topics.weakAmong(['ours', 'weak', 'absent'])).toEqual(['weak']);
  await topics.writeLabels('labels', new Map([['ours', 'label']]));
  expect(await topics.readLabels('labels', ['ours', 'absent'])).toEqual(new Map([['ours', 'label']]));
  await topics.publish('ours', [message]);
  expect(await topics.lag('group', ['ours'])).toEqual({ ours: 1 });
  await expect(topics.lag('group', ['ours', 'weak'])).rejects.toMatchObject({
    retryable: true,
    message: expect.stringContaining('weak has no leader'),
  });

  const delivered = new Set();
  const consumer = topics.consume('group', ['ours', 'weak'], {
    onBatch: ({ topic, commit }) => (delivered.add(topic), commit()),
  });
  onTestFinished(() => consumer.stop());
  await expect.poll(() => [...delivered]).toEqual(['ours']);
  start(2);
  await expect.poll(() => [...delivered]).toEqual(['ours', 'weak']);
});
