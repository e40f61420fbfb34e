import type { Database } from '../backends/database/database.js';
import { MAX_MESSAGE_BYTES, type UserTopics } from '../backends/topics/topics.js';
import type { IntelOptions, Tlp } from '../config/intel.js';
import type { Log } from '../core/log.js';
import { startJob, type Job } from '../pipeline/job.js';
import type { Services } from '../pipeline/services.js';
import type { FeedWriter } from './feed-writer.js';
import { ecsDocument } from './formats/ecs.js';
import { isActive, type Facts } from '../intel/indicator.js';

const POLL_MS = 1000;
const INDICATORS_AT_ONCE = 2000;

/** Publishes the indicators that are due: active ones as documents, the others as tombstones. Resolves to their number. */
async function publishDue(
  database: Database,
  topics: UserTopics,
  topic: string,
  { refresh }: IntelOptions,
  log: Log,
): Promise<number> {
  // Postponing the rows by a minute acts as a lease: other processes skip them, and they come due again if this one dies.
  const due = await database.query<{ id: string; added: number; modified: Date; facts: Facts; tlp: Tlp }>(
    `UPDATE threatweir.feed_objects SET publish_at = now() + interval '1 minute' WHERE (id, collection) IN (
       SELECT id, collection FROM threatweir.feed_objects WHERE publish_at <= now() ORDER BY publish_at LIMIT ${INDICATORS_AT_ONCE} FOR UPDATE SKIP LOCKED)
     RETURNING id, added, modified, data -> 'facts' AS facts, data ->> 'tlp' AS tlp`,
  );
  if (due.length === 0) return 0;
  const now = new Date();
  const sent = due.map(({ id, added, modified, facts, tlp }) => {
    const document =
      isActive(facts, +now) && ecsDocument({ ...facts, updated_at: modified.toISOString() }, { tlp, now: now.toISOString() });
    const next = document ? new Date(Math.min(+now + refresh * 1000, Date.parse(facts.active_until ?? ''))) : null;
    const value = document ? JSON.stringify(document) : null;
    const fits = Buffer.byteLength(value ?? '') <= MAX_MESSAGE_BYTES;
    if (!fits) log.warn({ id }, 'An indicator is too large for a message, and is left out of the topic');
    return { id, added, next, value: fits ? value : null };
  });
  try {
    await topics.publish(
      topic,
      sent.map(({ id, value }) => ({ key: id, value })),
    );
  } catch (error) {
    await database.query('UPDATE threatweir.feed_objects SET publish_at = now() WHERE id = ANY ($1)', [due.map(({ id }) => id)]);
    throw error;
  }
  await database.transaction(async (sql) => {
    // The feed's writer locks many of these rows too, in another order. Waiting for its lock prevents a deadlock.
    await sql.query('SELECT FROM threatweir.feed_state FOR SHARE');
    // An indicator that has changed meanwhile is published again, in case the old version has overtaken the new one.
    await sql.query(
      `UPDATE threatweir.feed_objects AS object SET publish_at = CASE WHEN object.added = sent.added THEN next ELSE now() END
       FROM jsonb_to_recordset($1::text::jsonb) AS sent (id text, added bigint, next timestamptz) WHERE object.id = sent.id`,
      [JSON.stringify(sent.map(({ id, added, next }) => ({ id, added, next })))],
    );
  });
  return due.length;
}

/** Keeps the feed that TAXII serves up to date. With `topic`, it also publishes the feed's changes to that Kafka topic. */
export function startIndicatorFeed(writer: FeedWriter, topic: string | undefined, services: Services): Job[] {
  const { config, log } = services;
  const { database, userTopics } = services.backends;
  let created = false;

  async function publish(): Promise<boolean> {
    if (!topic || !userTopics) return false;
    if (!created) await userTopics.create(topic, { compacted: true });
    created = true;
    return (await publishDue(database, userTopics, topic, config.intel, log)) === INDICATORS_AT_ONCE;
  }

  return [
    startJob(services, {
      name: 'Updating the indicator feed',
      everyMs: POLL_MS,
      step: (signal) => writer.catchUp(signal).then(() => false),
    }),
    startJob(services, { name: 'Publishing indicators', everyMs: POLL_MS, step: publish }),
  ];
}
