import type { Batch, Consumer, Delivery, Loss } from '../../backends/topics/topics.js';
import { isFailure } from '../../core/failure.js';
import { free } from '../../core/free.js';
import { digest, type Kind } from '../../records/kind.js';
import { joinLines, toLines } from '../../records/lines.js';
import { gapPage, rejectPage, type RawPage } from '../../records/page.js';
import type { Sink } from '../../sinks/sink.js';
import { backendRetry } from '../backend-retry.js';
import { checkedFor, readMessage, type Reading } from '../publishing/messages.js';
import type { Services } from '../services.js';
import { Batcher } from './batcher.js';
import { OffsetCommitter } from './offset-committer.js';
import { recordProblems, TOPICS_SOURCE, writeOrReject } from './write.js';

/** One membership of the consumer group. Its committers, by topic, hold the labels that the topics had when it began. */
interface Subscription {
  consumer: Consumer;
  committers: Map<string, OffsetCommitter>;
}

/** Consumes every topic for one sink, and commits each message once the sink has made it durable. */
export class SinkConsumer {
  private readonly services: Services;
  private readonly group: string;
  private readonly batchers: Map<string, { kind: Kind; isChecked: (delivery: Delivery) => boolean; batcher: Batcher<Buffer> }>;
  private subscription: Subscription;
  private earlierStopped: Promise<unknown> = Promise.resolve();
  private readonly activeTopics = new Set<string>();

  constructor(
    private readonly sink: Sink,
    services: Services,
  ) {
    const { qualify } = services.backends;
    // A sink that gave up would commit nothing more, so it retries every error but a refusal of the row itself.
    const retryBackend = backendRetry(services, { shouldRetry: (error) => !isFailure(error, 'unstorable') });
    this.services = { ...services, retryBackend };
    this.group = qualify(sink);
    this.batchers = new Map(
      services.catalog.kinds.map((kind) => {
        const batcher = new Batcher<Buffer>(sink.batching, async (lines) => {
          await writeOrReject(sink, kind, lines, this.services);
          free(lines);
        });
        return [qualify(kind), { kind, isChecked: checkedFor(kind), batcher }];
      }),
    );
    this.subscription = this.subscribe();
  }

  /** Joins the group again if a topic has been replaced, since the offsets in memory are then those of the old topic. */
  restartIfStale(): void {
    const { consumer, committers } = this.subscription;
    const { labels } = this.services.positions;
    if ([...committers.values()].every(({ isStale, reader }) => !isStale && reader.label === labels.get(reader.kind))) return;
    // The old consumer may be waiting for a topic that is stuck, so the new one does not wait for it.
    this.earlierStopped = Promise.all([this.earlierStopped, consumer.stop()]);
    this.subscription = this.subscribe();
  }

  /** Writes the waiting rows, however new they are, of each topic that has delivered nothing since the last call. */
  flushIdleTopics(): void {
    for (const [topic, { batcher }] of this.batchers) if (!this.activeTopics.delete(topic)) batcher.flush();
  }

  async stop(): Promise<void> {
    await Promise.all([this.subscription.consumer.stop(), this.earlierStopped]);
    await Promise.all([...this.batchers.values()].map(({ batcher }) => batcher.finish()));
  }

  private subscribe(): Subscription {
    const { backends, positions } = this.services;
    const committers = new Map<string, OffsetCommitter>();
    for (const [topic, { kind }] of this.batchers) {
      const reader = { sink: this.sink.name, kind: kind.name, label: positions.labels.get(kind.name) ?? '' };
      committers.set(topic, new OffsetCommitter(reader, this.services));
    }
    const consumer = backends.topics.consume(this.group, [...committers.keys()], {
      onBatch: (batch) => this.accept(batch, committers.get(batch.topic)),
      onLoss: (loss) => this.recordLoss(loss),
    });
    return { consumer, committers };
  }

  /** A message that was checked when it was published stays bytes. Any other is parsed and checked here. */
  private async accept(batch: Batch, committer?: OffsetCommitter): Promise<void> {
    const target = this.batchers.get(batch.topic);
    if (!target || !committer) throw new Error(`${batch.topic} was not asked for`);
    const { kind, isChecked, batcher } = target;
    this.activeTopics.add(batch.topic);
    const values: Buffer[] = [];
    const rejects: RawPage[] = [];
    for (const delivery of batch.deliveries) {
      const value = isChecked(delivery) ? (delivery.value as Buffer) : await this.check(kind, delivery);
      if (Buffer.isBuffer(value)) values.push(value);
      else rejects.push(value);
    }
    await recordProblems(this.services, batch.topic, rejects);
    const lines = joinLines(values);
    // It is not awaited here, so that the deliveries are not kept in memory while the batcher is full.
    return batcher.add(lines, { rows: values.length, bytes: lines.length }, committer.commitOf(batch));
  }

  /** Resolves to the message's event as a publisher would have written it, or to the page of its dead letter. */
  private async check(kind: Kind, { position, value, unreadable }: Delivery): Promise<Buffer | RawPage> {
    const { backends, retryBackend } = this.services;
    const read = (): Promise<Reading> => readMessage(kind, value, backends.objects);
    const reading = unreadable ? { problem: unreadable } : await retryBackend('Reading a large event', read);
    if ('event' in reading) {
      await retryBackend('Noting an older message', async () => this.sink.onUnchecked?.(kind, reading.event));
      return toLines([reading.event]).subarray(0, -1);
    }
    const body = value ?? Buffer.alloc(0);
    return rejectPage(reading.problem, `${position}/${digest(body)}`, body);
  }

  private async recordLoss({ topic, partition, from, to }: Loss): Promise<void> {
    const detail = `The ${this.sink.name} sink never read offsets ${from} to ${to - 1} of ${topic}, partition ${partition}: retention deleted them. Their pages are still in the raw archive.`;
    this.services.log.error({ group: this.group, topic, partition, from, to }, detail);
    const subject = `${topic}, partition ${partition}, before offset ${to}`;
    const gap = { source: TOPICS_SOURCE, stream: this.group, reason: 'offsets_expired', from_time: null, to_time: null };
    await recordProblems(this.services, this.group, [gapPage({ ...gap, subject, detail })]);
  }
}
