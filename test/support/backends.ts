import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import kafkajs from 'kafkajs';
import pg from 'pg';
import { inject, onTestFinished } from 'vitest';
import { migrate } from '../../src/backends/database/migrate.js';
import { openBackends } from '../../src/backends/index.js';
import { configSchema } from '../../src/config/schema.js';
import { createLog } from '../../src/core/log.js';
import { SCHEMA } from './schema.js';
import { copyTemplate, lendDatabase } from './shared-database.js';

/** The addresses of real Kafka, Postgres and S3, or nothing when the suite runs on the embedded backends. */
export const stack = inject('stack');

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
process.env.AWS_EC2_METADATA_DISABLED = 'true';
process.env.KAFKAJS_NO_PARTITIONER_WARNING = '1';

/** The size of a bulk case: `full` on the stack with FULL_SIZE=1, and otherwise `small`. */
export const sized = ({ full, small }) => (stack && process.env.FULL_SIZE ? full : small);

export const silentLog = createLog('silent');
export const uniqueName = () => `t${randomBytes(6).toString('hex')}`;

export function temporaryDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'threatweir-test-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true, maxRetries: 3 }));
  return directory;
}

export async function asAdministrator(statement) {
  const client = new pg.Client(stack.DATABASE_URL);
  await client.connect();
  await client.query(statement).finally(() => client.end());
}

export function kafkaClient() {
  return new kafkajs.Kafka({ brokers: [stack.KAFKA_BROKER], logLevel: kafkajs.logLevel.NOTHING });
}

export async function withKafkaAdmin(work) {
  const admin = kafkaClient().admin();
  await admin.connect();
  return work(admin).finally(() => admin.disconnect());
}

export function s3Client() {
  const credentials = { accessKeyId: stack.AWS_ACCESS_KEY_ID, secretAccessKey: stack.AWS_SECRET_ACCESS_KEY };
  return new S3Client({ endpoint: stack.S3_ENDPOINT, region: 'us-east-1', forcePathStyle: true, credentials });
}

/**
 * The config of an empty, migrated database. An embedded one is open already. With `own` it is closed, so that the first
 * process to use it becomes its owner. With `blank` it has no tables yet.
 */
export async function freshDatabase({ blank = false, own = false } = {}) {
  const data_dir = temporaryDirectory();
  if (!stack) {
    if (own) copyTemplate(data_dir);
    else if (!blank) await lendDatabase(data_dir);
    return { data_dir };
  }
  const name = uniqueName();
  await asAdministrator(`CREATE DATABASE ${name} TEMPLATE ${(!blank && inject('template')) || 'template1'}`);
  onTestFinished(() => asAdministrator(`DROP DATABASE IF EXISTS ${name} WITH (FORCE)`));
  return { data_dir, postgres: { url: stack.DATABASE_URL.replace(/\w+$/, name) } };
}

/** The config of empty backends that belong to the current test. */
export async function freshBackends(options) {
  const database = await freshDatabase(options);
  if (!stack) return database;
  const name = uniqueName();
  await s3Client().send(new CreateBucketCommand({ Bucket: name }));
  onTestFinished(() =>
    withKafkaAdmin(async (admin) =>
      admin.deleteTopics({ topics: (await admin.listTopics()).filter((topic) => topic.startsWith(name)) }),
    ),
  );
  return {
    ...database,
    takeover: '4s',
    kafka: { brokers: [stack.KAFKA_BROKER], topic_prefix: name, partitions: 2 },
    s3: {
      bucket: name,
      prefix: 'intel',
      endpoint: stack.S3_ENDPOINT,
      force_path_style: true,
      access_key_id: stack.AWS_ACCESS_KEY_ID,
      secret_access_key: stack.AWS_SECRET_ACCESS_KEY,
    },
  };
}

/** Opens backends in this process, for the length of the test. */
export async function open(settings, log = silentLog) {
  const backends = await openBackends(configSchema.parse(settings), log);
  onTestFinished(() => backends.close());
  return backends;
}

export async function openMigrated(settings) {
  const backends = await open(settings ?? (await freshBackends()));
  await migrate(backends.database, SCHEMA);
  return backends;
}

export async function keysIn(objects, folder, after) {
  const keys = [];
  for await (const { key } of objects.list(folder, after)) keys.push(key);
  return keys;
}
