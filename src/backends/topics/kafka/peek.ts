import { randomUUID } from 'node:crypto';
import type { Kafka } from 'kafkajs';
import { withTimeout } from '../../../core/retry.js';
import type { PartitionState } from './admin.js';
import { deliveriesOf } from './deliveries.js';
import type { FetchedBatch } from './fetch.js';
import type { PeekHandler } from '../topics.js';

const IDLE_TIMEOUT_MS = 60_000;

/**
 * Reads each partition from the group's committed offset to its end. kafkajs can read only in a consumer group, so this joins a
 * temporary group that commits nothing.
 */
export async function peekKafka(client: Kafka, group: string, states: PartitionState[], onValues: PeekHandler): Promise<void> {
  const unread = states.filter(({ start, committed, end }) => Math.max(start, committed) < end);
  const remaining = new Set(unread);
  if (remaining.size === 0) return;
  const consumer = client.consumer({
    groupId: `${group}.peek-${randomUUID()}`,
    maxWaitTimeInMs: 100,
    allowAutoTopicCreation: false,
  });
  let progress: { resolve: () => void; reject: (error: unknown) => void } | undefined;
  const topics = [...new Set(unread.map(({ topic }) => topic))];
  try {
    consumer.on(consumer.events.CRASH, ({ payload }) => progress?.reject(payload.error));
    await consumer.connect();
    await consumer.subscribe({ topics, fromBeginning: true });
    await consumer.run({
      autoCommit: false,
      eachBatch({ batch }) {
        const state = unread.find(({ topic, partition }) => topic === batch.topic && partition === batch.partition);
        if (state)
          onValues(
            batch.topic,
            deliveriesOf(batch.messages as unknown as FetchedBatch[], state.partition, state.committed).map(({ value }) => value),
          );
        if (state && Number(batch.lastOffset()) + 1 >= state.end) remaining.delete(state);
        progress?.resolve();
        return Promise.resolve();
      },
    });
    for (const { topic, partition, start, committed } of states.filter((state) => topics.includes(state.topic)))
      consumer.seek({ topic, partition, offset: String(Math.max(start, committed)) });
    while (remaining.size > 0)
      await withTimeout(
        IDLE_TIMEOUT_MS,
        'Reading the topics',
        new Promise<void>((resolve, reject) => (progress = { resolve, reject })),
      );
  } finally {
    await consumer.disconnect();
  }
}
