import { chunks, sum } from '../core/collections.js';
import { isFailure } from '../core/failure.js';
import type { Log } from '../core/log.js';
import { DAY } from '../core/time.js';
import { deadLetters } from '../records/dead-letter.js';
import { gaps, type Gap } from '../records/gap.js';
import type { PageSet } from '../records/page.js';
import { newRawKey, RawArchive } from './archive.js';
import type { Backends } from './backends.js';
import { Backlog } from './backlog.js';
import { toMessages, withinLimit } from './messages.js';
import type { Metrics } from './metrics.js';

/** Tries `work` until it succeeds, or until waiting for the backend has become pointless. */
export type Persist = <T>(what: string, work: () => Promise<T>) => Promise<T>;

const MESSAGES_AT_ONCE = 5000;

/** The one way into the pipeline: first the archive, then the topics. */
export class Publisher {
  private readonly archive: RawArchive;
  private readonly inFlight = new Set<string>();
  private readonly backlog: Backlog;
  /** Called once the topics exist. Until then, publishing waits. */
  open = (): void => undefined;
  private readonly opened = new Promise<void>((resolve) => (this.open = resolve));
  /** How many sets this process has published. */
  published = 0;

  constructor(
    private readonly backends: Backends,
    private readonly persist: Persist,
    private readonly metrics: Metrics,
    private readonly log: Log,
  ) {
    this.archive = new RawArchive(backends.objects);
    this.backlog = new Backlog(async (key, held) => {
      const set = held ?? (await persist('Reading the archive', () => this.archive.read(key)));
      if (set) await this.send(key, set);
    }, log);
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

  /** For a decision that is made once. Of all sets that are offered for the key, the first is published, and returned. */
  async publishFirst(key: string, offered: PageSet): Promise<PageSet> {
    const set = await this.persist('Archiving a page', () => this.archive.storeFirst(key, offered));
    await this.send(key, set);
    return set;
  }

  /** Resolves once the set is archived, at the first try. It is published later, by this process or by another. */
  async accept(set: PageSet): Promise<void> {
    const key = newRawKey(set);
    await this.archive.store(key, set);
    this.backlog.add(key, set);
  }

  /** Resolves once what was accepted has been published, or left to `recover`. */
  settled(): Promise<void> {
    return this.backlog.settled();
  }

  /**
   * Publishes what some process archived at least `minAgeMs` ago, and did not live to publish. Resolves to the number of
   * objects with which that failed. They stay pending, as do those after an outage has ended the attempt.
   */
  async recover(minAgeMs: number): Promise<number> {
    let failures = 0;
    for await (const { key, ageMs } of this.archive.pending()) {
      if (this.inFlight.has(key) || this.backlog.has(key) || (minAgeMs > 0 && ageMs < minAgeMs)) continue;
      try {
        const set = await this.archive.read(key);
        if (set) this.log.info({ key, events: await this.send(key, set) }, 'Published a page that was left in the archive');
        // The marker is written first. One that stays alone is from a write that failed, and was never acknowledged.
        else if (ageMs > DAY * 1000) await this.archive.markPublished(key);
      } catch (error) {
        failures++;
        this.log.error({ key, error }, 'A page that was left in the archive could not be published');
        // In an outage the rest would fare no better.
        if (isFailure(error, 'unavailable')) break;
      }
    }
    return failures;
  }

  private async send(key: string, set: PageSet): Promise<number> {
    const { topics, objects, qualify } = this.backends;
    const { source, stream } = set;
    await this.opened;
    const byKind = await toMessages(set, key);
    for (const [kind, all] of byKind) {
      // In parts, so that an outage halfway through a large report does not send it all again.
      for (const messages of chunks(all, MESSAGES_AT_ONCE)) {
        await this.persist('Publishing', async () =>
          topics.publish(qualify({ name: kind }), await withinLimit(messages, objects)),
        );
      }
      this.metrics.published.inc({ source, kind }, all.length);
      if (kind !== gaps.name && kind !== deadLetters.name) continue;
      const { reason, detail, from_time, to_time } = JSON.parse(all[0]?.value ?? '') as Partial<Gap>;
      this.log.warn(
        { source, stream, count: all.length, from_time, to_time },
        kind === gaps.name ? `Gap: ${detail}` : `Dead letter: ${reason}`,
      );
    }
    this.published++;
    await this.persist('Archiving a page', () => this.archive.markPublished(key));
    return sum([...byKind.values()].map(({ length }) => length));
  }
}
