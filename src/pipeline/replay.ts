import { accountOf } from '../config/index.js';
import { groupBy, sum } from '../core/collections.js';
import { describe } from '../core/failure.js';
import type { Json } from '../core/json.js';
import type { Event, Kind } from '../records/kind.js';
import { forgetClaims } from '../sinks/lake.js';
import { toRows } from '../sinks/row.js';
import type { FollowUpRules } from '../sources/url-asker.js';
import { RawArchive, type Selection } from './archive.js';
import { writeOrReject } from './drain.js';
import { storedEventsOf } from './messages.js';
import type { Pipeline } from './pipeline.js';
import { keptUntil, retentionsOf } from './retention.js';
import { SINKS } from './sinks.js';
import type { StreamId } from './streams.js';
import { restoreUrlQueue } from './url-queue.js';

export interface ReplaySummary {
  source: string;
  objects: number;
  events: number;
  /** The keys of the objects that could not be read. */
  unreadable: string[];
}

type Checkpoint = StreamId & { cursor: Json; records: number };

/** Gathers events by kind, and writes them to every sink, which ignore those that they hold. */
class Refill {
  private readonly waiting = new Map<Kind, Event[]>();
  private readonly checked = new Set<Kind>();
  private bytes = 0;

  constructor(private readonly pipeline: Pipeline) {}

  async add(kind: Kind, events: Event[], bytes: number): Promise<void> {
    const { flush_mb } = this.pipeline.config.lake;
    const waiting = this.waiting.get(kind) ?? [];
    for (const event of events) waiting.push(event);
    this.waiting.set(kind, waiting);
    if ((this.bytes += bytes) >= flush_mb * 1e6) await this.flush();
  }

  async flush(): Promise<void> {
    const { backends, config, sources, shared } = this.pipeline;
    const retentions = retentionsOf(config, sources.sources.values());
    for (const [kind, events] of this.waiting) {
      // The claims may be of files that are lost, so they are read from the lake again.
      if (!this.checked.has(kind)) await forgetClaims(backends.database, kind);
      this.checked.add(kind);
      const retention = retentions.get(kind);
      const kept = events.filter((event) => retention?.subject ?? keptUntil(event, retention) > Date.now() / 1000);
      await Promise.all(
        Object.entries(SINKS).map(([name, create]) =>
          writeOrReject(create(backends, config), kind, toRows(kind, name === 'postgres' ? kept : events), shared),
        ),
      );
    }
    this.waiting.clear();
    this.bytes = 0;
  }
}

/** Runs these raw objects through today's transforms and into the sinks, in the order given. */
export async function replayKeys(
  pipeline: Pipeline,
  keys: string[],
  onProgress?: (done: number) => void,
): Promise<{ summaries: ReplaySummary[]; checkpoints: Checkpoint[] }> {
  const { backends, log, shared } = pipeline;
  const refill = new Refill(pipeline);
  const summaries = new Map<string, ReplaySummary>();
  const checkpoints = new Map<string, Checkpoint>();
  let done = 0;
  for await (const { key, source, set, problem } of new RawArchive(backends.objects).readAll(keys, shared.persist)) {
    const summary = summaries.get(source) ?? { source, objects: 0, events: 0, unreadable: [] };
    summaries.set(source, summary);
    summary.objects++;
    onProgress?.(++done / keys.length);
    if (!set) {
      summary.unreadable.push(key);
      log.error({ key, error: describe(problem) }, 'A raw object cannot be read');
      continue;
    }
    const all = await storedEventsOf(set, key);
    for (const [kind, some] of groupBy(all, (one) => one.kind))
      await refill.add(
        kind,
        some.map(({ event }) => event),
        sum(some.map(({ bytes }) => bytes)),
      );
    summary.events += all.length;
    const id = `${set.source}/${set.stream}`;
    const records = (checkpoints.get(id)?.records ?? 0) + all.length;
    if (set.cursor !== undefined) checkpoints.set(id, { source: set.source, stream: set.stream, cursor: set.cursor, records });
  }
  await refill.flush();
  return { summaries: [...summaries.values()], checkpoints: [...checkpoints.values()] };
}

/** Replays part of the archive. If that reaches the present, a stream without a checkpoint gets the last one that was archived. */
export async function replay(
  pipeline: Pipeline,
  selection: Selection,
  onProgress?: (done: number) => void,
): Promise<ReplaySummary[]> {
  const { backends, config, streams } = pipeline;
  const keys = await new RawArchive(backends.objects).keys(selection);
  const { summaries, checkpoints } = await replayKeys(pipeline, keys, onProgress);
  if (selection.to === undefined) for (const checkpoint of checkpoints) await streams.restore(checkpoint);
  await restoreUrlQueue(backends.database, accountOf(config), config.sources.url_reports as FollowUpRules | undefined);
  return summaries;
}
