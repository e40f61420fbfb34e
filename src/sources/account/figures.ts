// Reads the daily and monthly figures of one user, or of the company, and finds those that the service has restated.
import type { z } from 'zod';
import type { Figure, UsageRange } from '../../api/cloud/usage-documents.js';
import { MAX_RANGE_LENGTH, UsageApi } from '../../api/cloud/usage.js';
import type { ParseResult } from '../../api/document.js';
import { addDays, addMonths, dayOf, earlier, firstDayOf, later, monthOf, periodsBetween, startOf } from '../../core/calendar.js';
import { DAY } from '../../core/time.js';
import { rawPage, type RawPage } from '../../records/page.js';
import { compare, type Comparison, type Versions } from '../changes.js';
import type { SourceContext, Step } from '../source.js';
import { storedSpan, storedVersions } from './stored-usage.js';
import type { figuresCursor } from './usage-streams.js';

type Cursor = z.infer<typeof figuresCursor>;

/** A range of days, with both ends included. */
interface Days {
  from: string;
  to: string;
}

/** What the service's figures are compared with. A cursor holds the versions of recent days, and the database those of older ones. */
interface Basis {
  /** A range that begins before this day is compared with the database too. */
  storedBefore: string;
  /** A version of a month before this day's leaves the cursor once the database has it. */
  keepFrom: string;
  /** Whether to send a version again if the database lacks it. */
  resend?: boolean;
}

/** Cuts a range into parts that fit one request each. */
function* partsOf(days: Days): Generator<Days> {
  for (let { from } = days; from <= days.to; from = addDays(from, MAX_RANGE_LENGTH))
    yield { from, to: earlier(addDays(from, MAX_RANGE_LENGTH - 1), days.to) };
}

function rangesOf({ from, to }: Days): UsageRange[] {
  return [
    { period: 'day', from, to },
    { period: 'month', from: monthOf(from), to: monthOf(to) },
  ];
}

/** The later version of each key. Of two with the same time, the one in `own` is kept. */
function latestOf(own: Versions, stored: Versions): Versions {
  const all = new Map(stored.map((version) => [version.key, version]));
  for (const version of own) if (version.at >= (all.get(version.key)?.at ?? '')) all.set(version.key, version);
  return [...all.values()];
}

export class FigureReader {
  /** A null `username` means the company. */
  constructor(
    private readonly context: SourceContext,
    private readonly username: string | null,
    private readonly signal: AbortSignal,
  ) {}

  /**
   * Reads the recent days, and every open month that fits the same request. The first poll of a day also reads the older open
   * months, and the whole of the last year. `reread` is how many seconds are recent.
   */
  async *poll(known: Cursor | undefined, first: string, reread?: number): AsyncGenerator<Step, void, void> {
    const { account, database } = this.context;
    const now = await this.context.cloud().askTime(this.signal);
    const today = dayOf(now);
    const recent = reread ? dayOf(now - reread) : later(first, firstDayOf(addMonths(monthOf(today), -1)));
    let cursor: Cursor = known ?? { first, next: earlier(first, recent), refused: [], versions: [] };
    const starts = [cursor.next, recent, ...cursor.refused];
    if (known) {
      const { earliest, open } = await storedSpan(database, account, first, today);
      const lastYear = later(earliest, addDays(today, 1 - MAX_RANGE_LENGTH));
      starts.push(known.swept === today ? later(open, lastYear) : earlier(open, lastYear));
    }
    const storedBefore = known ? later(known.next, recent) : '';
    for (const part of partsOf({ from: starts.reduce(earlier), to: today })) {
      cursor = yield* this.read(part, cursor, { storedBefore, keepFrom: recent });
      const isLast = part.to === today;
      const next = [later(cursor.next, addDays(part.to, 1)), recent, ...cursor.refused].reduce(earlier);
      cursor = { ...cursor, next, ...(isLast && { swept: today }) };
      yield { pages: [], cursor, position: isLast || !known ? Math.min(now, startOf(part.to) + DAY) : undefined };
    }
  }

  /** Reads some days again, and yields every figure that the database lacks, even if a poll has published it. */
  async *refresh(days: Days, known: Cursor): AsyncGenerator<Step, void, void> {
    let cursor = known;
    for (const part of partsOf(days))
      cursor = yield* this.read(part, cursor, { storedBefore: addDays(part.to, 1), keepFrom: known.next, resend: true });
  }

  /** Reads days without the live cursor, and yields those that differ from what is stored. Its own cursor is the next day. */
  async *backfill(days: Days): AsyncGenerator<Step, void, void> {
    for (const part of partsOf(days)) {
      const pages: RawPage[] = [];
      for (const range of rangesOf(part)) {
        const { document, pageOf } = await this.fetch(range);
        pages.push(...pageOf(compare(await this.stored(range), document, Date.now()).changed));
      }
      yield { pages, cursor: addDays(part.to, 1), position: startOf(part.to) };
    }
  }

  /** Yields the figures that are new in these days, and returns the cursor after them. */
  private async *read(days: Days, start: Cursor, basis: Basis): AsyncGenerator<Step, Cursor, void> {
    let cursor = start;
    for (const range of rangesOf(days)) {
      const { document, pageOf } = await this.fetch(range);
      const stored = days.from < basis.storedBefore ? await this.stored(range) : [];
      const storedByKey = new Map(stored.map((version) => [version.key, version]));
      // A version that is sent again keeps its time, and so its event ids.
      const known = latestOf(cursor.versions, stored).map((version) =>
        basis.resend && document.has(version.key) && storedByKey.get(version.key)?.at !== version.at
          ? { ...version, published: false }
          : version,
      );
      const needed = (all: Versions): Versions =>
        all.filter(({ key, at, digest }) => {
          const held = storedByKey.get(key);
          return key >= monthOf(basis.keepFrom) || held?.at !== at || held.digest !== digest;
        });
      const { changed, before, after } = compare(known, document, Date.now());
      if (changed.length > 0) yield { pages: [], cursor: { ...cursor, versions: needed(before) } };
      cursor = { ...cursor, versions: needed(after) };
      if (range.period === 'day') {
        const outside = cursor.refused.filter((day) => day < days.from || day > days.to);
        cursor.refused = [...outside, ...periodsBetween(days.from, days.to).filter((day) => !document.get(day)?.value)];
      }
      yield { pages: pageOf(changed), cursor };
    }
    return cursor;
  }

  private stored(range: UsageRange): Promise<Versions> {
    const { account, database } = this.context;
    return storedVersions(database, { account, username: this.username }, range);
  }

  private async fetch(
    range: UsageRange,
  ): Promise<{ document: Map<string, ParseResult<Figure[]>>; pageOf: (changed: Comparison['changed']) => RawPage[] }> {
    const { username } = this;
    const cloud = this.context.cloud();
    const whose = username === null ? { company: true } : username === cloud.username ? {} : { user: username };
    const { request, document, ...payload } = await new UsageApi(cloud).figures(range, whose, this.signal);
    const context = { account: cloud.account, username, ...range, request };
    return { document, pageOf: (changed) => (changed.length > 0 ? [rawPage('usage', { ...context, changed }, payload)] : []) };
  }
}
