import type { EachBatchPayload, Kafka, Consumer as KafkaConsumer, TopicPartitionOffset } from 'kafkajs';
import { Failure } from '../../../core/failure.js';
import type { Log } from '../../../core/log.js';
import { every, pause, withTimeout } from '../../../core/retry.js';
import type { KafkaAdmin, PartitionState } from './admin.js';
import { translateKafkaError } from './client.js';
import { deliveriesOf } from './deliveries.js';
import type { FetchedBatch } from './fetch.js';
import { SlowBatches } from '../slow-batches.js';
import type { Consumer, Delivery, OffsetRange, Subscriber } from '../topics.js';

const RESTART_DELAY_MS = 1000;

/** A member that has not left this long after a rebalance would have ended is given up. Its session then expires by itself. */
const LEAVE_MARGIN_MS = 30_000;

interface Subscription {
  client: Kafka;
  admin: KafkaAdmin;
  group: string;
  topics: string[];
  subscriber: Subscriber;
  takeoverMs: number;
  log: Log;
}

/** A kafkajs batch, with the offset at which its fetch began. */
interface Fetched {
  topic: string;
  partition: number;
  fetchedOffset: string;
  messages: FetchedBatch[];
}

/** One kafkajs consumer, from joining its group until it stops or anything goes wrong. */
class GroupMember {
  private readonly consumer: KafkaConsumer;
  private readonly heartbeatMs: number;
  /** The offset after the last one that was delivered, for each partition. */
  private readonly nextOffsets = new Map<string, number>();
  /** Increases with every rebalance, after which kafkajs delivers again from the committed offsets. */
  private generation = 0;
  private assignment: Record<string, number[]> = {};
  private leftOut: string[] = [];
  /** The topics that the member reads, and how many partitions they had before it joined. */
  private joined = { topics: [] as string[], partitions: 0 };
  private delivering = 0;
  private readonly uncommitted = new Map<string, TopicPartitionOffset & { generation: number }>();
  private committing = Promise.resolve();
  private fail: (error: unknown) => void = () => undefined;

  constructor(
    private readonly subscription: Subscription,
    private readonly slow: SlowBatches,
  ) {
    const { client, group, takeoverMs } = subscription;
    this.heartbeatMs = Math.min(1000, takeoverMs / 4);
    this.consumer = client.consumer({
      groupId: group,
      sessionTimeout: takeoverMs,
      rebalanceTimeout: takeoverMs,
      heartbeatInterval: this.heartbeatMs,
      maxWaitTimeInMs: 500,
      maxBytesPerPartition: 1_048_576,
      maxBytes: 4_194_304,
      allowAutoTopicCreation: false,
      retry: { restartOnFailure: () => Promise.resolve(false) },
    });
  }

  /** Resolves when `stop` aborts or there is more to read than was joined. Rejects with whatever else ends the membership. */
  async run(stop: AbortSignal): Promise<void> {
    const { consumer } = this;
    let leave = (): void => undefined;
    const ended = new Promise<void>((resolve, reject) => ([leave, this.fail] = [resolve, reject]));
    stop.addEventListener('abort', leave);
    consumer.on(consumer.events.CRASH, ({ payload }) => this.fail(payload.error));
    consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
      this.generation++;
      this.assignment = payload.memberAssignment;
    });
    const joining = this.join().catch(this.fail);
    const stopWatching = every(this.subscription.takeoverMs, () => this.watchRetention().catch(this.fail));
    const stopWaiting = every(RESTART_DELAY_MS, async () => {
      if ((await this.subscription.admin.readableAmong(this.leftOut).catch(() => [])).length > 0) leave();
    });
    // kafkajs would notice new partitions only after five minutes.
    const stopCounting = every(this.subscription.takeoverMs / 4, async () => {
      const { topics, partitions } = this.joined;
      if ((await this.subscription.admin.partitions(topics).catch(() => [])).length > partitions) leave();
    });
    try {
      await ended;
    } finally {
      stop.removeEventListener('abort', leave);
      this.generation++;
      const left = Promise.all([joining, stopWatching(), stopWaiting(), stopCounting()]).then(() => consumer.disconnect());
      await withTimeout(this.subscription.takeoverMs + LEAVE_MARGIN_MS, 'Leaving the consumer group', left);
    }
  }

  private async join(): Promise<void> {
    const { admin, group, topics: wanted, log } = this.subscription;
    // kafkajs reads no topic while one that it subscribes to is missing or lacks a leader, so such topics are left out.
    const topics = await admin.readableAmong(wanted);
    this.leftOut = wanted.filter((topic) => !topics.includes(topic));
    const problem = `Kafka: these topics are missing, or have a partition without a leader: ${this.leftOut.join(', ')}`;
    if (topics.length === 0) throw new Failure('unavailable', problem);
    if (this.leftOut.length > 0) log.warn({ group }, `${problem}. The others are read meanwhile.`);
    // Losses are reported before kafkajs fetches, because it overwrites the group's commit when that offset has expired.
    const states = await this.states(topics);
    await this.reportLosses(states);
    this.joined = { topics, partitions: states.length };
    await this.consumer.connect();
    await this.consumer.subscribe({ topics, fromBeginning: true });
    await this.consumer.run({ autoCommit: false, eachBatch: (payload) => this.deliver(payload) });
  }

  private states(topics: string[]): Promise<PartitionState[]> {
    return this.subscription.admin.states(topics, this.subscription.group);
  }

  private async deliver(payload: EachBatchPayload): Promise<void> {
    const { topic, partition, messages, fetchedOffset } = payload.batch as unknown as Fetched;
    const { generation } = this;
    const id = `${topic}:${partition}`;
    const end = Number(payload.batch.lastOffset()) + 1;
    const first = Number(fetchedOffset);
    // kafkajs sends heartbeats only between batches. An error that reports a rebalance can be ignored here: the first heartbeat
    // after this batch gets it again, and kafkajs acts on it then.
    const stopHeartbeats = every(this.heartbeatMs, () => payload.heartbeat().catch(() => undefined));
    this.delivering++;
    try {
      // A jump in the offsets is harmless if another member read the skipped messages, and a loss if retention deleted them.
      if (first > (this.nextOffsets.get(id) ?? 0)) {
        const states = (await this.states([topic])).filter((state) => state.partition === partition);
        await this.reportLosses(states.map((state) => ({ ...state, start: Math.min(first, state.start) })));
      }
      this.nextOffsets.set(id, end);
      await this.handOver(generation, topic, { partition, from: first, to: end }, deliveriesOf(messages, partition, first));
    } finally {
      this.delivering--;
      await stopHeartbeats();
    }
  }

  /** Passes a batch to the subscriber. If the subscriber is slow to take it, only this partition waits. */
  private handOver(generation: number, topic: string, range: OffsetRange, deliveries: Delivery[]): Promise<void> {
    const commit = this.committer(generation, topic, range.partition, range.to);
    const partitions = [{ topic, partitions: [range.partition] }];
    return this.slow.wait(topic, this.subscription.subscriber.onBatch({ topic, range, deliveries, commit }), () => {
      this.consumer.pause(partitions);
      return (error) => (error ? this.fail(error) : this.consumer.resume(partitions));
    });
  }

  /** Finds expired messages that no later delivery would reveal, and moves the group's offsets past them. */
  private async watchRetention(): Promise<void> {
    const { generation, assignment } = this;
    const states = await this.states(Object.keys(assignment));
    if (this.delivering > 0) return;
    const expired = states.filter(
      ({ topic, partition, committed, start }) =>
        assignment[topic]?.includes(partition) && committed < start && !this.slow.has(topic),
    );
    await this.reportLosses(expired);
    for (const { topic, partition, start } of expired) {
      const offset = this.nextOffsets.get(`${topic}:${partition}`) ?? start;
      // The new offset goes through the subscriber as an empty batch, so that it is committed only after the earlier batches.
      await this.handOver(generation, topic, { partition, from: offset, to: offset }, []);
    }
  }

  private async reportLosses(states: PartitionState[]): Promise<void> {
    for (const { topic, partition, committed, start } of states) {
      const id = `${topic}:${partition}`;
      const from = Math.max(committed, this.nextOffsets.get(id) ?? 0);
      if (from < start) await this.subscription.subscriber.onLoss({ topic, partition, from, to: start });
      this.nextOffsets.set(id, Math.max(start, from, this.nextOffsets.get(id) ?? 0));
    }
  }

  /** Makes a batch's `commit`. This is a separate method so that the closure does not keep the batch's messages in memory. */
  private committer(generation: number, topic: string, partition: number, offset: number): () => Promise<void> {
    return () => {
      this.uncommitted.set(`${topic}:${partition}`, { generation, topic, partition, offset: String(offset) });
      return (this.committing = this.committing.then(() => this.commitAll()));
    };
  }

  /** One request carries the latest offset of every partition. */
  private async commitAll(): Promise<void> {
    const { generation } = this;
    // After a rebalance a partition may belong to another member, and an older offset would undo that member's commits.
    const offsets = [...this.uncommitted.values()].filter((offset) => offset.generation === generation);
    this.uncommitted.clear();
    if (offsets.length === 0) return;
    await this.consumer.commitOffsets(offsets).catch((error: unknown) => {
      if (generation === this.generation) this.fail(error);
    });
  }
}

/** kafkajs does not recover from some crashes, so this starts a new consumer after every crash. */
export function consumeKafka(subscription: Subscription): Consumer {
  const stop = new AbortController();
  const slow = new SlowBatches();
  const supervise = async (): Promise<void> => {
    while (!stop.signal.aborted) {
      await new GroupMember(subscription, slow).run(stop.signal).catch((error: unknown) => {
        subscription.log.warn(
          { group: subscription.group, error: translateKafkaError(error) },
          'The consumer failed, and starts again',
        );
        return pause(RESTART_DELAY_MS, stop.signal);
      });
    }
    await slow.finish();
  };
  const running = supervise();
  return {
    stop: () => {
      stop.abort();
      return running;
    },
  };
}
