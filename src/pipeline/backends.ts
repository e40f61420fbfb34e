import { join } from 'node:path';
import type { Database } from '../backends/database/database.js';
import { DirectoryObjects } from '../backends/objects/directory.js';
import type { Objects } from '../backends/objects/objects.js';
import { DEFAULT_TOPIC_PREFIX } from '../backends/topics/kafka-options.js';
import { TableTopics } from '../backends/topics/table.js';
import type { Topics, UserTopics } from '../backends/topics/topics.js';
import type { Config } from '../config/index.js';
import type { Log } from '../core/log.js';

export interface Backends {
  database: Database;
  topics: Topics;
  userTopics?: UserTopics;
  objects: Objects;
  /** The full name of a record kind's topic, or of a sink's consumer group. */
  qualify: (what: { name: string }) => string;
  close(): Promise<void>;
}

/** Nothing connects until it is used. A driver is loaded only if it is configured, which keeps commands quick to start. */
export async function openBackends({ postgres, kafka, s3, data_dir, takeover }: Config, log: Log): Promise<Backends> {
  const database = postgres
    ? (await import('../backends/database/postgres.js')).openPostgres(postgres)
    : (await import('../backends/database/pglite.js')).openPglite(data_dir);
  const userTopics = kafka && new (await import('../backends/topics/kafka.js')).KafkaTopics(kafka, takeover * 1000, log);
  const topics = userTopics ?? new TableTopics(database, log);
  const objects = s3
    ? new (await import('../backends/objects/s3.js')).S3Objects(s3)
    : new DirectoryObjects(join(data_dir, 'objects'));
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
