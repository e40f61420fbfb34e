import type { Backends } from '../../backends/index.js';
import type { Catalog } from '../../config/catalog.js';
import { chunks, sum } from '../../core/collections.js';
import { isFailure } from '../../core/failure.js';
import type { Log } from '../../core/log.js';
import { DAY } from '../../core/time.js';
import { badFields } from '../../records/bad-field.js';
import { deadLetters } from '../../records/dead-letter.js';
import { gaps, type Gap } from '../../records/gap.js';
import type { PageSet } from '../../records/page.js';
import type { RetryBackend } from '../backend-retry.js';
import type { UnauditedObjects } from '../deployment/unaudited.js';
import type { Metrics } from '../metrics.js';
import { newRawKey, type RawArchive } from './archive.js';
import { toMessages, offloadOversized } from './messages.js';
import { PublishQueue } from './publish-queue.js';

export interface PublisherContext {
  catalog: Catalog;
  backends: Backends;
  archive: RawArchive;
  unaudited: UnauditedObjects;
  retryBackend: RetryBackend;
  metrics: Metrics;
  log: Log;
}

const MESSAGES_AT_ONCE = 5000;

/** The only way into the pipeline. It writes a set of pages to the archive first, and then publishes their events to the topics. */
export class Publisher {
  private readonly inFlight = new Set<string>();
  private readonly queue: PublishQueue;
  /** Call this once the topics exist. Until then, publishing waits. */
  open = (): void => undefined;
  private readonly opened = new Promise<void>((resolve) => (this.open = resolve));
  /** How many sets this process has published. */
  publishedSets = 0;

  constructor(private readonly context: PublisherContext) {
    const { archive, retryBackend, log } = context;
    this.queue = new PublishQueue(async (key, inMemory) => {
      const set = inMemory ?? (await retryBackend('Reading the archive', () => archive.read(key)));
      if (set) await this.send(key, set);
    }, log);
  }

  /** Resolves to the number of events in `set`, once the topics have acknowledged them all. */
  async publish(set: PageSet): Promise<number> {
    const { archive, retryBackend } = this.context;
    if (set.pages.length === 0) return 0;
    const key = newRawKey(set);
    this.inFlight.add(key);
    try {
      await retryBackend('Archiving a page', () => archive.store(key, set));
      return await this.send(key, set);
    } finally {
      this.inFlight.delete(key);
    }
  }

  /** Archives `offered` under `key` unless that key holds a set already. Publishes whichever set it holds, and resolves to that. */
  async publishFirst(key: string, offered: PageSet): Promise<PageSet> {
    const { archive, retryBackend } = this.context;
    const set = await retryBackend('Archiving a page', () => archive.storeFirst(key, offered));
    await this.send(key, set);
    return set;
  }

  /** Resolves once `set` is archived, and rejects if the first attempt fails. This process or another publishes it later. */
  async publishLater(set: PageSet): Promise<void> {
    const key = newRawKey(set);
    await this.context.archive.store(key, set);
    this.queue.add(key, set);
  }

  /** Resolves once every set that was given to `publishLater` has been published, or left for `recover` to find. */
  settled(): Promise<void> {
    return this.queue.settled();
  }

  /**
   * Publishes the sets that some process archived at least `minAgeMs` ago, and did not publish. Resolves to the number of sets
   * that failed. Those stay pending, and so do the sets that were not tried because of an outage.
   */
  async recover(minAgeMs: number): Promise<number> {
    const { archive, log } = this.context;
    let failures = 0;
    for await (const { key, ageMs } of archive.pending()) {
      if (this.inFlight.has(key) || this.queue.has(key) || (minAgeMs > 0 && ageMs < minAgeMs)) continue;
      try {
        const set = await archive.read(key);
        if (set) log.info({ key, events: await this.send(key, set) }, 'Published a page that was left in the archive');
        // The marker is written before the object. An old marker without an object is from a write that was never acknowledged.
        else if (ageMs > DAY * 1000) await archive.markPublished(key);
      } catch (error) {
        failures++;
        log.error({ key, error }, 'A page that was left in the archive could not be published');
        if (isFailure(error, 'unavailable')) break;
      }
    }
    return failures;
  }

  private async send(key: string, set: PageSet): Promise<number> {
    const { catalog, backends, archive, unaudited, retryBackend, metrics, log } = this.context;
    const { topics, objects, qualify } = backends;
    const { source, stream } = set;
    await this.opened;
    unaudited.add(key);
    const { byKind, bugs } = await toMessages(set, key, catalog);
    for (const error of bugs) log.error({ key, error }, 'A page became a dead letter');
    for (const [kind, all] of byKind) {
      // Each chunk is retried by itself, so that an outage halfway through a large set does not send all of it again.
      for (const messages of chunks(all, MESSAGES_AT_ONCE)) {
        await retryBackend('Publishing', async () =>
          topics.publish(qualify({ name: kind }), await offloadOversized(messages, objects)),
        );
      }
      metrics.published.inc({ source, kind }, all.length);
      if (kind === badFields.name) metrics.badFields.inc({ source }, all.length);
      if (kind !== gaps.name && kind !== deadLetters.name) continue;
      const { reason, detail, from_time, to_time } = JSON.parse(all[0]?.value ?? '') as Partial<Gap>;
      log.warn(
        { source, stream, count: all.length, from_time, to_time },
        kind === gaps.name ? `Gap: ${detail}` : `Dead letter: ${reason}`,
      );
    }
    this.publishedSets++;
    await retryBackend('Archiving a page', () => archive.markPublished(key));
    return sum([...byKind.values()].map(({ length }) => length));
  }
}
