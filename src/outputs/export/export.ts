import { Readable } from 'node:stream';
import type { Database, Sql } from '../../backends/database/database.js';
import type { IntelOptions } from '../../config/intel.js';
import { chunks } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { isoTime } from '../../core/time.js';
import { assess, type IndicatorOptions } from '../../intel/find.js';
import { toIndicator, type FactsRow, type Indicator } from '../../intel/indicator.js';
import { factsFor, storedColumns } from '../../intel/store/reader.js';
import { readQueue, type StoreWriter } from '../../intel/store/writer.js';
import { strictest } from '../../records/marking.js';
import { textOf, type Line, type Writer } from '../formats/format.js';
import { FORMAT_NAMES, FORMATS, type FormatName } from '../formats/index.js';
import { allowedWithin } from './allowed-within.js';
import { asSeenBy, matcher, roughCondition, subjectTypeOf, type ExportRequest } from './filter.js';
import { NewestLines } from './newest.js';
import { narrowingOf, partsOf, type Part } from './parts.js';

/** An output's text, in parts. */
export type Text = AsyncGenerator<string>;

/** What a list lacks. It is complete once the list's text has been read. */
export class Shortfall {
  isCut = false;
  /** How many indicators the format could not hold, or not whole, by the reason. */
  readonly omitted = new Map<string, number>();
}

const ROWS_AT_ONCE = 1000;

/** The request as the format takes it, with its default type. Throws if the format does not support what was asked for. */
export function requestFor(name: FormatName, given: ExportRequest): ExportRequest {
  const { types, isList } = FORMATS[name];
  const type = given.type ?? types?.[0];
  if (type && types && !types.includes(type))
    throw new Failure('usage', `${name} has no list of the type ${type}`, { remedy: `Choose from ${types.join(', ')}.` });
  if (given.limit && !isList)
    throw new Failure('usage', `${name} is not a list, so it takes no limit`, {
      remedy: `Narrow it with since, or choose from ${FORMAT_NAMES.filter((other) => FORMATS[other].isList).join(', ')}.`,
    });
  return { ...given, type };
}

/** The header is held back until the database has answered, so that an outage gives an error and not an empty list. */
export async function* framed<T>(
  writer: Pick<Writer, 'head' | 'tail'>,
  pages: AsyncIterable<T>,
  render: (page: T) => Promise<string> | string,
): Text {
  let head = writer.head ?? '';
  for await (const page of pages) {
    yield head + (await render(page));
    head = '';
  }
  yield head + ((await writer.tail?.()) ?? '');
}

/** Pages through the indicators that may match. An empty page lets the caller stop a long search. */
async function* candidates(
  sql: Sql,
  store: StoreWriter,
  filter: ExportRequest,
  options: IndicatorOptions,
  now: number,
): AsyncGenerator<Indicator[]> {
  const { active_for } = options;
  const unwritten = new Set<string>();
  if (!(await store.help(sql)))
    for await (const { type, values } of readQueue(sql))
      yield (await assess(sql, type, values, options)).filter(({ id }) => !unwritten.has(id) && unwritten.add(id));
  const [condition, parameters] = roughCondition('seen', filter, now, active_for);
  const stored = `(SELECT id, type, value, ${factsFor(options.private)} AS seen FROM threatweir.indicator_store) AS stored`;
  const read = ([part, own]: Part): Promise<FactsRow[]> =>
    sql.query(`SELECT ${storedColumns('seen')} FROM ${stored} WHERE ${part} AND ${condition}`, [...own, ...parameters]);
  // Postgres reads the next page while this process writes one.
  const parts = Readable.from(partsOf(sql, narrowingOf(filter, now), ROWS_AT_ONCE));
  for await (const rows of parts.map(read, { concurrency: 2 }) as AsyncIterable<FactsRow[]>)
    yield rows.filter(({ id }) => unwritten.size === 0 || !unwritten.has(id)).map((row) => toIndicator(row, active_for));
}

/** Some indicators, and how to write one. Each is written only when its turn comes, so that little outlives a garbage collection. */
type Page = { indicators: Indicator[]; write(indicator: Indicator): string | Line[] };

async function* withoutRepeats(pages: AsyncIterable<Page>): Text {
  const keys = new Set<string>();
  const isFirst = ({ key }: Line): boolean => key === undefined || (!keys.has(key) && !!keys.add(key));
  const firstsOf = (output: string | Line[]): string => textOf(typeof output === 'string' ? output : output.filter(isFirst));
  for await (const page of pages) yield page.indicators.map((indicator) => firstsOf(page.write(indicator))).join('');
}

async function* newestOf(pages: AsyncIterable<Page>, limit: number, shortfall: Shortfall): Text {
  const newest = new NewestLines(limit);
  for await (const page of pages) {
    for (const indicator of page.indicators) newest.add(indicator, page.write(indicator) as Line[]);
    yield '';
  }
  const lines = newest.lines();
  shortfall.isCut = newest.isCut;
  for (const some of chunks(lines, ROWS_AT_ONCE)) yield textOf(some);
}

/** Streams the text of an export. Throws at once if the format does not support the request. */
export function exportIndicators(
  sql: Database,
  store: StoreWriter,
  name: FormatName,
  given: ExportRequest,
  intel: IntelOptions,
  shortfall = new Shortfall(),
): Text {
  const request = { ...requestFor(name, given), include_inactive: given.include_inactive && !given.isForPeer };
  const { type, limit, announcedTlp } = request;
  const options = { active_for: intel.active_for, private: !!request.include_private };
  const now = Date.now() / 1000;
  const isWanted = matcher(request, now);
  const wantedOf = (some: Indicator[]): Indicator[] => some.map((one) => asSeenBy(request, one)).filter(isWanted);
  const { cutsOut = [] } = FORMATS[name];
  const writer = FORMATS[name].open({
    ...{ tlp: intel.tlp, now: isoTime(now), type },
    omit: (reason) => void shortfall.omitted.set(reason, (shortfall.omitted.get(reason) ?? 0) + 1),
    wantedAmong: async (values) => wantedOf(await assess(sql, subjectTypeOf(type ?? 'file'), values, options)),
  });

  async function* pages(): AsyncGenerator<Page> {
    for await (const page of candidates(sql, store, request, options, now)) {
      const wanted = wantedOf(page);
      if (announcedTlp && wanted.some(({ marking }) => marking && strictest(marking.tlp, announcedTlp) !== announcedTlp))
        throw new Failure('unavailable', 'An indicator got a stricter marking during the export', { remedy: 'Ask again.' });
      const allowed = await allowedWithin(
        sql,
        wanted.flatMap(({ subject }) => (cutsOut.includes(subject.type) ? subject : [])),
      );
      await writer.prepare?.(sql, wanted, []);
      yield { indicators: wanted, write: (one) => writer.write(one, (allowed.size > 0 && allowed.get(one.subject.value)) || []) };
    }
  }
  return framed(writer, limit ? newestOf(pages(), limit, shortfall) : withoutRepeats(pages()), String);
}
