import type { EndOffsets } from '../../backends/topics/topics.js';
import type { Catalog } from '../../config/catalog.js';
import { sum } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { sleep } from '../../core/retry.js';
import { SINK_NAMES } from '../../sinks/index.js';
import type { Services } from '../services.js';
import type { SinkConsumer } from './sink-consumer.js';

/** How many messages of one kind a sink has yet to commit. */
export interface Lag {
  sink: string;
  kind: string;
  lag: number;
}

type LagContext = Pick<Services, 'backends'> & { catalog: Pick<Catalog, 'kinds'> };

/** Reads the lag of every sink for every kind. With `upTo`, only the messages that were published before it count. */
export async function readLags({ backends, catalog }: LagContext, upTo?: EndOffsets): Promise<Lag[]> {
  const { topics, qualify } = backends;
  const lags: Lag[] = [];
  for (const sink of SINK_NAMES) {
    const byTopic = await topics.lag(qualify({ name: sink }), catalog.kinds.map(qualify), upTo);
    lags.push(...catalog.kinds.map((kind) => ({ sink, kind: kind.name, lag: byTopic[qualify(kind)] ?? 0 })));
  }
  return lags;
}

const LAG_POLL_MS = 200;

/** Resolves once `read` shows no lag, and rejects if the lag does not shrink for `patienceMs`. `onWait` runs between readings. */
export async function untilNoLag(read: () => Promise<Lag[]>, patienceMs: number, onWait?: () => void): Promise<void> {
  for (let progress = { left: Infinity, atMs: 0 }; ; onWait?.()) {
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
    await sleep(LAG_POLL_MS);
  }
}

/** Resolves once the sinks have written everything that has been published so far. */
export async function catchUp(consumers: SinkConsumer[], services: Services): Promise<void> {
  const { config, catalog, backends, publisher, retryBackend } = services;
  // A sink publishes a dead letter for a message that it cannot store, so this repeats until nothing new was published.
  for (let published = -1; published !== publisher.publishedSets;) {
    published = publisher.publishedSets;
    const upTo = await retryBackend('Reading the lag', () => backends.topics.endOffsets(catalog.kinds.map(backends.qualify)));
    let { kinds } = catalog;
    const read = async (): Promise<Lag[]> => {
      const lags = await retryBackend('Reading the lag', () => readLags({ backends, catalog: { kinds } }, upTo));
      // A kind that has reached `upTo` need not be asked about again.
      kinds = kinds.filter(({ name }) => lags.some(({ kind, lag }) => kind === name && lag > 0));
      return lags;
    };
    await untilNoLag(read, config.outage_limit * 1000, () => consumers.forEach((consumer) => consumer.flushIdleTopics()));
  }
}
