import { Readable } from 'node:stream';
import { isReadOnly, type Sql } from '../../backends/database/database.js';
import type { ExportType, ExportFilter } from '../../config/export-filter.js';
import type { IntelOptions } from '../../config/intel.js';
import { Failure } from '../../core/failure.js';
import { isoTime } from '../../core/time.js';
import { assess } from '../../intel/find.js';
import { toIndicator, type FactsRow, type Indicator } from '../../intel/indicator.js';
import { endOfStretch, factsFor, FIRST_ID, LAST_ID, storedColumns } from '../../intel/store/reader.js';
import { subjectsOf, type Queued, type StoreWriter } from '../../intel/store/writer.js';
import type { ExportFormat, Writer } from '../formats/format.js';
import { FORMATS, type FormatName } from '../formats/index.js';
import { matcher, roughCondition, sinceOf } from './filter.js';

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
): AsyncGenerator<string> {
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
    for (let at = 0; at < recent.length; at += ROWS_AT_ONCE)
      yield ['id = ANY ($1::uuid[]) AND $2', [recent.slice(at, at + ROWS_AT_ONCE), true]];
    return;
  }
  for (let after = FIRST_ID; after !== LAST_ID;)
    yield ['id > $1 AND id <= $2', [after, (after = await endOfStretch(sql, after, ROWS_AT_ONCE))]];
}

/** Pages that have at least the indicators which the filter takes. An empty page lets the caller stop a long search. */
async function* readPages(
  sql: Sql,
  store: StoreWriter,
  filter: ExportFilter,
  now: number,
  active_for: number,
): AsyncGenerator<Indicator[]> {
  const withPrivate = !!filter.include_private;
  const assessed = new Set<string>();
  try {
    await store.catchUp(new AbortController().signal, sql);
  } catch (error) {
    if (!isReadOnly(error)) throw error;
    // A user who may not help the writer works out for itself what waits in the queue.
    const next =
      'SELECT id, type, cause, to_json(subjects) AS subjects FROM threatweir.indicator_queue WHERE id > $1 AND due_at <= now() ORDER BY id LIMIT 1';
    for (
      let row: (Queued & { id: number }) | undefined;
      ([row] = await sql.query<Queued & { id: number }>(next, [row?.id ?? 0])) && row;
    ) {
      const subjects = (await subjectsOf(sql, row)).filter((value) => !assessed.has(value));
      for (const value of subjects) assessed.add(value);
      yield await assess(sql, row.type, subjects, { active_for, private: withPrivate });
    }
  }
  const [condition, parameters] = roughCondition('seen', filter, now, active_for);
  const read = ([part, own]: [string, unknown[]]): Promise<FactsRow[]> =>
    sql.query(
      `SELECT ${storedColumns('seen')} FROM (SELECT id, type, value, ${factsFor(withPrivate)} AS seen FROM threatweir.indicator_store WHERE ${part}) AS stored WHERE ${condition}`,
      [...own, ...parameters],
    );
  // Postgres reads the next page while this process writes one.
  for await (const rows of Readable.from(partsOf(sql, sinceOf(filter, now))).map(read, { concurrency: 2 }))
    yield (rows as FactsRow[])
      .filter((row) => assessed.size === 0 || !assessed.has(row.value))
      .map((row) => toIndicator(row, active_for));
}

/** Streams the text of an export. Throws at once if the format does not support the requested type. */
export function exportIndicators(
  sql: Sql,
  store: StoreWriter,
  name: FormatName,
  given: ExportFilter,
  { active_for, tlp }: IntelOptions,
): AsyncGenerator<string> {
  const filter = { ...given, type: typeFor(name, given.type) };
  const now = Date.now() / 1000;
  const isWanted = matcher(filter, now);
  const writer = FORMATS[name].open({ tlp, now: isoTime(now), type: filter.type });
  return framed(writer, readPages(sql, store, filter, now, active_for), async (indicators) => {
    const wanted = indicators.filter(isWanted);
    await writer.prepare?.(sql, wanted, []);
    return wanted.map((indicator) => writer.write(indicator)).join('');
  });
}
