import { z } from 'zod';
import type { Answer } from '../../api/document.js';
import { readFields } from '../../api/fields.js';
import { notification, type NotificationPage } from '../../api/cloud/url-documents.js';
import { NOTIFICATIONS_MAX_AGE, UrlApi } from '../../api/cloud/urls.js';
import type { Database } from '../../backends/database/database.js';
import { Failure, isFailure } from '../../core/failure.js';
import { limitDepth, stringifyJson, type Json } from '../../core/json.js';
import * as option from '../../core/options.js';
import { isoTime, parseTimeSpec, readTime, resolveTime, type TimeSpec } from '../../core/time.js';
import { MAX_DEPTH } from '../../records/columns.js';
import { deadLetters } from '../../records/dead-letter.js';
import { digest } from '../../records/kind.js';
import { gapPage, rawPage, type RawPage } from '../../records/page.js';
import { urlAnalyses } from '../../records/url.js';
import type { SourceContext, SourceType, Step } from '../source.js';
import { windowStart } from '../window.js';
import { advance, currentPass, notificationCursor, withoutToken, type NotificationCursor } from './notification-cursor.js';

const options = z
  .strictObject({
    start: option.text.transform(option.parsedBy(parseTimeSpec)).prefault('1d').describe('Where it begins without a checkpoint.'),
    schedule: option.schedule('*/5 * * * *'),
  })
  .describe('Polls the notifications of analysed URLs.');

const STREAM = { source: 'url_notifications', stream: 'all' };

/**
 * The trailing and leading passes overlap, so entries that Postgres already holds are marked as repeats and not published. A page
 * of nothing but repeats is not archived.
 */
async function readPage(
  { request, body, document }: Answer<NotificationPage>,
  database: Database,
): Promise<{ pages: RawPage[]; times: number[] }> {
  const entries = document.urls.map((entry) => {
    const { data } = readFields(notification, entry);
    const id = data
      ? urlAnalyses.eventId({ original_url: data.url, analysis_id: data.analysis_id } as never)
      : deadLetters.eventId({ ...STREAM, fingerprint: digest(stringifyJson(limitDepth(entry, MAX_DEPTH))) } as never);
    return { id, time: readTime(data?.analysis_time) };
  });
  const stored = await database.query<{ event_id: string }>(
    `SELECT event_id FROM threatweir.url_analyses WHERE event_id = ANY ($1)
     UNION ALL SELECT event_id FROM threatweir.dead_letters WHERE event_id = ANY ($1)`,
    [entries.map(({ id }) => id)],
  );
  const known = new Set(stored.map(({ event_id }) => event_id));
  const repeats = entries.flatMap(({ id }, index) => (known.has(id) ? [index] : []));
  return {
    pages: repeats.length < entries.length ? [rawPage('url_notifications', { request, repeats }, body)] : [],
    times: entries.flatMap(({ time }) => (time === undefined ? [] : Math.floor(time))),
  };
}

async function firstCursor(
  start: TimeSpec,
  context: SourceContext,
  signal: AbortSignal,
): Promise<NotificationCursor | undefined> {
  const now = await context.cloud().askTime(signal);
  const wanted = resolveTime(start, now);
  if (wanted > now) return undefined;
  const settled = Math.max(wanted, windowStart(now, NOTIFICATIONS_MAX_AGE));
  if (wanted < now - NOTIFICATIONS_MAX_AGE - 1)
    context.log.warn({ start: isoTime(settled) }, 'Notifications reach back only 90 days, so start is moved up');
  return { settled, lead: settled, pass: null };
}

async function* poll(start: TimeSpec, saved: Json, context: SourceContext, signal: AbortSignal): AsyncGenerator<Step> {
  const cloud = context.cloud();
  let cursor = saved === null ? await firstCursor(start, context, signal) : notificationCursor.parse(saved);
  let refusedAt: number | undefined;
  while (cursor) {
    const { start: from, token: page, fallback } = currentPass(cursor);
    const answer = await new UrlApi(cloud).notifications({ from, page }, { signal }).catch((error: unknown) => {
      if (isFailure(error, 'refused') || isFailure(error, 'not_found')) return error;
      throw error;
    });

    // The service may refuse an expired start or silently move it forward. Either response tells us its clock, so check that.
    if (page === null && from < cloud.now() - NOTIFICATIONS_MAX_AGE) {
      const resume = windowStart(cloud.now(), NOTIFICATIONS_MAX_AGE);
      const detail = 'The cursor fell behind the 90 days for which notifications are kept.';
      cursor = withoutToken(cursor, resume);
      const gap = gapPage({
        ...STREAM,
        reason: 'cursor_expired',
        from_time: isoTime(from),
        to_time: isoTime(resume),
        subject: null,
        detail,
      });
      yield { pages: [gap], cursor, position: resume };
    } else if (answer instanceof Failure) {
      // A second refusal at the same position means that the service accepts no tokens, not that one has expired.
      if (page === null || refusedAt === fallback) throw answer;
      context.log.warn(
        { from: isoTime(fallback), error: answer },
        'A page token was refused, so notifications go on from its time',
      );
      [cursor, refusedAt] = [withoutToken(cursor), fallback];
    } else {
      const token = answer.document.next_page;
      if (token !== null && token === page)
        throw new Failure('bad_response', 'The cloud gave the same page token twice, so the notifications would never end');
      const { pages, times } = await readPage(answer, context.database);
      cursor = advance(cursor, { times, token, now: Math.floor(answer.serviceTime) });
      yield { pages, cursor, position: Math.max(cursor.lead, cursor.pass?.fallback ?? 0), hasMore: token !== null };
      if (!cursor.pass) return;
    }
  }
}

export const urlNotifications: SourceType<z.infer<typeof options>> = {
  options,
  create({ start, schedule }, context) {
    const api = new UrlApi(context.cloud());
    return {
      schedule,
      concurrency: 1,
      streams: [STREAM.stream],
      poll: (_, cursor, signal) => poll(start, cursor, context, signal),
      history: {
        keptSeconds: NOTIFICATIONS_MAX_AGE,
        read: (_, { from }, cursor, signal) => poll({ at: from }, cursor, context, signal),
      },
      checks: {
        url_notifications: async () => `${(await api.notifications({})).document.urls.length} in the last hour's first page`,
      },
    };
  },
};
