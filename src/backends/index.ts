import { join } from 'node:path';
import { closeToOthers, makeDataDir } from '../core/disk.js';
import type { Log } from '../core/log.js';
import type { DatabasePool } from './database/database.js';
import type { PostgresOptions } from './database/postgres-options.js';
import { DirectoryObjects } from './objects/directory.js';
import type { Objects } from './objects/objects.js';
import type { S3Options } from './objects/s3-options.js';
import { DEFAULT_TOPIC_PREFIX, type KafkaOptions } from './topics/kafka/options.js';
import { TableTopics } from './topics/table.js';
import type { Topics, UserTopics } from './topics/topics.js';

/** The part of the config that chooses the backends. A backend without a section is embedded, in `data_dir`. */
interface BackendSettings {
  postgres?: PostgresOptions;
  kafka?: KafkaOptions;
  s3?: S3Options;
  data_dir: string;
  takeover: number;
}

export interface Backends {
  database: DatabasePool;
  topics: Topics;
  /** Present only with Kafka. */
  userTopics?: UserTopics;
  objects: Objects;
  /** The full name of a record kind's topic, or of a sink's consumer group. */
  qualify: (what: { name: string }) => string;
  close(): Promise<void>;
}

/** Nothing connects until it is used. A driver is loaded only if it is configured, which keeps commands quick to start. */
export async function openBackends({ postgres, kafka, s3, data_dir, takeover }: BackendSettings, log: Log): Promise<Backends> {
  if (!postgres) await makeDataDir(data_dir);
  // An earlier release, a restored backup or Kubernetes's fsGroup may have left these folders open.
  if (!postgres) await closeToOthers(join(data_dir, 'postgres'));
  if (!s3) await closeToOthers(join(data_dir, 'objects'));
  const database = postgres
    ? (await import('./database/postgres.js')).openPostgres(postgres)
    : (await import('./database/pglite.js')).openPglite(data_dir);
  const userTopics = kafka && new (await import('./topics/kafka/kafka.js')).KafkaTopics(kafka, takeover * 1000, log);
  const topics = userTopics ?? new TableTopics(database, log);
  const objects = s3 ? new (await import('./objects/s3.js')).S3Objects(s3) : new DirectoryObjects(join(data_dir, 'objects'));
  return {
    database,
    topics,
    userTopics,
    objects,
    qualify: ({ name }) => `${kafka?.topic_prefix ?? DEFAULT_TOPIC_PREFIX}.${name}`,
    async close() {
      objects.close();
      await topics.close();
      await database.close();
    },
  };
}
