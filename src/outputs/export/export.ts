import { Readable } from 'node:stream';
import { isReadOnly, type Sql } from '../../backends/database/database.js';
import type { ExportType } from '../../config/export-filter.js';
import type { IntelOptions } from '../../config/intel.js';
import { chunks } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { isoTime } from '../../core/time.js';
import { assess, type IndicatorOptions } from '../../intel/find.js';
import { toIndicator, type FactsRow, type Indicator } from '../../intel/indicator.js';
import { endOfStretch, factsFor, FIRST_ID, LAST_ID, storedColumns } from '../../intel/store/reader.js';
import { readQueue, type StoreWriter } from '../../intel/store/writer.js';
import type { ExportFormat, Writer } from '../formats/format.js';
import { FORMATS, type FormatName } from '../formats/index.js';
import { asSeenBy, matcher, roughCondition, sinceOf, type ExportRequest } from './filter.js';

/** An output's text, in parts. */
export type Text = AsyncGenerator<string>;

const ROWS_AT_ONCE = 1000;

/** If at least this many indicators are as recent as `since` asks, the whole store is walked through. */
const MAX_RECENT = 250_000;

/** The type that an export in this format holds. Throws if the format does not support the one that was asked for. */
export function typeFor(name: FormatName, asked?: ExportType): ExportType | undefined {
  const { types }: ExportFormat = FORMATS[name];
  const type = asked ?? types?.[0];
  if (type && types && !types.includes(type))
    throw new Failure('usage', `${name} has no list of the type ${type}`, { remedy: `Choose from ${types.join(', ')}.` });
  return type;
}

/** The header is held back until the database has answered, so that an outage gives an error and not an empty list. */
export async function* framed<Page>(
  writer: Pick<Writer, 'head' | 'tail'>,
  pages: AsyncIterable<Page>,
  render: (page: Page) => Promise<string> | string,
): Text {
  let head = writer.head ?? '';
  for await (const page of pages) {
    yield head + (await render(page));
    head = '';
  }
  yield head + (writer.tail?.() ?? '');
}

/** Conditions that each select a part of the store, with their two parameters. Together they have every row that was seen since then. */
async function* partsOf(sql: Sql, since: string): AsyncGenerator<[string, unknown[]]> {
  const select = `SELECT id FROM threatweir.indicator_store WHERE (${factsFor(true)}).last_seen >= $1 LIMIT ${MAX_RECENT}`;
  const recent = since ? (await sql.query<{ id: string }>(select, [since])).map(({ id }) => id).sort() : undefined;
  if (recent && recent.length < MAX_RECENT) {
    for (const ids of chunks(recent, ROWS_AT_ONCE)) yield ['id = ANY ($1::uuid[]) AND id >= $2', [ids, ids[0]]];
    return;
  }
  for (let after = FIRST_ID; after !== LAST_ID;)
    yield ['id > $1 AND id <= $2', [after, (after = await endOfStretch(sql, after, ROWS_AT_ONCE))]];
}

/** Helps the store's writer to catch up. A user who may not write is given instead the indicators that wait for the writer. */
async function* unwritten(sql: Sql, store: StoreWriter, options: IndicatorOptions): AsyncGenerator<Indicator[]> {
  try {
    await store.catchUp(new AbortController().signal, sql);
  } catch (error) {
    if (!isReadOnly(error)) throw error;
    for await (const { type, values } of readQueue(sql)) yield await assess(sql, type, values, options);
  }
}

/** Streams the text of an export. Throws at once if the format does not support the requested type. */
export function exportIndicators(
  sql: Sql,
  store: StoreWriter,
  name: FormatName,
  given: ExportRequest,
  intel: IntelOptions,
): Text {
  const { active_for, tlp } = intel;
  const filter = { ...given, type: typeFor(name, given.type), include_inactive: given.include_inactive && !given.isForPeer };
  const now = Date.now() / 1000;
  const writer = FORMATS[name].open({ tlp, now: isoTime(now), type: filter.type });
  const [condition, parameters] = roughCondition('seen', filter, now, active_for);
  const stored = `(SELECT id, type, value, ${factsFor(!!filter.include_private)} AS seen FROM threatweir.indicator_store) AS stored`;
  const read = ([part, own]: [string, unknown[]]): Promise<FactsRow[]> =>
    sql.query(`SELECT ${storedColumns('seen')} FROM ${stored} WHERE ${part} AND ${condition}`, [...own, ...parameters]);

  /** An empty page lets the caller stop a long search. */
  async function* pages(): AsyncGenerator<Indicator[]> {
    const seen = new Set<string>();
    for await (const page of unwritten(sql, store, { active_for, private: !!filter.include_private }))
      yield page.filter(({ id }) => !seen.has(id) && seen.add(id));
    // Postgres reads the next page while this process writes one.
    const reads: AsyncIterable<FactsRow[]> = Readable.from(partsOf(sql, sinceOf(filter, now))).map(read, { concurrency: 2 });
    for await (const rows of reads)
      yield rows.filter(({ id }) => seen.size === 0 || !seen.has(id)).map((row) => toIndicator(row, active_for));
  }
  const isWanted = matcher(filter, now);
  return framed(writer, pages(), async (indicators) => {
    const wanted = indicators.map((indicator) => asSeenBy(filter, indicator)).filter(isWanted);
    await writer.prepare?.(sql, wanted, []);
    return wanted.map((indicator) => writer.write(indicator)).join('');
  });
}
