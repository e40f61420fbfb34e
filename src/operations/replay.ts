import { groupBy, sum } from '../core/collections.js';
import { describe } from '../core/failure.js';
import type { Json } from '../core/json.js';
import { writeOrReject } from '../pipeline/consuming/sink-consumer.js';
import type { StreamId } from '../pipeline/polling/checkpoints.js';
import type { Selection } from '../pipeline/publishing/archive.js';
import { storedEventsOf } from '../pipeline/publishing/messages.js';
import { keptUntil, retentionOf } from '../pipeline/retention.js';
import type { Services } from '../pipeline/services.js';
import type { Event, Kind } from '../records/kind.js';
import { openSinks } from '../sinks/index.js';
import { forgetClaims } from '../sinks/lake/lake.js';
import { toRows } from '../sinks/row.js';

export interface ReplaySummary {
  source: string;
  objects: number;
  events: number;
  /** The keys of the objects that could not be read. */
  unreadable: string[];
}

type Checkpoint = StreamId & { cursor: Json; records: number };

/** Collects events by kind, and writes them straight to every sink. A sink ignores the events that it holds already. */
class SinkWriter {
  private readonly waiting = new Map<Kind, Event[]>();
  private readonly claimsForgotten = new Set<Kind>();
  private bytes = 0;

  constructor(private readonly services: Services) {}

  async add(kind: Kind, events: Event[], bytes: number): Promise<void> {
    const { flush_mb } = this.services.config.lake;
    const waiting = this.waiting.get(kind) ?? [];
    for (const event of events) waiting.push(event);
    this.waiting.set(kind, waiting);
    if ((this.bytes += bytes) >= flush_mb * 1e6) await this.flush();
  }

  async flush(): Promise<void> {
    const { backends, config } = this.services;
    for (const [kind, events] of this.waiting) {
      // The claims may refer to lake files that are lost. Forgetting them makes the lake sink rebuild them from the files.
      if (!this.claimsForgotten.has(kind)) await forgetClaims(backends.database, kind);
      this.claimsForgotten.add(kind);
      const retention = retentionOf(kind, config);
      const kept = events.filter((event) => retention?.subject ?? keptUntil(event, retention) > Date.now() / 1000);
      await Promise.all(
        openSinks(backends, config).map((sink) =>
          writeOrReject(sink, kind, toRows(kind, sink.name === 'postgres' ? kept : events), this.services),
        ),
      );
    }
    this.waiting.clear();
    this.bytes = 0;
  }
}

/** Runs these raw objects through today's transforms and into the sinks, in the order given. */
export async function replayKeys(
  services: Services,
  keys: string[],
  onProgress?: (done: number) => void,
): Promise<{ summaries: ReplaySummary[]; checkpoints: Checkpoint[] }> {
  const { archive, catalog, retryBackend, log } = services;
  const writer = new SinkWriter(services);
  const summaries = new Map<string, ReplaySummary>();
  const checkpoints = new Map<string, Checkpoint>();
  let done = 0;
  for await (const { key, source, set, problem } of archive.readAll(keys, retryBackend)) {
    const summary = summaries.get(source) ?? { source, objects: 0, events: 0, unreadable: [] };
    summaries.set(source, summary);
    summary.objects++;
    onProgress?.(++done / keys.length);
    if (!set) {
      summary.unreadable.push(key);
      log.error({ key, error: describe(problem) }, 'A raw object cannot be read');
      continue;
    }
    const all = await storedEventsOf(set, key, catalog);
    for (const [kind, some] of groupBy(all, (one) => one.kind))
      await writer.add(
        kind,
        some.map(({ event }) => event),
        sum(some.map(({ bytes }) => bytes)),
      );
    summary.events += all.length;
    const id = `${set.source}/${set.stream}`;
    const records = (checkpoints.get(id)?.records ?? 0) + all.length;
    if (set.cursor !== undefined) checkpoints.set(id, { source: set.source, stream: set.stream, cursor: set.cursor, records });
  }
  await writer.flush();
  return { summaries: [...summaries.values()], checkpoints: [...checkpoints.values()] };
}

/** Replays part of the archive. If the part reaches the present, each stream without a checkpoint gets its last archived cursor. */
export async function replay(
  services: Services,
  selection: Selection,
  onProgress?: (done: number) => void,
): Promise<ReplaySummary[]> {
  const keys = await services.archive.keys(selection);
  const { summaries, checkpoints } = await replayKeys(services, keys, onProgress);
  if (selection.to === undefined) for (const checkpoint of checkpoints) await services.checkpoints.restore(checkpoint);
  for (const { type, options, context } of services.sources.types.values()) await type.afterReplay?.(options, context);
  return summaries;
}
