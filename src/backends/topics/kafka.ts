import type { IResourceConfigEntry, Kafka, Producer } from 'kafkajs';
import { chunks, sum } from '../../core/collections.js';
import type { Log } from '../../core/log.js';
import { KafkaAdmin, type PartitionState } from './kafka-admin.js';
import { createKafkaClient, createPartitioner, ReconnectingClient, translateKafkaError } from './kafka-client.js';
import { consumeKafka } from './kafka-consumer.js';
import type { KafkaOptions } from './kafka-options.js';
import { peekKafka } from './kafka-peek.js';
import { recordSize } from './kafka-records.js';
import { createMissing, weakAmong } from './kafka-replication.js';
import { kafkajs } from './kafkajs.js';
import {
  MAX_MESSAGE_BYTES,
  type Commit,
  type Consumer,
  type EndOffsets,
  type PeekHandler,
  type Subscriber,
  type Topics,
  type UserMessage,
  type UserTopics,
} from './topics.js';

export class KafkaTopics implements Topics, UserTopics {
  private readonly client: Kafka;
  private readonly admin: KafkaAdmin;
  private readonly producer: ReconnectingClient<Producer>;

  /** `takeoverMs` is how long a silent consumer keeps its partitions. */
  constructor(
    private readonly options: KafkaOptions,
    private readonly takeoverMs: number,
    private readonly log: Log,
  ) {
    this.client = createKafkaClient(options, log);
    this.admin = new KafkaAdmin(this.client);
    // The producer is not idempotent, because after a failed send kafkajs reuses the sequence number, and the broker then drops
    // the next message.
    this.producer = new ReconnectingClient(() => this.client.producer({ allowAutoTopicCreation: false, createPartitioner }));
  }

  ensure(topics: string[]): Promise<void> {
    return createMissing(this.admin, topics, [], this.options, this.log);
  }

  create(topic: string, { compacted }: { compacted: boolean }): Promise<void> {
    const settings: IResourceConfigEntry[] = compacted ? [{ name: 'cleanup.policy', value: 'compact' }] : [];
    return createMissing(this.admin, [topic], settings, this.options, this.log);
  }

  weakAmong(topics: string[]): Promise<string[]> {
    return weakAmong(this.admin, topics);
  }

  async publish(topic: string, all: UserMessage[]): Promise<void> {
    const compression = this.options.compression === 'gzip' ? kafkajs.CompressionTypes.GZIP : kafkajs.CompressionTypes.None;
    for (const messages of chunks(all, MAX_MESSAGE_BYTES, recordSize)) {
      await this.producer.use((producer) => producer.send({ topic, messages, compression, acks: -1 }));
    }
  }

  consume(group: string, topics: string[], subscriber: Subscriber): Consumer {
    const { client, admin, takeoverMs, log } = this;
    return consumeKafka({ client, admin, group, topics, subscriber, takeoverMs, log });
  }

  async peek(group: string, topics: string[], onValues: PeekHandler): Promise<void> {
    await peekKafka(this.client, group, await this.admin.states(topics, group), onValues).catch((error: unknown) => {
      throw translateKafkaError(error);
    });
  }

  async endOffsets(topics: string[]): Promise<EndOffsets> {
    return Object.fromEntries(
      (await this.admin.states(topics)).map(({ topic, partition, end }) => [`${topic}:${partition}`, end]),
    );
  }

  async lag(group: string, topics: string[], upTo?: EndOffsets): Promise<Record<string, number>> {
    const states = await this.admin.states(topics, group);
    // Messages that expired unread count as lag until the consumer has recorded their loss.
    const behind = ({ topic, partition, end, committed }: PartitionState): number =>
      Math.max(0, (upTo ? (upTo[`${topic}:${partition}`] ?? 0) : end) - committed);
    return Object.fromEntries(topics.map((topic) => [topic, sum(states.filter((state) => state.topic === topic).map(behind))]));
  }

  async unreadSince(group: string, topics: string[], time: number): Promise<string[]> {
    const behind = (await this.admin.states(topics, group)).filter(({ committed, end }) => committed < end);
    const firstLater = await this.admin.offsetsAt(behind, Math.round(time * 1000));
    const old = behind.filter((state) => state.committed < (firstLater(state) ?? state.end));
    return [...new Set(old.map(({ topic }) => topic))];
  }

  async commits(group: string, topics: string[]): Promise<Commit[]> {
    const commits = await this.admin.commits(group, await this.admin.partitions(topics));
    return commits.map(({ topic, partition, committed }) => ({ topic, partition, committed }));
  }

  async readLabels(group: string, topics: string[]): Promise<Map<string, string>> {
    const firsts = (await this.admin.partitions(topics)).filter(({ partition }) => partition === 0);
    return new Map((await this.admin.commits(group, firsts)).map(({ topic, metadata }) => [topic, metadata]));
  }

  writeLabels(group: string, labels: Map<string, string>): Promise<void> {
    // The offset -1 means "none", so that monitoring tools show no lag for the group.
    const topics = [...labels].map(([topic, metadata]) => ({ topic, partitions: [{ partition: 0, offset: '-1', metadata }] }));
    return this.admin.commit(group, topics);
  }

  async close(): Promise<void> {
    await Promise.all([this.admin.close(), this.producer.close()]);
  }
}
