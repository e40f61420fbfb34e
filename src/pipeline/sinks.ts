import type { Mark } from '../backends/topics/topics.js';
import type { Config } from '../config/index.js';
import { sum } from '../core/collections.js';
import { Failure } from '../core/failure.js';
import { sleep } from '../core/retry.js';
import { KINDS } from '../records/index.js';
import { LakeSink } from '../sinks/lake.js';
import { PostgresSink } from '../sinks/postgres.js';
import type { Sink } from '../sinks/sink.js';
import type { Backends } from './backends.js';
import type { Drain, DrainContext } from './drain.js';

export interface Lag {
  sink: string;
  kind: string;
  lag: number;
}

/** Every sink, by the name of its consumer group. */
export const SINKS: Record<string, (backends: Backends, config: Config) => Sink> = {
  postgres: ({ database }) => new PostgresSink(database),
  lake: ({ database, objects }, { lake }) => new LakeSink(database, objects, lake),
};

export function ensureTopics({ topics, qualify }: Backends): Promise<void> {
  return topics.ensure(
    KINDS.map(qualify),
    Object.keys(SINKS).map((name) => qualify({ name })),
  );
}

/** What each sink has yet to commit: of all that there is, or of what there was at `mark`. */
export async function readLags({ topics, qualify }: Backends, mark?: Mark): Promise<Lag[]> {
  const lags: Lag[] = [];
  for (const sink of Object.keys(SINKS)) {
    const byTopic = await topics.lag(qualify({ name: sink }), KINDS.map(qualify), mark);
    lags.push(...KINDS.map((kind) => ({ sink, kind: kind.name, lag: byTopic[qualify(kind)] ?? 0 })));
  }
  return lags;
}

const DRAIN_POLL_MS = 200;

/** Resolves once `read` shows no lag. Rejects if it gets no smaller for `patienceMs`. */
export async function untilNoLag(read: () => Promise<Lag[]>, patienceMs: number, nudge?: () => void): Promise<void> {
  for (let progress = { left: Infinity, atMs: 0 }; ; nudge?.()) {
    const behind = (await read()).filter(({ lag }) => lag > 0);
    const left = sum(behind.map(({ lag }) => lag));
    if (left === 0) return;
    if (left < progress.left) progress = { left, atMs: performance.now() };
    if (performance.now() - progress.atMs > patienceMs) {
      const parts = behind.map(({ sink, kind, lag }) => `${sink} has ${lag} ${kind} to go`);
      throw new Failure('unavailable', `The sinks are stuck: ${parts.join(', ')}`, {
        remedy: 'The log says why. The records are safe in the topics, and the next run writes them.',
      });
    }
    await sleep(DRAIN_POLL_MS);
  }
}

/** Resolves once the sinks hold all that has been published so far. */
export async function catchUp(
  drains: Drain[],
  { backends, publisher, persist }: DrainContext,
  patienceMs: number,
): Promise<void> {
  // The sinks publish too, when they meet a message that they cannot take.
  for (let published = -1; published !== publisher.published;) {
    ({ published } = publisher);
    const mark = await persist('Reading the lag', () => backends.topics.mark(KINDS.map(backends.qualify)));
    const read = (): Promise<Lag[]> => persist('Reading the lag', () => readLags(backends, mark));
    await untilNoLag(read, patienceMs, () => drains.forEach((drain) => drain.flushIfStarved()));
  }
}
