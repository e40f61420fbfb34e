// Searches the records of a log, and keeps count. `enrich` and `hunt` differ only in what they make of the matches.
import type { MatchLevel } from '../config/intel.js';
import { holdsBinary } from './binary.js';
import { Search, type Held } from './extract/search.js';
import { scanBytes } from './filter/byte-scan.js';
import { mayMatch, type Filter } from './filter/filter.js';
import type { Splitting } from './input.js';
import { decoded, lineEndingOf, type LogRecord, type Reader, type ReaderOptions } from './log.js';
import type { EventMatches, Sought } from './match.js';
import { openReader, recogniseFormat, type LogFormatName } from './readers/index.js';

/** How logs are read. It is plain data, so that it can be sent to a thread. */
export interface Scanning extends Omit<ReaderOptions, 'search'> {
  fields: string[];
  /** The fields that hold a URL's host and path. */
  urlFrom?: string[];
  /** Default: exact. */
  match?: MatchLevel;
  /** Default: the format is recognised from the start of the log. */
  format?: LogFormatName;
  /** Whether every event is parsed, even one that cannot match. */
  parsesAll?: boolean;
}

/** The most matches that `enrich` adds to one event. */
export const MOST_ADDED = 100;

/** Events by their outcome, and what was looked up. */
export interface Counts extends Record<'events' | 'matched' | 'unparsed' | 'hash' | 'url' | 'host', number> {
  /** The events that were not parsed, because the scan of their bytes found nothing that could match. */
  scanned: number;
  /** Those among `unparsed` whose text has a match. */
  matchedUnparsed: number;
  /** The events, of any outcome, of which some bytes were not searched. */
  partial: number;
  /** The events with more matches than `enrich` adds. */
  crowded: number;
  /** The matches that were left out because their indicator is not active. */
  inactive: number;
  /** The events that match, and whose time leaves open whether they are in the range that was asked for. */
  undated: number;
}

/** All that is known of the search of one or more logs. */
export interface Tally {
  counts: Counts;
  formats: LogFormatName[];
  /** The fields that were named, and that no event had. */
  unseen: Set<string>;
}

export const namedIn = ({ fields, urlFrom = [] }: Pick<Scanning, 'fields' | 'urlFrom'>): string[] => [...fields, ...urlFrom];

export function newTally(options: Scanning): Tally {
  const outcomes = { events: 0, matched: 0, unparsed: 0, scanned: 0, matchedUnparsed: 0, partial: 0, crowded: 0, undated: 0 };
  return { counts: { ...outcomes, hash: 0, url: 0, host: 0, inactive: 0 }, formats: [], unseen: new Set(namedIn(options)) };
}

export function addTo(total: Tally, { counts, formats, unseen }: Tally): void {
  for (const name of Object.keys(counts) as (keyof Counts)[]) total.counts[name] += counts[name];
  total.formats = [...new Set([...total.formats, ...formats])].sort();
  for (const field of total.unseen) if (!unseen.has(field)) total.unseen.delete(field);
}

export function countMatches(counts: Counts, kind: LogRecord['kind'], { matches, inactive }: EventMatches): void {
  counts.inactive += inactive;
  if (matches.length === 0) return;
  counts.matched++;
  if (kind === 'unparsed') counts.matchedUnparsed++;
  // A header or a comment counts as an event only if it has a match.
  else if (kind !== 'event') counts.events++;
  if (matches.length > MOST_ADDED) counts.crowded++;
}

export interface Searched {
  record: LogRecord;
  /** What is worth looking up. */
  finds: Sought[];
  /** Whether some of the record's bytes were not searched. */
  isPartial: boolean;
}

const NOTHING: Sought[] = [];

/** The search of one log, up to the lookup. */
export class LogSearch implements Splitting {
  readonly tally: Tally;
  readonly reading: ReaderOptions;
  /** It may be set or replaced at any time. Without it, every event is parsed and all that is found is looked up. */
  filter?: Filter;
  writesAll?: boolean;
  /** The character that ends the log's lines, once its start has been seen. */
  lineEnding = '\n';
  readonly parsesAll?: boolean;

  constructor(
    private readonly options: Scanning,
    held: Held,
    private readonly fileName?: string,
  ) {
    const search = new Search(options.fields, options.match === 'host', held, options.urlFrom);
    this.parsesAll = options.parsesAll;
    this.reading = { ...options, search };
    this.tally = { ...newTally(options), unseen: search.unseen };
  }

  choose(sample: string): Reader {
    const format = this.options.format ?? recogniseFormat(sample, this.reading, this.fileName);
    if (sample) this.tally.formats.push(format);
    this.lineEnding = lineEndingOf(sample);
    return openReader(format, this.reading, sample);
  }

  /** Every event is searched until there is nothing to warn of: a field that is missing, or with `parsesAll` that nothing is found. */
  scan(text: string): number[] | undefined {
    const { filter, options } = this;
    const { unseen, counts } = this.tally;
    const mayWarn = unseen.size > 0 || (options.parsesAll && counts.hash + counts.url + counts.host === 0);
    return filter && !mayWarn ? scanBytes(text, filter, options.fields.length > 0) : undefined;
  }

  /** Counts a record. One that did not parse has no fields, so all of it is searched as plain text. */
  search(record: LogRecord): Searched {
    const { kind, raw, events = 0 } = record;
    const { filter, tally } = this;
    const { counts } = tally;
    counts.events += kind === 'event' || kind === 'unparsed' ? 1 : events;
    counts.scanned += events;
    if (kind === 'scanned' || kind === 'rest') return { record, finds: NOTHING, isPartial: false };
    const found = kind === 'unparsed' ? this.reading.search.text(decoded(raw)) : record;
    const isPartial = !!found.isPartial || !!record.isPartial || (!record.isText && holdsBinary(raw));
    if (kind === 'unparsed') counts.unparsed++;
    if (isPartial) counts.partial++;
    for (const { type } of found.finds) counts[type]++;
    if (found.finds.length === 0) return { record, finds: NOTHING, isPartial };
    const finds = found.finds
      .filter((find) => !filter || mayMatch(filter, find))
      .map(({ type, field, text, forms, place, readings }) => ({ type, field, text, forms, place, readings: readings?.() }));
    return { record, finds, isPartial };
  }
}
