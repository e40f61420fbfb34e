// One poll, or one backfill, of the URL notifications.
import type { Cloud } from '../../api/cloud/cloud.js';
import { notification, type Notification, type NotificationPage } from '../../api/cloud/url-documents.js';
import { NOTIFICATIONS_MAX_AGE, UrlApi } from '../../api/cloud/urls.js';
import type { Answer } from '../../api/document.js';
import { Failure, isFailure } from '../../core/failure.js';
import { isJsonObject, type Json } from '../../core/json.js';
import { isoTime, readTime, resolveTime, type TimeSpec } from '../../core/time.js';
import { gapPage, rawPage, type RawPage } from '../../records/page.js';
import { urlAnalyses } from '../../records/url.js';
import type { SourceContext, Step } from '../source.js';
import { MAX_LATENESS, rewound, sweepCursor, sweepFrom, type Place, type SweepCursor } from '../sweep-cursor.js';
import { Sweep, withSweep, type Reread, type ServedEntry, type SweptStream } from '../sweep.js';
import { windowStart } from '../window.js';
import {
  advance,
  currentPass,
  isPastPresent,
  LATENESS,
  notificationCursor,
  reachedBy,
  startingAt,
  withoutToken,
  type NotificationCursor,
} from './notification-cursor.js';

export const STREAM = { source: 'url_notifications', stream: 'all' };

const SWEPT: SweptStream<Notification> = {
  ...STREAM,
  keptSeconds: NOTIFICATIONS_MAX_AGE,
  kind: urlAnalyses,
  schema: notification,
  identityOf: ({ url, analysis_id }) => ({ original_url: url, analysis_id }),
};

/** The cursors of releases up to 0.2.0 lack the sweep's. */
const savedCursor = notificationCursor.extend({ sweep: sweepCursor.optional() });

function servedEntries({ document }: Answer<NotificationPage>): ServedEntry[] {
  return document.urls.map((entry) => {
    const time = isJsonObject(entry) ? readTime(entry.analysis_time) : undefined;
    return { entry, second: time && Math.floor(time) };
  });
}

const timesOf = (entries: ServedEntry[]): number[] => entries.flatMap(({ second }) => second ?? []);

const pageOf = (answer: Answer<NotificationPage>, repeats: number[]): RawPage =>
  rawPage('url_notifications', { request: answer.request, repeats }, answer);

export class NotificationPoll {
  private readonly cloud: Cloud;

  /** A backfill reads its range once: it does not sweep, and does not move back. */
  constructor(
    private readonly start: TimeSpec,
    private readonly isBackfill: boolean,
    private readonly context: SourceContext,
    private readonly signal: AbortSignal,
  ) {
    this.cloud = context.cloud();
  }

  async *run(saved: Json): AsyncGenerator<Step, void> {
    if (saved !== null) {
      const { sweep, ...cursor } = savedCursor.parse(saved);
      return yield* this.fromCursor(cursor, sweep ?? sweepFrom(cursor.settled - MAX_LATENESS, null));
    }
    const now = await this.cloud.askTime(this.signal);
    const wanted = resolveTime(this.start, now);
    if (wanted > now) return;
    const from = Math.max(wanted, windowStart(now, NOTIFICATIONS_MAX_AGE));
    if (wanted < now - NOTIFICATIONS_MAX_AGE - 1)
      this.context.log.warn({ start: isoTime(from) }, 'Notifications reach back only 90 days, so start is moved up');
    yield* this.fromCursor(startingAt(from), sweepFrom(from));
  }

  private async *fromCursor(saved: NotificationCursor, savedSweep: SweepCursor): AsyncGenerator<Step, void> {
    const { cloud } = this;
    const sweep = new Sweep(SWEPT, this.context, savedSweep, saved.settled);
    let cursor = saved;
    let refusedAt: number | undefined;
    do {
      const { start: from, token: page, fallback, began } = currentPass(cursor);
      const answer = await this.request(from, page);
      if (!this.isBackfill && isPastPresent(cursor, cloud.now())) return yield* this.moveBack(cursor, sweep.cursor);

      // The service may refuse an expired start or silently move it forward. Either response tells us its clock, so check that.
      if (page === null && from < cloud.now() - NOTIFICATIONS_MAX_AGE) {
        const resume = windowStart(cloud.now(), NOTIFICATIONS_MAX_AGE);
        const detail = 'The cursor fell behind the 90 days for which notifications are kept.';
        const range = { from_time: isoTime(from), to_time: isoTime(resume) };
        cursor = withoutToken(cursor, resume);
        const gap = gapPage({ ...STREAM, reason: 'cursor_expired', ...range, subject: null, detail });
        yield { pages: [gap], ...withSweep(cursor, sweep), position: resume };
      } else if (answer instanceof Failure) {
        // A second refusal at the same position means that the service accepts no tokens, not that one has expired.
        if (page === null || refusedAt === fallback) throw answer;
        this.context.log.warn(
          { from: isoTime(fallback), error: answer },
          'A page token was refused, so notifications go on from its time',
        );
        [cursor, refusedAt] = [withoutToken(cursor), fallback];
      } else {
        // The passes overlap, so the entries that were published before are skipped. A page of nothing else is not archived.
        const [entries, token, now] = [servedEntries(answer), answer.document.next_page, Math.floor(answer.serviceTime)];
        const repeats = await sweep.repeatsAmong(entries);
        const repeated = new Set(repeats);
        const published = entries.filter((_, index) => !repeated.has(index));
        const late =
          this.isBackfill || (await sweep.isSinkBehind()) ? 0 : timesOf(published).filter((time) => time < saved.lead).length;
        cursor = advance(cursor, { times: timesOf(entries), token, now });
        sweep.follow(published, cursor.settled, began ?? now);
        const position = Math.max(cursor.lead, cursor.pass?.fallback ?? 0);
        const pages = published.length > 0 ? [pageOf(answer, repeats)] : [];
        yield { pages, ...withSweep(cursor, sweep), position, late, hasMore: token !== null };
      }
    } while (cursor.pass);
    if (this.isBackfill) return;
    for await (const found of sweep.run((place) => this.reread(place))) yield { ...found, ...withSweep(cursor, sweep) };
  }

  private moveBack({ settled, lead }: NotificationCursor, sweep: SweepCursor): AsyncGenerator<Step, void> {
    const now = Math.floor(this.cloud.now());
    this.context.log.warn({ cursor: isoTime(lead) }, "The cursor is past the service's present, so it moves back");
    if ((sweep.since ?? 0) > now) return this.run(null);
    return this.fromCursor(startingAt(Math.min(settled, now - LATENESS)), rewound(sweep, now));
  }

  private async reread({ time, page }: Place): Promise<Reread> {
    const start = page?.start ?? time;
    const answer = await this.request(start, page?.token ?? null);
    if (answer instanceof Failure) {
      if (page) return this.reread({ time });
      throw answer;
    }
    const [entries, token] = [servedEntries(answer), answer.document.next_page];
    const times = timesOf(entries).filter((second) => second <= answer.serviceTime);
    const reached = Math.max(time, reachedBy(times, time));
    return {
      entries,
      next: token === null ? undefined : { time: reached, page: { start, token } },
      rawPage: (repeats) => pageOf(answer, repeats),
    };
  }

  /** Resolves to the failure if the service refuses the start or the token. */
  private async request(from: number, page: string | null): Promise<Answer<NotificationPage> | Failure> {
    try {
      const answer = await new UrlApi(this.cloud).notifications({ from, page }, { signal: this.signal });
      if (page === null || answer.document.next_page !== page) return answer;
    } catch (error) {
      if (isFailure(error, 'refused') || isFailure(error, 'not_found')) return error;
      throw error;
    }
    throw new Failure('bad_response', 'The cloud gave the same page token twice, so the notifications would never end');
  }
}
