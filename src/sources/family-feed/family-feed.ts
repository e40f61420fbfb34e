import { z } from 'zod';
import type { Cloud } from '../../api/cloud/cloud.js';
import type { Answer } from '../../api/document.js';
import { FamilyFeedApi, FEED_MIN_AGE, FEED_MAX_AGE, FEED_PAGE_SIZE, type FeedPage } from '../../api/cloud/family-feed.js';
import { Failure } from '../../core/failure.js';
import { isJsonObject, limitDepth, stringifyJson, type Json } from '../../core/json.js';
import type { Log } from '../../core/log.js';
import * as option from '../../core/options.js';
import { isoTime, parseTimeSpec, readTime, resolveTime, type TimeSpec } from '../../core/time.js';
import { MAX_DEPTH } from '../../records/columns.js';
import { digest } from '../../records/kind.js';
import { gapPage, rawPage, type RawPage } from '../../records/page.js';
import { advance, feedCursor, OVERLAP, startingAt, type Advance, type FeedCursor, type ServedPage } from './feed-cursor.js';
import type { PolledSource, SourceType, Step } from '../source.js';
import { windowStart } from '../window.js';

const familyName = option.text
  .trim()
  .max(200)
  .regex(/^(?!\.*$)[^\p{Cc}\p{Cs},]+$/u, 'must be one family name or CVE id, without commas or control characters');

const options = z
  .strictObject({
    families: z
      .array(familyName, 'must be a list, such as [Emotet, CVE-2017-11882]')
      .min(1, 'needs at least one family')
      .max(10_000)
      .transform((names) => [...new Set(names)])
      .describe('Family names and CVE ids, case-sensitive. Up to 10,000.'),
    start: option.text
      .transform(option.parsedBy((text) => (text === 'latest' ? text : parseTimeSpec(text))))
      .prefault('30d')
      .describe('Where a family without a checkpoint begins: a time, or latest for its newest 1,000 entries.'),
    schedule: option.schedule('*/5 * * * *'),
    concurrency: option.integer(1, 64).default(8).describe('Families that are polled at once.'),
  })
  .describe('Polls the feeds of malware families.');

type Options = z.infer<typeof options>;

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

interface Read {
  step: Step;
  advanced: Advance;
}

class FamilyPoll {
  private readonly api: FamilyFeedApi;

  constructor(
    private readonly family: string,
    private readonly cloud: Cloud,
    private readonly log: Log,
    private readonly signal: AbortSignal,
  ) {
    this.api = new FamilyFeedApi(cloud);
  }

  async *fromLatest(): AsyncGenerator<Step> {
    const answer = await this.api.latest(this.family, this.signal);
    const from = Math.floor(answer.serviceTime) - OVERLAP;
    // `latest` omits only entries older than those it returns, so the cursor rule must never treat this page as full.
    yield this.step(answer, advance(startingAt(from), this.served(answer, from), Infinity));
  }

  /** Starts at `start`. The first response reveals the service's clock, so `start` is then resolved again by that clock. */
  async *fromStart(start: TimeSpec): AsyncGenerator<Step> {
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
      this.log.warn({ family: this.family, start: isoTime(from) }, 'The feed reaches back only 365 days, so start is moved up');
    }
    yield* this.fromCursor(startingAt(from), answer);
  }

  async *fromCursor(saved: FeedCursor, firstAnswer?: Answer<FeedPage>): AsyncGenerator<Step> {
    let cursor = saved;
    let prefetched = firstAnswer;
    for (let from: number | undefined = cursor.settled; from !== undefined; prefetched = undefined) {
      const read: Read | undefined = await this.read(cursor, from, prefetched);
      if (read) {
        yield read.step;
        ({ cursor, next: from } = read.advanced);
      } else if (from < this.windowStart()) {
        const resume = this.windowStart();
        const gap = this.gap('cursor_expired', from, resume, 'The cursor fell behind the 365 days that the feed keeps.');
        [cursor, from] = [startingAt(resume), resume];
        yield { pages: [gap], cursor, position: resume };
      } else {
        return;
      }
    }
  }

  /** This is a method of its own so that the parsed page is not kept in memory while the next one is awaited. */
  private async read(cursor: FeedCursor, from: number, prefetched?: Answer<FeedPage>): Promise<Read | undefined> {
    const answer = prefetched ?? (await this.request(from));
    if (!answer) return undefined;
    const advanced = advance(cursor, this.served(answer, from));
    return { step: this.step(answer, advanced), advanced };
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
    return {
      from,
      to: Math.floor(document.time_range.to),
      now: Math.floor(serviceTime),
      entries: document.entries.map(identify),
    };
  }

  private step({ request, body, document }: Answer<FeedPage>, { cursor, repeats, overfull, next }: Advance): Step {
    const pages: RawPage[] = [];
    if (document.entries.length > repeats.length) {
      pages.push(rawPage('family_feed', { request, family: this.family, repeats }, body));
    }
    if (overfull !== undefined) {
      const detail = `This second holds ${FEED_PAGE_SIZE} entries or more, and the feed cannot serve any beyond that.`;
      pages.push(this.gap('overfull_second', overfull, overfull, detail));
    }
    const hasMore = next !== undefined && document.entries.length >= FEED_PAGE_SIZE;
    return { pages, cursor, position: cursor.settled, hasMore };
  }

  private gap(reason: string, from: number, to: number, detail: string): RawPage {
    const range = { from_time: isoTime(from), to_time: isoTime(to) };
    return gapPage({ source: 'family_feed', stream: this.family, reason, ...range, subject: null, detail });
  }
}

export const familyFeed: SourceType<Options> = {
  options,
  adviceWhenEmpty: () =>
    'It has never returned an entry. Family names are case-sensitive: check the spelling (Emotet, not emotet).',
  create({ families, start, schedule, concurrency }, context): PolledSource {
    const cloud = context.cloud();
    return {
      schedule,
      concurrency,
      streams: families,
      poll(family, cursor, signal) {
        const poll = new FamilyPoll(family, cloud, context.log, signal);
        if (cursor !== null) return poll.fromCursor(feedCursor.parse(cursor));
        return start === 'latest' ? poll.fromLatest() : poll.fromStart(start);
      },
      history: {
        keptSeconds: FEED_MAX_AGE,
        read: (family, { from }, cursor, signal) =>
          new FamilyPoll(family, cloud, context.log, signal).fromCursor(
            cursor === null ? startingAt(from) : feedCursor.parse(cursor),
          ),
      },
      checks: {
        async family_feed() {
          const [family = ''] = families;
          const { document } = await new FamilyFeedApi(cloud).latest(family);
          return `${family} has ${document.entries.length} recent entries; the service's clock is ${Math.round(cloud.now() - Date.now() / 1000)} s from ours`;
        },
      },
    };
  },
};
