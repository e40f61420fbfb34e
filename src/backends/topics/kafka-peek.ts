import { randomUUID } from 'node:crypto';
import type { Kafka } from 'kafkajs';
import { withinMs } from '../../core/retry.js';
import type { PartitionState } from './kafka-consumer.js';
import type { Peek } from './topics.js';

const SILENCE_LIMIT_MS = 60_000;

/** Reads what lies between each partition's commit and its end. kafkajs reads only in a group, so it makes one that commits nothing. */
export async function peekKafka(client: Kafka, group: string, states: PartitionState[], peek: Peek): Promise<void> {
  const unread = states.filter(({ start, committed, end }) => Math.max(start, committed) < end);
  const left = new Set(unread);
  if (left.size === 0) return;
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
          peek(
            batch.topic,
            batch.messages.filter(({ offset }) => Number(offset) >= state.committed).map(({ value }) => value),
          );
        if (state && Number(batch.lastOffset()) + 1 >= state.end) left.delete(state);
        progress?.resolve();
        return Promise.resolve();
      },
    });
    for (const { topic, partition, start, committed } of states.filter((state) => topics.includes(state.topic)))
      consumer.seek({ topic, partition, offset: String(Math.max(start, committed)) });
    while (left.size > 0)
      await withinMs(
        SILENCE_LIMIT_MS,
        'Reading the topics',
        new Promise<void>((resolve, reject) => (progress = { resolve, reject })),
      );
  } finally {
    await consumer.disconnect();
  }
}
