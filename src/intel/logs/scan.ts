// Reads a log, matches its records, and keeps count. `enrich` and `hunt` differ only in what they make of the matches.
import { Readable } from 'node:stream';
import type { Sql } from '../../backends/database/database.js';
import { FREE_TEXT } from './extract/fields.js';
import { Search } from './extract/search.js';
import { readLog } from './input.js';
import { decoded, type LogRecord, type ReaderOptions } from './log.js';
import { matchAll, type Match, type Matching } from './match.js';
import { openReader, recogniseFormat, type LogFormatName } from './readers/index.js';

export interface Scanning extends Matching, Omit<ReaderOptions, 'search'> {
  fields: string[];
  /** Default: the format is recognised from the start of the log. */
  format?: LogFormatName;
}

export const newCounts = (): Record<
  'matched' | 'unmatched' | 'unparsed' | 'matchedUnparsed' | 'partial' | 'hash' | 'url' | 'host',
  number
> => ({
  matched: 0,
  unmatched: 0,
  unparsed: 0,
  matchedUnparsed: 0,
  partial: 0,
  hash: 0,
  url: 0,
  host: 0,
});

/** Events by their outcome, and what was looked up. `matchedUnparsed` is among `unparsed`, and `partial` events met a limit. */
export type Counts = ReturnType<typeof newCounts>;

/** All that is known of the search of one or more logs. */
export interface Tally {
  counts: Counts;
  formats: LogFormatName[];
  /** The fields that were named, and that no event had. */
  unseen: Set<string>;
}

export interface Matched {
  record: LogRecord;
  matches: Match[];
}

/** How many batches are looked up while the next is parsed. */
const IN_FLIGHT = 4;

export function readerOptions(options: Scanning): ReaderOptions {
  return { ...options, search: new Search(options.fields, options.match === 'host') };
}

/** Looks the records up. One that did not parse is searched as plain text, so that a match in it is at least known. */
export async function matchRecords(sql: Sql, records: LogRecord[], options: Scanning, counts: Counts): Promise<Matched[]> {
  const asText = new Search([], options.match === 'host');
  const finds = records.map(({ kind, finds, raw }) =>
    kind === 'unparsed' && options.fields.length === 0 ? asText.fields([[FREE_TEXT, decoded(raw)]]).finds : finds,
  );
  const all = await matchAll(sql, finds, options);
  return records.map((record, index) => {
    const { kind, isPartial } = record;
    const matches = all[index] ?? [];
    if (kind === 'unparsed') counts.unparsed++;
    if (matches.length > 0) counts[kind === 'unparsed' ? 'matchedUnparsed' : 'matched']++;
    else if (kind === 'event') counts.unmatched++;
    if (isPartial) counts.partial++;
    for (const { type } of finds[index] ?? []) counts[type]++;
    return { record, matches };
  });
}

/** Starts on a log. `batches` has its records in order, and `tally` is complete once they have been read. */
export function scanLog(
  sql: Sql,
  log: AsyncIterable<Buffer>,
  options: Scanning,
  fileName?: string,
): { batches: AsyncIterable<Matched[]>; tally: Tally } {
  const reading = readerOptions(options);
  const tally: Tally = { counts: newCounts(), formats: [], unseen: reading.search.unseen };
  const records = readLog(log, (sample) => {
    const format = options.format ?? recogniseFormat(sample, reading, fileName);
    tally.formats.push(format);
    return openReader(format, reading, sample);
  });
  const match = (some: LogRecord[]): Promise<Matched[]> => matchRecords(sql, some, options, tally.counts);
  const limits = { concurrency: IN_FLIGHT, highWaterMark: 1 };
  return { batches: Readable.from(records, { highWaterMark: 1 }).map(match, limits), tally };
}
