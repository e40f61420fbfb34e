import type { Admin, Cluster, IResourceConfigEntry, Kafka, Producer } from 'kafkajs';
import { chunks, groupBy, sum } from '../../core/collections.js';
import type { Log } from '../../core/log.js';
import { retry } from '../../core/retry.js';
import { createKafkaClient, createPartitioner, translateKafkaError } from './kafka-client.js';
import { consumeKafka, type PartitionState } from './kafka-consumer.js';
import type { KafkaOptions } from './kafka-options.js';
import { peekKafka } from './kafka-peek.js';
import { recordSize } from './kafka-records.js';
import { createCluster, kafkajs } from './kafkajs.js';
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

/** Connects on first use, and again after a failure, so that no state of a broken connection outlives it. */
class ReconnectingClient<Client extends Admin | Producer | Cluster> {
  private current?: Promise<Client>;

  constructor(private readonly create: () => Client) {}

  async use<T>(work: (client: Client) => Promise<T>): Promise<T> {
    const connecting = (this.current ??= this.connect());
    try {
      return await work(await connecting);
    } catch (error) {
      if (this.current === connecting) void this.close();
      throw translateKafkaError(error);
    }
  }

  async close(): Promise<void> {
    const connecting = this.current;
    this.current = undefined;
    await connecting?.then((client) => client.disconnect()).catch(() => undefined);
  }

  private async connect(): Promise<Client> {
    const client = this.create();
    await client.connect().catch(async (error: unknown) => {
      await client.disconnect();
      throw error;
    });
    return client;
  }
}

async function existingAmong(admin: Admin, topics: string[]): Promise<string[]> {
  const existing = await admin.listTopics();
  return topics.filter((topic) => existing.includes(topic));
}

export class KafkaTopics implements Topics, UserTopics {
  private readonly client: Kafka;
  private readonly admin: ReconnectingClient<Admin>;
  private readonly cluster: ReconnectingClient<Cluster>;
  private readonly producer: ReconnectingClient<Producer>;

  /** `takeoverMs` is how long a silent consumer keeps its partitions. */
  constructor(
    private readonly options: KafkaOptions,
    private readonly takeoverMs: number,
    private readonly log: Log,
  ) {
    this.client = createKafkaClient(options, log);
    this.admin = new ReconnectingClient(() => this.client.admin());
    this.cluster = new ReconnectingClient(() => createCluster(this.client));
    // The producer is not idempotent, because after a failed send kafkajs reuses the sequence number, and the broker then drops
    // the next message.
    this.producer = new ReconnectingClient(() => this.client.producer({ allowAutoTopicCreation: false, createPartitioner }));
  }

  ensure(topics: string[]): Promise<void> {
    return this.createMissing(topics, []);
  }

  create(topic: string, { compacted }: { compacted: boolean }): Promise<void> {
    return this.createMissing([topic], compacted ? [{ name: 'cleanup.policy', value: 'compact' }] : []);
  }

  private async createMissing(topics: string[], configEntries: IResourceConfigEntry[]): Promise<void> {
    const created = await this.admin.use(async (admin) => {
      const existing = await existingAmong(admin, topics);
      const missing = topics.filter((topic) => !existing.includes(topic));
      if (missing.length === 0) return [];
      const numPartitions = this.options.partitions;
      const replicationFactor = this.options.replication_factor ?? Math.min(3, (await admin.describeCluster()).brokers.length);
      const wanted = missing.map((topic) => ({ topic, numPartitions, replicationFactor, configEntries }));
      await admin.createTopics({ topics: wanted, waitForLeaders: false });
      return missing;
    });
    // kafkajs's `waitForLeaders` fails as soon as a broker does not know the new topic yet, so this retries instead.
    const checkTopicsReady = (): Promise<void> =>
      this.admin.use(async (admin) => {
        for (const topic of created) await admin.fetchTopicOffsets(topic);
      });
    await retry(checkTopicsReady, { retries: 6, firstDelayMs: 100 });
  }

  async publish(topic: string, all: UserMessage[]): Promise<void> {
    const compression = this.options.compression === 'gzip' ? kafkajs.CompressionTypes.GZIP : kafkajs.CompressionTypes.None;
    for (const messages of chunks(all, MAX_MESSAGE_BYTES, recordSize)) {
      await this.producer.use((producer) => producer.send({ topic, messages, compression, acks: -1 }));
    }
  }

  consume(group: string, topics: string[], subscriber: Subscriber): Consumer {
    const { client, takeoverMs, log } = this;
    return consumeKafka({
      client,
      group,
      topics,
      subscriber,
      takeoverMs,
      log,
      partitions: (names) => this.partitions(names, group),
    });
  }

  async peek(group: string, topics: string[], onValues: PeekHandler): Promise<void> {
    await peekKafka(this.client, group, await this.partitions(topics, group), onValues).catch((error: unknown) => {
      throw translateKafkaError(error);
    });
  }

  async endOffsets(topics: string[]): Promise<EndOffsets> {
    return Object.fromEntries((await this.partitions(topics)).map(({ topic, partition, end }) => [`${topic}:${partition}`, end]));
  }

  async lag(group: string, topics: string[], upTo?: EndOffsets): Promise<Record<string, number>> {
    const states = await this.partitions(topics, group);
    // Messages that expired unread count as lag until the consumer has recorded their loss.
    const behind = ({ topic, partition, end, committed }: PartitionState): number =>
      Math.max(0, (upTo ? (upTo[`${topic}:${partition}`] ?? 0) : end) - committed);
    return Object.fromEntries(topics.map((topic) => [topic, sum(states.filter((state) => state.topic === topic).map(behind))]));
  }

  async unreadSince(group: string, topics: string[], time: number): Promise<string[]> {
    const behind = (await this.partitions(topics, group)).filter(({ committed, end }) => committed < end);
    return this.admin.use(async (admin) => {
      const found: string[] = [];
      for (const [topic, states] of groupBy(behind, (state) => state.topic)) {
        const firstLater = await admin.fetchTopicOffsetsByTimestamp(topic, Math.round(time * 1000));
        const isOld = ({ partition, committed }: Commit): boolean =>
          committed < Number(firstLater.find((later) => later.partition === partition)?.offset);
        if (states.some(isOld)) found.push(topic);
      }
      return found;
    });
  }

  commits(group: string, topics: string[]): Promise<Commit[]> {
    return this.partitions(topics, group);
  }

  readLabels(groupId: string, topics: string[]): Promise<Map<string, string>> {
    return this.admin.use(async (admin) => {
      const present = await existingAmong(admin, topics);
      const commits = present.length > 0 ? await admin.fetchOffsets({ groupId, topics: present }) : [];
      return new Map(
        commits.map(({ topic, partitions }) => [topic, partitions.find(({ partition }) => partition === 0)?.metadata ?? '']),
      );
    });
  }

  writeLabels(groupId: string, labels: Map<string, string>): Promise<void> {
    // The offset -1 means "none", so that monitoring tools show no lag for the group.
    const topics = [...labels].map(([topic, metadata]) => ({ topic, partitions: [{ partition: 0, offset: '-1', metadata }] }));
    return this.cluster.use(async (cluster) => {
      await cluster.refreshMetadataIfNecessary();
      const coordinator = await cluster.findGroupCoordinator({ groupId });
      await coordinator.offsetCommit({ groupId, groupGenerationId: -1, memberId: '', topics });
    });
  }

  async close(): Promise<void> {
    await Promise.all([this.admin.close(), this.producer.close(), this.cluster.close()]);
  }

  private partitions(topics: string[], groupId?: string): Promise<PartitionState[]> {
    return this.admin.use(async (admin) => {
      const present = await existingAmong(admin, topics);
      const commits = groupId && present.length > 0 ? await admin.fetchOffsets({ groupId, topics: present }) : [];
      const states: PartitionState[] = [];
      for (const topic of present) {
        const committed = commits.find((commit) => commit.topic === topic)?.partitions;
        for (const { partition, low, high } of await admin.fetchTopicOffsets(topic)) {
          const offset = Number(committed?.find((commit) => commit.partition === partition)?.offset ?? 0);
          // A committed offset past the end belongs to an earlier topic of this name, so the consumer will start from the
          // beginning.
          states.push({
            topic,
            partition,
            start: Number(low),
            end: Number(high),
            committed: offset > Number(high) ? 0 : Math.max(0, offset),
          });
        }
      }
      return states;
    });
  }
}
