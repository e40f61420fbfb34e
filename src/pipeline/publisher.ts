import { groupBy } from '../core/collections.js';
import type { Log } from '../core/log.js';
import { DAY } from '../core/time.js';
import { deadLetters } from '../records/dead-letter.js';
import { gaps } from '../records/gap.js';
import type { PageSet } from '../records/page.js';
import { eventsOf } from '../transforms/events.js';
import { newRawKey, RawArchive } from './archive.js';
import type { Backends } from './backends.js';
import { toMessages } from './messages.js';
import type { Metrics } from './metrics.js';

/** Tries `work` until it succeeds, or until waiting for the backend has become pointless. */
export type Persist = <T>(what: string, work: () => Promise<T>) => Promise<T>;

/** The one way into the pipeline: first the archive, then the topics. */
export class Publisher {
  private readonly archive: RawArchive;
  private readonly inFlight = new Set<string>();
  /** How many sets this process has published. */
  published = 0;

  constructor(
    private readonly backends: Backends,
    private readonly persist: Persist,
    private readonly metrics: Metrics,
    private readonly log: Log,
  ) {
    this.archive = new RawArchive(backends.objects);
  }

  /** Resolves, once the topics have acknowledged them, to the number of events. */
  async publish(set: PageSet): Promise<number> {
    if (set.pages.length === 0) return 0;
    const key = newRawKey(set);
    this.inFlight.add(key);
    try {
      await this.persist('Archiving a page', () => this.archive.store(key, set));
      return await this.send(key, set);
    } finally {
      this.inFlight.delete(key);
    }
  }

  /**
   * Publishes what some process archived at least `minAgeMs` ago, and did not live to publish. Resolves to the number of
   * objects with which that failed; they stay pending.
   */
  async recover(minAgeMs: number): Promise<number> {
    let failures = 0;
    for await (const { key, ageMs } of this.archive.pending()) {
      if (this.inFlight.has(key) || (minAgeMs > 0 && ageMs < minAgeMs)) continue;
      try {
        const set = await this.archive.read(key);
        if (set) this.log.info({ key, events: await this.send(key, set) }, 'Published a page that was left in the archive');
        // The marker is written first. One that stays alone is from a write that failed, and was never acknowledged.
        else if (ageMs > DAY * 1000) await this.archive.markPublished(key);
      } catch (error) {
        failures++;
        this.log.error({ key, error }, 'A page that was left in the archive could not be published');
      }
    }
    return failures;
  }

  private async send(key: string, set: PageSet): Promise<number> {
    const { topics, objects, qualify } = this.backends;
    const { source, stream } = set;
    const all = eventsOf(set, key);
    for (const [kind, members] of groupBy(all, ({ kind }) => kind)) {
      const events = members.map(({ event }) => event);
      await this.persist('Publishing', async () => topics.publish(qualify(kind), await toMessages(kind, events, objects)));
      this.metrics.published.inc({ source, kind: kind.name }, events.length);
      const [{ reason, detail, from_time, to_time } = {}] = events as Record<string, unknown>[];
      if (kind === gaps) this.log.warn({ source, stream, reason, from_time, to_time }, `Gap: ${detail as string}`);
      if (kind === deadLetters) this.log.warn({ source, stream, count: events.length }, `Dead letter: ${reason as string}`);
    }
    this.published++;
    await this.persist('Archiving a page', () => this.archive.markPublished(key));
    return all.length;
  }
}
