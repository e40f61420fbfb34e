// One poll, or one backfill, of a family's feed.
import type { Cloud } from '../../api/cloud/cloud.js';
import type { Answer } from '../../api/document.js';
import {
  FamilyFeedApi,
  FEED_MIN_AGE,
  FEED_MAX_AGE,
  FEED_PAGE_SIZE,
  feedEntry,
  type FeedEntry,
  type FeedPage,
} from '../../api/cloud/family-feed.js';
import { Failure } from '../../core/failure.js';
import { isJsonObject, limitDepth, stringifyJson, type Json } from '../../core/json.js';
import { isoTime, readTime, resolveTime, type TimeSpec } from '../../core/time.js';
import { MAX_DEPTH } from '../../records/columns.js';
import { detections } from '../../records/detection.js';
import type { GapRow } from '../../records/gap.js';
import { digest } from '../../records/kind.js';
import { gapPage, rawPage, type RawPage } from '../../records/page.js';
import {
  advance,
  feedCursor,
  isPastPresent,
  OVERLAP,
  startingAt,
  type Advance,
  type FeedCursor,
  type ServedPage,
} from './feed-cursor.js';
import type { SourceContext, Step } from '../source.js';
import { MAX_LATENESS, rewound, sweepCursor, sweepFrom, type Place, type SweepCursor } from '../sweep-cursor.js';
import { Sweep, withSweep, type Reread, type ServedEntry } from '../sweep.js';
import { windowStart } from '../window.js';

/** The clock skew, in seconds, that is tolerated. A first request whose `from` is off by less is not repeated. */
const SKEW_TOLERANCE = 5;

/** Extracts the id and the time that paging needs from an entry. Validating the entry is left to the transform. */
function identify(entry: Json): ServedPage['entries'][number] {
  const { sha1, container_hash: container, record_on } = isJsonObject(entry) ? entry : {};
  const time = readTime(record_on);
  const second = time === undefined ? undefined : Math.floor(time);
  const regular = second !== undefined && typeof sha1 === 'string' && sha1.length === 40 && typeof (container ?? '') === 'string';
  const id = regular ? `${second}/${sha1}/${(container as string | null) ?? ''}`.toLowerCase() : undefined;
  return { id: id && id.length < 100 ? id : digest(stringifyJson(limitDepth(entry, MAX_DEPTH))), second };
}

/** The cursors of releases up to 0.2.0 lack the sweep's. */
const savedCursor = feedCursor.extend({ sweep: sweepCursor.optional() });

interface Read {
  step: Step;
  advanced: Advance;
}

const servedEntries = ({ document }: Answer<FeedPage>, served: ServedPage): ServedEntry[] =>
  document.entries.map((entry, index) => ({ entry, second: served.entries[index]?.second }));

export class FamilyPoll {
  private readonly cloud: Cloud;
  private readonly api: FamilyFeedApi;

  constructor(
    private readonly family: string,
    private readonly start: TimeSpec | 'latest',
    private readonly context: SourceContext,
    private readonly signal: AbortSignal,
  ) {
    this.cloud = context.cloud();
    this.api = new FamilyFeedApi(this.cloud);
  }

  run(saved: Json): AsyncGenerator<Step, void> {
    if (saved === null) return this.start === 'latest' ? this.fromLatest() : this.fromStart(this.start);
    const { sweep, ...cursor } = savedCursor.parse(saved);
    return this.fromCursor(cursor, sweep ?? sweepFrom(cursor.settled - MAX_LATENESS, null));
  }

  /** A backfill reads its range once, and has no sweep. */
  async *backfill(from: number, saved: Json): AsyncGenerator<Step, void> {
    yield* this.readOn(saved === null ? startingAt(from) : feedCursor.parse(saved));
  }

  private async *fromLatest(): AsyncGenerator<Step, void> {
    const answer = await this.api.latest(this.family, this.signal);
    const from = Math.floor(answer.serviceTime) - OVERLAP;
    const served = this.served(answer, from);
    // A full page may hold only a part of its first second.
    const oldest = Math.min(from, ...served.entries.map(({ second = from }) => second + 1));
    const since = served.entries.length < FEED_PAGE_SIZE ? Math.min(oldest, from - MAX_LATENESS) : oldest;
    const sweep = this.openSweep(sweepFrom(Math.max(since, from - MAX_LATENESS), since), from);
    // `latest` omits only entries older than those it returns, so the cursor rule must never treat this page as full.
    yield this.step(answer, served, advance(startingAt(from), served, Infinity), sweep);
  }

  /** Starts at `start`. The first response reveals the service's clock, so `start` is then resolved again by that clock. */
  private async *fromStart(start: TimeSpec): AsyncGenerator<Step, void> {
    const wanted = (): number => {
      const now = this.cloud.now();
      return 'at' in start ? resolveTime(start, now) : resolveTime({ ago: Math.max(start.ago, OVERLAP) }, now);
    };
    const earliestAllowed = (): number => Math.max(wanted(), this.windowStart());
    let from = earliestAllowed();
    let answer = await this.request(from);
    if (!answer || earliestAllowed() < from - SKEW_TOLERANCE) {
      from = earliestAllowed();
      answer = from <= this.cloud.now() - FEED_MIN_AGE ? await this.request(from) : undefined;
    }
    if (!answer) return;
    if (wanted() < this.cloud.now() - FEED_MAX_AGE) {
      this.context.log.warn(
        { family: this.family, start: isoTime(from) },
        'The feed reaches back only 365 days, so start is moved up',
      );
    }
    yield* this.readOn(startingAt(from), this.openSweep(sweepFrom(from), from), answer);
  }

  private async *fromCursor(saved: FeedCursor, savedSweep: SweepCursor): AsyncGenerator<Step, void> {
    const answer = await this.request(saved.settled);
    const now = Math.floor(this.cloud.now());
    if (!isPastPresent(saved, now)) return yield* this.readAndSweep(saved, savedSweep, answer);
    this.context.log.warn(
      { family: this.family, cursor: isoTime(saved.settled) },
      "The cursor is past the service's present, so it moves back",
    );
    if ((savedSweep.since ?? 0) > now - OVERLAP) return yield* this.run(null);
    yield* this.readAndSweep({ ...saved, settled: now - OVERLAP }, rewound(savedSweep, now));
  }

  private async *readAndSweep(saved: FeedCursor, savedSweep: SweepCursor, first?: Answer<FeedPage>): AsyncGenerator<Step, void> {
    const sweep = this.openSweep(savedSweep, saved.settled);
    const cursor = yield* this.readOn(saved, sweep, first);
    for await (const found of sweep.run((place) => this.reread(place))) yield { ...found, ...withSweep(cursor, sweep) };
  }

  /** Reads until the feed is caught up, and returns the last cursor. */
  private async *readOn(
    cursor: FeedCursor,
    sweep?: Sweep<FeedEntry>,
    prefetched?: Answer<FeedPage>,
  ): AsyncGenerator<Step, FeedCursor> {
    for (let from: number | undefined = cursor.settled; from !== undefined; prefetched = undefined) {
      const read: Read | undefined = await this.read(cursor, from, sweep, prefetched);
      if (read) {
        yield read.step;
        ({ cursor, next: from } = read.advanced);
      } else if (from < this.windowStart()) {
        const resume = this.windowStart();
        const gap = this.gap('cursor_expired', from, resume, 'The cursor fell behind the 365 days that the feed keeps.');
        [cursor, from] = [startingAt(resume), resume];
        yield { pages: [gapPage(gap)], ...withSweep(cursor, sweep), position: resume };
      } else {
        break;
      }
    }
    return cursor;
  }

  /** This is a method of its own so that the parsed page is not kept in memory while the next one is awaited. */
  private async read(
    cursor: FeedCursor,
    from: number,
    sweep?: Sweep<FeedEntry>,
    prefetched?: Answer<FeedPage>,
  ): Promise<Read | undefined> {
    const answer = prefetched ?? (await this.request(from));
    if (!answer) return undefined;
    const served = this.served(answer, from);
    const advanced = advance(cursor, served);
    return { step: this.step(answer, served, advanced, sweep), advanced };
  }

  private async reread({ time }: Place): Promise<Reread> {
    const answer = await this.api.since(this.family, time, this.signal);
    const served = this.served(answer, time);
    const { next, overfull } = advance(startingAt(time), served);
    return {
      entries: servedEntries(answer, served),
      next: next === undefined ? undefined : { time: next },
      gap: overfull === undefined ? undefined : this.overfullGap(overfull),
      rawPage: (repeats) => this.rawPage(answer, repeats),
    };
  }

  private openSweep(cursor: SweepCursor, before: number): Sweep<FeedEntry> {
    const { family: feed } = this;
    const swept = { source: 'family_feed', stream: feed, keptSeconds: FEED_MAX_AGE, kind: detections, schema: feedEntry };
    return new Sweep({ ...swept, identityOf: (entry) => ({ feed, ...entry }) }, this.context, cursor, before);
  }

  /** Resolves to undefined if the service rejects `from` as outside the feed's window. Our clock alone never decides that. */
  private async request(from: number): Promise<Answer<FeedPage> | undefined> {
    try {
      return await this.api.since(this.family, from, this.signal);
    } catch (error) {
      const age = this.cloud.now() - from;
      const outside = age < FEED_MIN_AGE + SKEW_TOLERANCE || age > FEED_MAX_AGE - SKEW_TOLERANCE;
      if (error instanceof Failure && error.details.status === 400 && outside) return undefined;
      throw error;
    }
  }

  private windowStart(): number {
    return windowStart(this.cloud.now(), FEED_MAX_AGE);
  }

  private served({ document, serviceTime }: Answer<FeedPage>, from: number): ServedPage {
    const [to, now] = [Math.floor(document.time_range.to), Math.floor(serviceTime)];
    return { from, to, now, entries: document.entries.map(identify) };
  }

  private step(answer: Answer<FeedPage>, served: ServedPage, advanced: Advance, sweep?: Sweep<FeedEntry>): Step {
    const { cursor, repeats, overfull, next } = advanced;
    const repeated = new Set(repeats);
    const published = servedEntries(answer, served).filter((_, index) => !repeated.has(index));
    const pages = published.length > 0 ? [this.rawPage(answer, repeats)] : [];
    if (overfull !== undefined) pages.push(gapPage(this.overfullGap(overfull)));
    sweep?.follow(published, cursor.settled, served.now);
    const hasMore = next !== undefined && served.entries.length >= FEED_PAGE_SIZE;
    return { pages, ...withSweep(cursor, sweep), position: cursor.settled, hasMore };
  }

  private rawPage(answer: Answer<FeedPage>, repeats: number[]): RawPage {
    return rawPage('family_feed', { request: answer.request, family: this.family, repeats }, answer);
  }

  private overfullGap(second: number): GapRow {
    const detail = `This second holds ${FEED_PAGE_SIZE} entries or more, and the feed cannot serve any beyond that.`;
    return this.gap('overfull_second', second, second, detail);
  }

  private gap(reason: string, from: number, to: number, detail: string): GapRow {
    const range = { from_time: isoTime(from), to_time: isoTime(to) };
    return { source: 'family_feed', stream: this.family, reason, ...range, subject: null, detail };
  }
}
