import { randomUUID } from 'node:crypto';
import { pendingMigrations } from '../backends/database/migrate.js';
import type { Objects } from '../backends/objects/objects.js';
import type { Config } from '../config/index.js';
import { describe, Failure } from '../core/failure.js';
import type { Log } from '../core/log.js';
import { withinMs } from '../core/retry.js';
import { redact } from '../core/secrets.js';
import { KINDS } from '../records/index.js';
import type { Backends } from './backends.js';
import { openSources } from './sources.js';

export interface Finding {
  check: string;
  state: 'ok' | 'failing';
  detail: string;
}

/** Runs the checks side by side, and lets none take longer than `limitMs`. One that resolves to text says what it found. */
export function runChecks(checks: Record<string, () => Promise<unknown>>, limitMs: number): Promise<Finding[]> {
  return Promise.all(
    Object.entries(checks).map(([check, run]) =>
      withinMs(limitMs, 'The check', run()).then(
        (found): Finding => ({ check, state: 'ok', detail: typeof found === 'string' ? found : '' }),
        (error: unknown): Finding => ({ check, state: 'failing', detail: redact(describe(error)) }),
      ),
    ),
  );
}

async function tryObjects(objects: Objects): Promise<void> {
  const key = `probe/${randomUUID()}`;
  await objects.put(key, Buffer.from('first'));
  try {
    await objects.create(key, Buffer.from('second'));
    await objects.list('probe/')[Symbol.asyncIterator]().next();
    if ((await objects.get(key))?.toString() === 'first') return;
    throw new Failure('refused', 'The store ignores If-None-Match, on which the lake relies to hold each event once', {
      remedy: 'Use AWS S3, or a store with conditional writes.',
    });
  } finally {
    await objects.delete(key);
  }
}

const CHECK_LIMIT_MS = 60_000;

/** Tries every connection that the config names, each once. */
export async function examine(config: Config, { database, topics, objects, qualify }: Backends, log: Log): Promise<Finding[]> {
  const { postgres, kafka, s3, data_dir } = config;
  const cloud = config.cloud && { ...config.cloud, retries: 0 };
  const workers = config.workers.map((worker) => ({ ...worker, retries: 0 }));
  const configured = openSources({ ...config, cloud, workers }, database, { log });
  const findings = await runChecks(
    {
      async database() {
        const pending = await pendingMigrations(database);
        return `${postgres ? 'PostgreSQL' : `PGlite in ${data_dir}`}; ${pending.length > 0 ? '`run` will migrate it' : 'migrated'}`;
      },
      async topics() {
        if (!kafka) return 'In the database';
        const partitions = Object.keys(await topics.mark(KINDS.map(qualify))).length;
        return `Kafka; ${partitions > 0 ? `${partitions} partitions` : '`run` will create the topics'}`;
      },
      async objects() {
        await tryObjects(objects);
        return `${s3 ? `S3 bucket ${s3.bucket}` : `A directory in ${data_dir}`}; can write, read, list and delete`;
      },
      ...Object.fromEntries([...configured.sources.values()].flatMap(({ checks }) => Object.entries(checks))),
    },
    CHECK_LIMIT_MS,
  );
  await configured.close();
  return findings;
}
