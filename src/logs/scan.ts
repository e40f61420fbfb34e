// Reads a log, matches its records, and keeps count. `enrich` and `hunt` differ only in what they make of the matches.
import { Readable } from 'node:stream';
import type { Sql } from '../backends/database/database.js';
import { holdsBinary } from './binary.js';
import { Search } from './extract/search.js';
import { watchHeld, type Held } from './held.js';
import { readLog } from './input.js';
import { decoded, type LogRecord, type ReaderOptions } from './log.js';
import { matchAll, type Match, type Matching } from './match.js';
import { openReader, recogniseFormat, type LogFormatName } from './readers/index.js';
import { earliestTimeOf } from './time.js';

export interface Scanning extends Matching, Omit<ReaderOptions, 'search'> {
  fields: string[];
  /** Default: the format is recognised from the start of the log. */
  format?: LogFormatName;
}

/** The most matches that `enrich` adds to one event. */
export const MOST_ADDED = 100;

/** Events by their outcome, and what was looked up. */
export interface Counts extends Record<'matched' | 'unmatched' | 'unparsed' | 'hash' | 'url' | 'host', number> {
  /** Those among `unparsed` whose text has a match. */
  matchedUnparsed: number;
  /** The events, of any outcome, of which some bytes were not searched. */
  partial: number;
  /** The events with more matches than `enrich` adds. */
  crowded: number;
  /** The matches that were left out because their indicator is not active. */
  inactive: number;
}

export const newCounts = (): Counts => ({
  ...{ matched: 0, unmatched: 0, unparsed: 0, hash: 0, url: 0, host: 0 },
  ...{ matchedUnparsed: 0, partial: 0, crowded: 0, inactive: 0 },
});

/** All that is known of the search of one or more logs. */
export interface Tally {
  counts: Counts;
  formats: LogFormatName[];
  /** The fields that were named, and that no event had. */
  unseen: Set<string>;
  held: Held;
}

export interface Matched {
  record: LogRecord;
  matches: Match[];
  /** Whether some of the record's bytes were not searched. */
  isPartial: boolean;
}

/** How many batches are looked up while the next is parsed. */
const IN_FLIGHT = 4;

export function readerOptions(options: Scanning): ReaderOptions {
  return { ...options, search: new Search(options.fields, options.match === 'host', options.held) };
}

/** Looks the records up. One that did not parse has no fields, so all of it is searched as plain text. */
export async function matchRecords(sql: Sql, records: LogRecord[], options: Scanning, counts: Counts): Promise<Matched[]> {
  const { search } = readerOptions(options);
  const events = records.map((record) => {
    const { finds, isPartial } = record.kind === 'unparsed' ? search.text(decoded(record.raw)) : record;
    return { record, finds, isPartial, time: () => earliestTimeOf(record) };
  });
  const all = await matchAll(sql, events, options);
  return events.map(({ record, finds, isPartial: metLimit }, index) => {
    const { kind, raw } = record;
    const { matches = [], inactive = 0 } = all[index] ?? {};
    const isPartial = !!metLimit || !!record.isPartial || (!record.isText && kind !== 'rest' && holdsBinary(raw));
    if (kind === 'unparsed') counts.unparsed++;
    if (matches.length > 0) counts[kind === 'unparsed' ? 'matchedUnparsed' : 'matched']++;
    else if (kind === 'event') counts.unmatched++;
    if (isPartial) counts.partial++;
    if (matches.length > MOST_ADDED) counts.crowded++;
    counts.inactive += inactive;
    for (const { type } of finds) counts[type]++;
    return { record, matches, isPartial };
  });
}

/**
 * Starts on a log. `batches` has its records in order, and `tally` is complete once they have been read. Without `held` among the
 * options, the database is asked for it as the log arrives.
 */
export function scanLog(
  sql: Sql,
  log: AsyncIterable<Buffer>,
  given: Omit<Scanning, 'held'> & { held?: Held },
  fileName?: string,
): { batches: AsyncIterable<Matched[]>; tally: Tally } {
  const watch = watchHeld(sql);
  const options = { ...given, held: given.held ?? watch.held };
  async function* watched(): AsyncGenerator<Buffer> {
    for await (const bytes of log) yield watch.refresh().then(() => bytes);
  }
  const reading = readerOptions(options);
  const tally: Tally = { counts: newCounts(), formats: [], unseen: reading.search.unseen, held: options.held };
  const records = readLog(given.held ? log : watched(), (sample) => {
    const format = options.format ?? recogniseFormat(sample, reading, fileName);
    tally.formats.push(format);
    return openReader(format, reading, sample);
  });
  const match = (some: LogRecord[]): Promise<Matched[]> => matchRecords(sql, some, options, tally.counts);
  const limits = { concurrency: IN_FLIGHT, highWaterMark: 1 };
  return { batches: Readable.from(records, { highWaterMark: 1 }).map(match, limits), tally };
}
