import type { Batch, Consumer, Loss } from '../backends/topics/topics.js';
import { sum } from '../core/collections.js';
import { describe, isFailure } from '../core/failure.js';
import type { Log } from '../core/log.js';
import { KINDS } from '../records/index.js';
import { digest, type Kind } from '../records/kind.js';
import { gapPage, rejectPage, type RawPage } from '../records/page.js';
import { rowAsJson, toRow, type Row } from '../sinks/row.js';
import type { Sink } from '../sinks/sink.js';
import type { Backends } from './backends.js';
import { Batcher } from './batcher.js';
import { readMessage, readOverflow } from './messages.js';
import type { Metrics } from './metrics.js';
import type { Persist, Publisher } from './publisher.js';

export interface DrainContext {
  backends: Backends;
  publisher: Publisher;
  /** Must try for as long as the process runs, whatever the error, unless that is `unstorable`. */
  persist: Persist;
  metrics: Metrics;
  log: Log;
}

/** The source of the gaps and dead letters that arise between the topics and the sinks. */
const SOURCE = 'topics';

async function report({ persist, publisher }: DrainContext, stream: string, pages: RawPage[]): Promise<void> {
  if (pages.length > 0) await persist('Recording a problem', () => publisher.publish({ source: SOURCE, stream, pages }));
}

/** A batch with an event that the sink can never hold is halved until that event stands alone, and becomes a dead letter. */
export async function writeOrReject(sink: Sink, kind: Kind, rows: Row[], context: DrainContext): Promise<void> {
  const { persist, metrics, backends } = context;
  const [first] = rows;
  if (!first) return;
  try {
    await persist(`The ${sink.name} sink`, () => sink.write(kind, rows));
    metrics.written.inc({ sink: sink.name, kind: kind.name }, rows.length);
  } catch (error) {
    if (!isFailure(error, 'unstorable')) throw error;
    if (rows.length === 1)
      return report(context, backends.qualify(kind), [
        rejectPage(describe(error), first.id, Buffer.from(rowAsJson(kind, first))),
      ]);
    await writeOrReject(sink, kind, rows.slice(0, rows.length >> 1), context);
    await writeOrReject(sink, kind, rows.slice(rows.length >> 1), context);
  }
}

/** Feeds one sink from every topic. */
export class Drain {
  private readonly group: string;
  private readonly lanes: Map<string, { kind: Kind; batcher: Batcher<Row> }>;
  private readonly consumer: Consumer;
  private readonly fed = new Set<string>();

  constructor(
    private readonly sink: Sink,
    private readonly context: DrainContext,
  ) {
    const { topics, qualify } = context.backends;
    this.group = qualify(sink);
    this.lanes = new Map(
      KINDS.map((kind) => [
        qualify(kind),
        { kind, batcher: new Batcher<Row>(sink.batching, (rows) => writeOrReject(sink, kind, rows, context)) },
      ]),
    );
    this.consumer = topics.consume(this.group, [...this.lanes.keys()], {
      onBatch: (batch) => this.accept(batch),
      onLoss: (loss) => this.recordLoss(loss),
    });
  }

  /** Writes what is waiting, without regard to its age, for each topic that has brought nothing since the last call. */
  flushIfStarved(): void {
    for (const [topic, { batcher }] of this.lanes) if (!this.fed.delete(topic)) batcher.flush();
  }

  async stop(): Promise<void> {
    await this.consumer.stop();
    await Promise.all([...this.lanes.values()].map(({ batcher }) => batcher.finish()));
  }

  private async accept(batch: Batch): Promise<void> {
    const { backends, persist } = this.context;
    const lane = this.lanes.get(batch.topic);
    if (!lane) throw new Error(`${batch.topic} was not asked for`);
    this.fed.add(batch.topic);
    const rows: Row[] = [];
    const rejects: RawPage[] = [];
    for (const { position, value } of batch.deliveries) {
      const first = readMessage(lane.kind, value);
      const reading =
        'overflow' in first
          ? await persist('Reading a large event', () => readOverflow(lane.kind, first.overflow, backends.objects))
          : first;
      const body = value ?? Buffer.alloc(0);
      if ('event' in reading) rows.push(toRow(lane.kind, reading.event));
      else rejects.push(rejectPage(reading.problem, `${position}/${digest(body)}`, body));
    }
    await report(this.context, batch.topic, rejects);
    await lane.batcher.add(rows, sum(batch.deliveries.map(({ value }) => value?.length ?? 0)), batch.commit);
  }

  private async recordLoss({ topic, partition, from, to }: Loss): Promise<void> {
    const detail = `The ${this.sink.name} sink never read offsets ${from} to ${to - 1} of ${topic}, partition ${partition}: retention deleted them. Their pages are still in the raw archive.`;
    this.context.log.error({ group: this.group, topic, partition, from, to }, detail);
    const subject = `${topic}, partition ${partition}, before offset ${to}`;
    await report(this.context, this.group, [
      gapPage({ source: SOURCE, stream: this.group, reason: 'offsets_expired', from_time: null, to_time: null, subject, detail }),
    ]);
  }
}
