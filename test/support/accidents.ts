// What operators do to the backends. Each function takes a deployment's config.
import kafkajs from 'kafkajs';
import { expect, onTestFinished } from 'vitest';
import { mapConcurrently } from '../../src/core/collections.js';
import { retry } from '../../src/core/retry.js';
import { asAdministrator, keysIn, open, uniqueName, withKafkaAdmin } from './backends.js';

const databaseOf = ({ postgres }) => /\w+$/.exec(postgres.url)[0];

async function disconnect(name) {
  await asAdministrator(`ALTER DATABASE ${name} ALLOW_CONNECTIONS false`);
  await asAdministrator(`SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '${name}'`);
}

/** Takes an exact copy of the database, and resolves to its part of a config. */
export async function copyDatabase(config) {
  const [name, copy] = [databaseOf(config), uniqueName()];
  await disconnect(name);
  await asAdministrator(`CREATE DATABASE ${copy} TEMPLATE ${name}`);
  await asAdministrator(`ALTER DATABASE ${name} ALLOW_CONNECTIONS true`);
  onTestFinished(() => asAdministrator(`DROP DATABASE IF EXISTS ${copy} WITH (FORCE)`));
  return { url: config.postgres.url.replace(/\w+$/, copy) };
}

export const dropDatabase = (config) => asAdministrator(`DROP DATABASE ${databaseOf(config)} WITH (FORCE)`);

/** Copies the objects of a folder, or all, from one config's store to another's. */
export async function copyArchive(from, to, folder = '') {
  const [source, target] = await Promise.all(
    [from, to].map(({ s3, data_dir }) => open({ s3, data_dir, postgres: from.postgres })),
  );
  await mapConcurrently(await keysIn(source.objects, folder), 8, async (key) => {
    const body = await source.objects.get(key);
    if (body) await target.objects.put(key, body);
  });
}

/** Resolves to a function that puts a copy of the database in its place, even under running processes. */
export async function backUpDatabase(config) {
  const [name, copy] = [databaseOf(config), databaseOf({ postgres: await copyDatabase(config) })];
  return async () => {
    await disconnect(name);
    await asAdministrator(`ALTER DATABASE ${name} RENAME TO ${copy}_old; ALTER DATABASE ${copy} RENAME TO ${name}`);
    await asAdministrator(`DROP DATABASE ${copy}_old WITH (FORCE)`);
  };
}

export const topicOf = ({ kafka }, kind = 'detections') => `${kafka.topic_prefix}.${kind}`;

export const deleteTopic = (config, kind) => withKafkaAdmin((admin) => admin.deleteTopics({ topics: [topicOf(config, kind)] }));

/** As a provisioning tool would, after the topic was deleted. */
export const createTopic = (config) =>
  withKafkaAdmin((admin) =>
    admin.createTopics({ topics: [{ topic: topicOf(config), numPartitions: 3 }], waitForLeaders: false }),
  );

/**
 * Makes a topic refuse every message, until the function that this resolves to is called. Deleting the topic would not do that,
 * since a running process creates it again.
 */
export async function refuseMessages(config, kind) {
  const [topic, name] = [{ type: kafkajs.ConfigResourceTypes.TOPIC, name: topicOf(config, kind) }, 'max.message.bytes'];
  const limitTo = (value) =>
    withKafkaAdmin(async (admin) => {
      await admin.alterConfigs({ resources: [{ ...topic, configEntries: [{ name, value }] }] });
      // The controller answers before the broker has the new setting.
      await expect
        .poll(() => admin.describeConfigs({ resources: [{ ...topic, configNames: [name] }] }))
        .toMatchObject({ resources: [{ configEntries: [{ configValue: value }] }] });
    });
  await limitTo('1');
  return () => limitTo('1048588');
}

/** Moves both sinks' groups to the end of the topic. No sink may be running. */
export function skipToEnd(config, kind) {
  const topic = topicOf(config, kind);
  return withKafkaAdmin(async (admin) => {
    const partitions = (await admin.fetchTopicOffsets(topic)).map(({ partition, high }) => ({ partition, offset: high }));
    const reset = (sink) => retry(() => admin.setOffsets({ groupId: topicOf(config, sink), topic, partitions }), { retries: 8 });
    await Promise.all(['postgres', 'lake'].map(reset));
  });
}

/** Deletes the topic's messages, as retention does. */
export function expireMessages(config, kind) {
  const topic = topicOf(config, kind);
  return withKafkaAdmin(async (admin) => {
    const partitions = (await admin.fetchTopicOffsets(topic)).map(({ partition, high }) => ({ partition, offset: high }));
    await admin.deleteTopicRecords({ topic, partitions });
  });
}
