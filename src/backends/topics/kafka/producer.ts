import { randomInt } from 'node:crypto';
import type { CompressionTypes, Kafka, Message, Producer } from 'kafkajs';
import { chunks, groupBy } from '../../../core/collections.js';
import { createPartitioner, partitionOf, protocolError, ReconnectingClient } from './client.js';
import { recordSize } from './records.js';
import { MAX_MESSAGE_BYTES, type OnRefusal, type Refusal, type UserMessage } from '../topics.js';

/** The errors by which a broker refuses a batch for what is in it. It then stores none of the batch. */
const REFUSALS: Record<string, Refusal> = {
  MESSAGE_TOO_LARGE: 'too_large',
  RECORD_LIST_TOO_LARGE: 'too_large',
  INVALID_TIMESTAMP: 'timestamp',
  INVALID_RECORD: 'invalid',
};

/** Publishes to one topic. A kafkajs producer fails for all its topics when one of them is deleted or has no leader. */
export class TopicProducer {
  private readonly producer: ReconnectingClient<Producer>;
  /** How many partitions the topic had at the last `publishEach`. */
  private partitions?: number;

  constructor(
    client: Kafka,
    private readonly topic: string,
    private readonly compression: CompressionTypes,
  ) {
    // The producer is not idempotent, because after a failed send kafkajs reuses the sequence number, and the broker then drops
    // the next message.
    this.producer = new ReconnectingClient(() => client.producer({ allowAutoTopicCreation: false, createPartitioner }));
  }

  async publish(all: UserMessage[]): Promise<void> {
    for (const messages of chunks(all, MAX_MESSAGE_BYTES, recordSize))
      await this.producer.use((producer) => this.send(producer, messages));
  }

  /** Each request goes to one partition, so that a refused request has stored nothing, and can be sent again in halves. */
  async publishEach<T extends UserMessage>(all: T[], partitions: number, onRefusal: OnRefusal<T>): Promise<void> {
    const sendOrHalve = async (producer: Producer, partition: number, messages: T[]): Promise<void> => {
      const [first] = messages;
      if (!first) return;
      try {
        await this.send(
          producer,
          messages.map((message) => ({ ...message, partition })),
        );
      } catch (error) {
        const refusal = REFUSALS[protocolError(error)];
        // A message without a timestamp gets this host's time, so the fault lies with the clock.
        if (!refusal || (refusal === 'timestamp' && messages.every(({ timestamp }) => timestamp === undefined))) throw error;
        const half = messages.length >> 1;
        const parts = half > 0 ? [messages.slice(0, half), messages.slice(half)] : [onRefusal(first, refusal)];
        for (const part of parts) await sendOrHalve(producer, partition, part);
      }
    };
    // A kafkajs producer learns of new partitions when it connects, or after five minutes.
    if (partitions !== this.partitions) this.producer.renew();
    this.partitions = partitions;
    const forKeyless = randomInt(partitions);
    const byPartition = groupBy(all, ({ key }) => (key === null ? forKeyless : partitionOf(key, partitions)));
    const sends = [...byPartition].map(([partition, messages]) =>
      this.producer.use(async (producer) => {
        for (const chunk of chunks(messages, MAX_MESSAGE_BYTES, recordSize)) await sendOrHalve(producer, partition, chunk);
      }),
    );
    for (const result of await Promise.allSettled(sends)) if (result.status === 'rejected') throw result.reason;
  }

  close(): Promise<void> {
    return this.producer.close();
  }

  private async send(producer: Producer, messages: Message[]): Promise<void> {
    await producer.send({ topic: this.topic, messages, compression: this.compression, acks: -1 });
  }
}
