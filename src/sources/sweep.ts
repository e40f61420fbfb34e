// Finds the entries that appear behind a stream's cursor. After a poll has read what is new, the sweep makes as many requests
// again to read on in the last day, and publishes the entries that Postgres lacks.
import type { z } from 'zod';
import { readFields } from '../api/fields.js';
import { limitDepth, stringifyJson, type Json, type JsonObject } from '../core/json.js';
import { DAY } from '../core/time.js';
import { MAX_DEPTH } from '../records/columns.js';
import { deadLetters } from '../records/dead-letter.js';
import { gaps, type GapRow } from '../records/gap.js';
import { digest, type Kind } from '../records/kind.js';
import { gapPage, type RawPage } from '../records/page.js';
import type { SourceContext, Step } from './source.js';
import { afterReading, dueSeconds, isOverdue, MAX_LATENESS, nextPlace, type Place, type SweepCursor } from './sweep-cursor.js';
import { windowStart } from './window.js';

/** A cursor holds at most this many awaited ids. If Postgres lacks half as many, it may lack others too, and the sweep waits. */
const MAX_AWAITED = 200;

/** The sweep waits for the Postgres sink only until this many seconds of the stream are due for their last reading. */
const MAX_WAIT = DAY;

export interface SweptStream<Entry> {
  source: string;
  stream: string;
  /** How many seconds of the past the service keeps. */
  keptSeconds: number;
  kind: Kind;
  schema: z.ZodType<Entry>;
  /** Gives the columns of a valid entry's identity. */
  identityOf: (entry: Entry) => Record<string, unknown>;
}

export interface ServedEntry {
  entry: Json;
  /** The entry's time, if that is readable. */
  second?: number;
}

/** A page that was read again. */
export interface Reread {
  entries: ServedEntry[];
  /** Where the following page begins. The last page has none. */
  next?: Place;
  gap?: GapRow;
  /** Makes the raw page, in which the entries at these indexes are skipped. */
  rawPage: (repeats: number[]) => RawPage;
}

/** The fields of a step that save a stream's own cursor together with its sweep's. */
export function withSweep(cursor: JsonObject, sweep?: { cursor: SweepCursor }): Pick<Step, 'cursor' | 'since'> {
  return sweep ? { cursor: { ...cursor, sweep: sweep.cursor }, since: sweep.cursor.since } : { cursor };
}

/** The sweep of one poll. */
export class Sweep<Entry> {
  /** The requests that the poll has made for what is new, less those that the sweep has made. */
  private allowance = 0;
  /** How far the poll has read what is new, and the service's clock when it began. */
  private lead?: { settled: number; now: number };
  private readonly awaitedBefore: string[];
  private sinkIsBehind?: Promise<boolean>;

  /** The poll begins to read at the second `before`, and the sweep looks only at earlier entries. */
  constructor(
    private readonly swept: SweptStream<Entry>,
    private readonly context: Pick<SourceContext, 'database' | 'scope'>,
    public cursor: SweepCursor,
    private readonly before: number,
  ) {
    this.awaitedBefore = cursor.awaited;
  }

  /** Notes a page of the poll itself, after which the stream is read up to `settled`. `now` is the service's clock. */
  follow(published: ServedEntry[], settled: number, now: number): void {
    this.allowance++;
    this.lead = { settled, now: this.lead?.now ?? now };
    this.notePublished(published, now);
    this.joinLead();
  }

  /** Resolves to the indexes of the entries that were published before, as far as Postgres and the cursor show. */
  async repeatsAmong(entries: ServedEntry[]): Promise<number[]> {
    const ids = entries.map(({ entry }) => this.idOf(entry));
    const known = new Set([...this.cursor.awaited, ...(await this.storedAmong(ids))]);
    return ids.flatMap((id, index) => (known.has(id) ? [index] : []));
  }

  /** Whether the Postgres sink is so far behind that an entry which Postgres lacks may have been published already. */
  isSinkBehind(): Promise<boolean> {
    return (this.sinkIsBehind ??= this.storedAmong(this.awaitedBefore).then((stored) => {
      this.cursor = { ...this.cursor, awaited: this.cursor.awaited.filter((id) => !stored.has(id)) };
      return this.awaitedBefore.filter((id) => !stored.has(id)).length >= MAX_AWAITED / 2;
    }));
  }

  /** Reads pages again with `read`. For each, it yields the raw pages to publish and the number of late entries in them. */
  async *run(read: (place: Place) => Promise<Reread>): AsyncGenerator<{ pages: RawPage[]; late: number }> {
    if (!this.lead) return;
    const { now } = this.lead;
    this.cursor = afterReading(this.cursor, -Infinity, { time: windowStart(now, this.swept.keptSeconds) }, now);
    this.joinLead();
    const isBehind = await this.isSinkBehind();
    if (isBehind && dueSeconds(this.cursor, now) < MAX_WAIT) return;
    const overdue = isOverdue(this.cursor, now);
    while (this.cursor.final.time < this.before && (this.allowance-- > 0 || (overdue && dueSeconds(this.cursor, now) > 0))) {
      const place = nextPlace(this.cursor, now);
      const page = await read(place);
      const { pages, late } = await this.publishMissing(page, now);
      const isLast = !page.next || page.next.time >= this.before;
      const reached = page.next && !isLast ? page.next : { time: this.before };
      this.cursor = afterReading(this.cursor, place.time, reached, now);
      if (isLast) this.cursor = { ...this.cursor, next: this.cursor.final };
      else if (reached.time >= this.cursor.next.time) this.cursor = { ...this.cursor, next: reached };
      this.joinLead();
      yield { pages, late: isBehind ? 0 : late };
      if (isLast) return;
    }
  }

  /** What the poll has read counts as final too, once everything before it is. So a backfill is not read twice. */
  private joinLead(): void {
    if (this.lead) this.cursor = afterReading(this.cursor, this.before, { time: this.lead.settled }, this.lead.now);
  }

  private async publishMissing({ entries, gap, rawPage }: Reread, now: number): Promise<{ pages: RawPage[]; late: number }> {
    // The poll has just published the newer entries, and Postgres cannot have them yet.
    const older = entries.filter(({ second = 0 }) => second < this.before || second > now + DAY);
    const known = new Set(await this.repeatsAmong(older));
    const missing = new Set(older.filter((_, index) => !known.has(index)));
    this.notePublished([...missing], now);
    const pages = missing.size > 0 ? [rawPage(entries.flatMap((entry, index) => (missing.has(entry) ? [] : index)))] : [];
    if (gap && (await this.storedAmong([gaps.eventId(gap)], [gaps])).size === 0) pages.push(gapPage(gap));
    return { pages, late: missing.size };
  }

  private notePublished(entries: ServedEntry[], now: number): void {
    const { newest, awaited, final } = this.cursor;
    // Entries that are final at once, as in a backfill, are never read again. Making their ids would only cost time.
    const oldest = final.time < this.before ? final.time : now - MAX_LATENESS;
    const ids = entries
      .filter(({ second = now }) => second >= oldest)
      .slice(-MAX_AWAITED)
      .map(({ entry }) => this.idOf(entry));
    this.cursor = {
      ...this.cursor,
      newest: entries.reduce((latest, { second = 0 }) => (second > latest && second <= now ? second : latest), newest),
      awaited: [...awaited, ...ids].slice(-MAX_AWAITED),
    };
  }

  /** The id of the event that an entry becomes: its record's, or else its dead letter's. */
  private idOf(entry: Json): string {
    const { source, stream, kind, schema, identityOf } = this.swept;
    const { data } = readFields(schema, entry);
    if (data) return kind.eventId(identityOf(data));
    const text = typeof entry === 'string' ? entry : stringifyJson(limitDepth(entry, MAX_DEPTH));
    return deadLetters.eventId({ source, stream, fingerprint: digest(text) } as never);
  }

  /** In a shared database a row may be another account's, so there it counts only if this deployment's lake has claimed it too. */
  private async storedAmong(ids: string[], kinds: Kind[] = [this.swept.kind, deadLetters]): Promise<Set<string>> {
    if (ids.length === 0) return new Set();
    const selects = kinds.map(({ table }) => `SELECT event_id FROM threatweir.${table} WHERE event_id = ANY ($1)`);
    const rows = await this.context.database.query<{ event_id: string }>(
      `SELECT event_id FROM (${selects.join(' UNION ALL ')}) AS stored WHERE (SELECT count(*) FROM threatweir.deployments) < 2
         OR EXISTS (SELECT FROM threatweir.lake_claims WHERE event_id = $2 || stored.event_id OFFSET 0)`,
      [ids, await this.context.scope()],
    );
    return new Set(rows.map(({ event_id }) => event_id));
  }
}
