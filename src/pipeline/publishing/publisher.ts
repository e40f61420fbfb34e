import type { Backends } from '../../backends/index.js';
import { MAX_MESSAGE_BYTES } from '../../backends/topics/topics.js';
import type { Catalog } from '../../config/catalog.js';
import { chunks, groupBy, mapConcurrently, sum } from '../../core/collections.js';
import { isFailure } from '../../core/failure.js';
import { free } from '../../core/free.js';
import type { Log } from '../../core/log.js';
import { DAY } from '../../core/time.js';
import { badFields } from '../../records/bad-field.js';
import { deadLetters } from '../../records/dead-letter.js';
import { gaps, type Gap } from '../../records/gap.js';
import { joinLines, splitLines } from '../../records/lines.js';
import { type PageSet, type RawPage } from '../../records/page.js';
import { PostgresSink } from '../../sinks/postgres.js';
import type { RetryBackend } from '../backend-retry.js';
import type { UnauditedObjects } from '../deployment/unaudited.js';
import type { Metrics } from '../metrics.js';
import { newRawKey, type RawArchive } from './archive.js';
import type { KindLines, Transformed } from './messages-thread.js';
import { linesOfKind, toMessages, transformPages } from './messages.js';
import { PublishQueue, type QueuedSet } from './publish-queue.js';

export interface PublisherContext {
  catalog: Catalog;
  backends: Backends;
  archive: RawArchive;
  unaudited: UnauditedObjects;
  retryBackend: RetryBackend;
  metrics: Metrics;
  log: Log;
}

interface ArchivedSet {
  key: string;
  set: PageSet;
  /** Its events, if they have been made already. */
  transformed?: Transformed[];
  /** Set if `transformed` lacks the set's last pages, so that the set stays pending. */
  hasMore?: boolean;
}

type Part = KindLines & { set: PageSet };

const MESSAGES_AT_ONCE = 5000;
const OBJECTS_AT_ONCE = 4;
const SLICE_BYTES = 6_000_000;

const countOf = (parts: KindLines[]): number => sum(parts.map(({ keys }) => keys.length));

function unlessUnstorable(error: unknown): void {
  if (!isFailure(error, 'unstorable')) throw error;
}

/** A set whose pages are still coming. Each is transformed at once, so that its parse need not be kept. */
export interface OpenSet {
  add(pages: RawPage[]): Promise<void>;
  /** Archives and publishes the pages. Resolves to the number of their events. */
  publish(checkpoint: Pick<PageSet, 'cursor' | 'sequence'>): Promise<number>;
}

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
    const read = async ({ key, set }: QueuedSet): Promise<ArchivedSet[]> => {
      const found = set ?? (await retryBackend('Reading the archive', () => archive.read(key)));
      return found ? [{ key, set: found }] : [];
    };
    this.queue = new PublishQueue(async (sets) => this.send(...(await mapConcurrently(sets, OBJECTS_AT_ONCE, read)).flat()), log);
  }

  /** Resolves to the number of events, once the set is archived and the topics have acknowledged them. */
  async publish({ source, stream, pages, ...checkpoint }: PageSet): Promise<number> {
    const set = this.openSet(source, stream);
    await set.add(pages);
    return set.publish(checkpoint);
  }

  /**
   * `until` says what the set's `publish` waits for. With 'archive' it is as `publishLater`; the events are not known then, so each
   * page counts as one. With 'store' it also writes the events to Postgres. `isPast` says that the pages are no news.
   */
  openSet(source: string, stream: string, until: 'archive' | 'publish' | 'store' = 'publish', isPast = false): OpenSet {
    const later = until === 'archive';
    const { archive, catalog, retryBackend } = this.context;
    const pages: RawPage[] = [];
    const transformed: Transformed[] = [];
    const key = newRawKey({ source, stream }, isPast);
    return {
      async add(more) {
        if (!later) transformed.push(await transformPages({ source, stream, pages: more }, key, catalog, pages.length));
        for (const page of more) pages.push(page);
      },
      publish: async (checkpoint) => {
        if (pages.length === 0) return 0;
        const set = { source, stream, pages, ...checkpoint };
        if (later) return retryBackend('Archiving a page', () => this.publishLater(set, isPast)).then(() => pages.length);
        this.inFlight.add(key);
        try {
          await retryBackend('Archiving a page', () => archive.store(key, set));
          const count = await this.send({ key, set, transformed });
          // The sink makes a dead letter of an event that Postgres refuses, and stores the others.
          if (until === 'store') await retryBackend('Storing events', () => this.store(transformed)).catch(unlessUnstorable);
          free(transformed.splice(0).flatMap(({ parts }) => parts.map(({ lines }) => lines)));
          return count;
        } finally {
          this.inFlight.delete(key);
        }
      },
    };
  }

  /** Writes published events to Postgres without waiting for a sink. The sink later finds them stored, and ignores them. */
  private async store(transformed: Transformed[]): Promise<void> {
    const { backends, catalog } = this.context;
    const postgres = new PostgresSink(backends.database);
    for (const kind of catalog.kinds) {
      const lines = transformed.flatMap((one) => linesOfKind(one, kind));
      for (const batch of chunks(lines, postgres.batching.bytes, ({ length }) => length + 1))
        await postgres.write(kind, [joinLines(batch)]);
    }
  }

  /**
   * Archives `offered` under `key` unless that key holds a set already. Publishes whichever set it holds, and resolves to that.
   * With `until` as 'store' it also writes the events to Postgres. Only a few pages' events are in memory at a time.
   */
  async publishFirst(key: string, offered: PageSet, until: 'publish' | 'store' = 'publish'): Promise<PageSet> {
    const { archive, catalog, retryBackend } = this.context;
    const set = await retryBackend('Archiving a page', () => archive.storeFirst(key, offered));
    const [firstPages = [], ...others] = chunks(set.pages, SLICE_BYTES, ({ body }) => body.length);
    let first = 0;
    for (const pages of [firstPages, ...others]) {
      const transformed = [await transformPages({ ...set, pages }, key, catalog, first)];
      first += pages.length;
      await this.send({ key, set, transformed, hasMore: first < set.pages.length });
      if (until === 'store') await this.store(transformed);
    }
    return set;
  }

  /** Resolves once `set` is archived, and rejects if the first attempt fails. This process or another publishes it later. */
  async publishLater(set: PageSet, isPast = false): Promise<void> {
    const key = newRawKey(set, isPast);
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
        if (set) log.info({ key, events: await this.send({ key, set }) }, 'Published a page that was left in the archive');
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

  /** Publishes the sets' events, with as few requests as their kinds allow. Resolves to their number. */
  private async send(...sets: ArchivedSet[]): Promise<number> {
    const { catalog, backends, archive, unaudited, retryBackend, log } = this.context;
    const { topics, objects, qualify } = backends;
    await this.opened;
    const parts: Part[] = [];
    for (const { key, set, transformed } of sets) {
      unaudited.add(key);
      for (const one of transformed ?? [await transformPages(set, key, catalog)]) {
        for (const error of one.bugs) log.error({ key, error }, 'A page became a dead letter');
        for (const part of one.parts) parts.push({ ...part, set });
      }
    }
    for (const [kind, ofKind] of groupBy(parts, (part) => part.kind)) {
      for (const some of chunks(ofKind, MAX_MESSAGE_BYTES, ({ lines }) => lines.length)) {
        // Each chunk is retried by itself, so that an outage halfway through a large set does not send all of it again.
        for (const messages of chunks(await retryBackend('Publishing', () => toMessages(some, objects)), MESSAGES_AT_ONCE))
          await retryBackend('Publishing', () => topics.publish(qualify({ name: kind }), messages));
      }
      for (const [set, ofSet] of groupBy(ofKind, (part) => part.set)) this.report(set, ofSet);
    }
    const whole = sets.filter(({ hasMore }) => !hasMore);
    this.publishedSets += whole.length;
    await mapConcurrently(whole, OBJECTS_AT_ONCE, ({ key }) =>
      retryBackend('Archiving a page', () => archive.markPublished(key)),
    );
    return countOf(parts);
  }

  /** Counts the published events of one kind, and logs them if they are problems. */
  private report({ source, stream }: PageSet, parts: KindLines[]): void {
    const { metrics, log } = this.context;
    const [{ kind, lines }, count] = [parts[0] as KindLines, countOf(parts)];
    metrics.published.inc({ source, kind }, count);
    if (kind === badFields.name) metrics.badFields.inc({ source }, count);
    if (kind !== gaps.name && kind !== deadLetters.name) return;
    const { reason, detail, from_time, to_time } = JSON.parse(String(splitLines(lines)[0])) as Partial<Gap>;
    log.warn({ source, stream, count, from_time, to_time }, kind === gaps.name ? `Gap: ${detail}` : `Dead letter: ${reason}`);
  }
}
