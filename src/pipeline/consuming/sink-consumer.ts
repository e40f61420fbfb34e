import type { Batch, Consumer, Loss } from '../../backends/topics/topics.js';
import { sum } from '../../core/collections.js';
import { describe, isFailure } from '../../core/failure.js';
import { digest, type Kind } from '../../records/kind.js';
import { gapPage, rejectPage, type RawPage } from '../../records/page.js';
import { rowAsJson, toRow, type Row } from '../../sinks/row.js';
import type { Sink } from '../../sinks/sink.js';
import { backendRetry } from '../backend-retry.js';
import { readMessage, readOverflow } from '../publishing/messages.js';
import type { Services } from '../services.js';
import { Batcher } from './batcher.js';

/** The source of the gaps and dead letters that arise between the topics and the sinks. */
export const TOPICS_SOURCE = 'topics';

async function recordProblems({ retryBackend, publisher }: Services, stream: string, pages: RawPage[]): Promise<void> {
  if (pages.length > 0)
    await retryBackend('Recording a problem', () => publisher.publish({ source: TOPICS_SOURCE, stream, pages }));
}

/** Writes `rows`. If the sink can never store one of them, the batch is halved until that row is found and made a dead letter. */
export async function writeOrReject(sink: Sink, kind: Kind, rows: Row[], services: Services): Promise<void> {
  const { retryBackend, metrics, backends } = services;
  const [first] = rows;
  if (!first) return;
  try {
    await retryBackend(`The ${sink.name} sink`, () => sink.write(kind, rows));
    metrics.written.inc({ sink: sink.name, kind: kind.name }, rows.length);
  } catch (error) {
    if (!isFailure(error, 'unstorable')) throw error;
    if (rows.length === 1)
      return recordProblems(services, backends.qualify(kind), [
        rejectPage(describe(error), first.id, Buffer.from(rowAsJson(kind, first))),
      ]);
    await writeOrReject(sink, kind, rows.slice(0, rows.length >> 1), services);
    await writeOrReject(sink, kind, rows.slice(rows.length >> 1), services);
  }
}

/** Consumes every topic for one sink, and commits each message once the sink has made it durable. */
export class SinkConsumer {
  private readonly services: Services;
  private readonly group: string;
  private readonly batchers: Map<string, { kind: Kind; batcher: Batcher<Row> }>;
  private readonly consumer: Consumer;
  private readonly activeTopics = new Set<string>();

  constructor(
    private readonly sink: Sink,
    services: Services,
  ) {
    const { topics, qualify } = services.backends;
    // A sink that gave up would commit nothing more, so it retries every error but a refusal of the row itself.
    const retryBackend = backendRetry(services, { shouldRetry: (error) => !isFailure(error, 'unstorable') });
    this.services = { ...services, retryBackend };
    this.group = qualify(sink);
    this.batchers = new Map(
      services.catalog.kinds.map((kind) => [
        qualify(kind),
        { kind, batcher: new Batcher<Row>(sink.batching, (rows) => writeOrReject(sink, kind, rows, this.services)) },
      ]),
    );
    this.consumer = topics.consume(this.group, [...this.batchers.keys()], {
      onBatch: (batch) => this.accept(batch),
      onLoss: (loss) => this.recordLoss(loss),
    });
  }

  /** Writes the waiting rows, however new they are, of each topic that has delivered nothing since the last call. */
  flushIdleTopics(): void {
    for (const [topic, { batcher }] of this.batchers) if (!this.activeTopics.delete(topic)) batcher.flush();
  }

  async stop(): Promise<void> {
    await this.consumer.stop();
    await Promise.all([...this.batchers.values()].map(({ batcher }) => batcher.finish()));
  }

  private async accept(batch: Batch): Promise<void> {
    const { backends, retryBackend } = this.services;
    const target = this.batchers.get(batch.topic);
    if (!target) throw new Error(`${batch.topic} was not asked for`);
    const { kind, batcher } = target;
    this.activeTopics.add(batch.topic);
    const rows: Row[] = [];
    const rejects: RawPage[] = [];
    for (const { position, value, unreadable } of batch.deliveries) {
      const first = unreadable ? { problem: unreadable } : readMessage(kind, value);
      const reading =
        'overflow' in first
          ? await retryBackend('Reading a large event', () => readOverflow(kind, first.overflow, backends.objects))
          : first;
      const body = value ?? Buffer.alloc(0);
      if ('event' in reading) rows.push(toRow(kind, reading.event));
      else rejects.push(rejectPage(reading.problem, `${position}/${digest(body)}`, body));
    }
    await recordProblems(this.services, batch.topic, rejects);
    await batcher.add(rows, sum(batch.deliveries.map(({ value }) => value?.length ?? 0)), batch.commit);
  }

  private async recordLoss({ topic, partition, from, to }: Loss): Promise<void> {
    const detail = `The ${this.sink.name} sink never read offsets ${from} to ${to - 1} of ${topic}, partition ${partition}: retention deleted them. Their pages are still in the raw archive.`;
    this.services.log.error({ group: this.group, topic, partition, from, to }, detail);
    const subject = `${topic}, partition ${partition}, before offset ${to}`;
    await recordProblems(this.services, this.group, [
      gapPage({
        source: TOPICS_SOURCE,
        stream: this.group,
        reason: 'offsets_expired',
        from_time: null,
        to_time: null,
        subject,
        detail,
      }),
    ]);
  }
}
