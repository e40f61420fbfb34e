// Writes a log back with its matches added.
import { Readable } from 'node:stream';
import { sum } from '../core/collections.js';
import { ecsHost, ecsIndicator } from '../outputs/formats/ecs.js';
import { idOf } from '../outputs/formats/format.js';
import type { Tlp } from '../records/marking.js';
import { readLog, SAMPLE_BYTES } from './input.js';
import type { Known } from './known/known.js';
import { matchAll, type Match, type Matching } from './match.js';
import { countMatches, LogSearch, MOST_ADDED, type Counts, type Scanning, type Searched, type Tally } from './scan.js';
import { decompressed } from './stored/unpack.js';

export interface Matched extends Searched {
  matches: Match[];
}

/** What has arrived while earlier bytes were looked up is taken together, up to about this much. */
export const BYTES_AT_ONCE = 8_000_000;

/** The start of a log is parsed whatever follows, so that a format that was mistaken shows in the summary. */
const ALWAYS_PARSED = SAMPLE_BYTES;

/** A batch is looked up once it has this many records. Many events that were only scanned are one record. */
const RECORDS_AT_ONCE = 4000;

/** How many batches are looked up while the next is read. */
const IN_FLIGHT = 3;

export async function matchRecords(known: Known, records: Searched[], options: Matching, counts: Counts): Promise<Matched[]> {
  const all = await matchAll(known, records, options);
  return all.map((found, index) => {
    const { record, finds, isPartial } = records[index] as Searched;
    countMatches(counts, record.kind, found);
    return { record, finds, isPartial, matches: found.matches };
  });
}

function enrichmentOf({ field, text, level, indicator }: Match, tlp: Tlp): object {
  return {
    indicator: (level === 'host' ? ecsHost : ecsIndicator)(indicator, tlp),
    matched: {
      atomic: text,
      field,
      id: idOf(indicator),
      type: 'indicator_match_rule',
      level,
      index: indicator.past.length > 0 ? 'history' : undefined,
    },
  };
}

/** A record as it is to be written, or null if it is left out. One that did not parse is never changed. */
export function enrichRecord({ record, matches }: Matched, tlp: Tlp, onlyMatches = false): string | null {
  if (onlyMatches && matches.length === 0 && record.kind !== 'header') return null;
  const added = matches.slice(0, MOST_ADDED).map((match) => Object.assign(match, { enrichment: () => enrichmentOf(match, tlp) }));
  return record.enriched?.(added) ?? record.raw;
}

function bytesOf(texts: string[]): Buffer {
  const bytes = Buffer.allocUnsafeSlow(sum(texts.map(({ length }) => length)));
  let end = 0;
  for (const text of texts) end += bytes.write(text, end, 'latin1');
  return bytes;
}

export interface Enriching extends Scanning, Matching {
  /** The marking of an indicator whose sources give none. */
  tlp: Tlp;
  onlyMatches?: boolean;
  /** The log's name and size, if it is a file. */
  file?: { name: string; size: number };
}

/** Starts on a log. `output` is the log with its matches added, and `tally` is complete once that has been read. */
export function enrichLog(
  known: Known,
  log: AsyncIterable<Buffer>,
  options: Enriching,
): { output: AsyncIterable<Buffer>; tally: Tally } {
  const { onlyMatches, file } = options;
  const search = Object.assign(new LogSearch(options, known.held, file?.name), { writesAll: !onlyMatches });
  const { tally } = search;

  /** The indicators are refreshed after each part has arrived, so that none that was stored before an event is missed. */
  async function* parts(): AsyncGenerator<Buffer> {
    let logBytes = 0;
    const waiting = Readable.from(decompressed(log), { objectMode: false, highWaterMark: BYTES_AT_ONCE });
    for await (const bytes of waiting as AsyncIterable<Buffer>) {
      const cut = Math.max(0, ALWAYS_PARSED - logBytes);
      for (const part of [bytes.subarray(0, cut), bytes.subarray(cut)].filter(({ length }) => length > 0)) {
        logBytes += part.length;
        search.filter = await known.refresh(logBytes > ALWAYS_PARSED ? Math.max(logBytes, file?.size ?? 0) : 0);
        yield part;
      }
    }
  }

  async function* batches(): AsyncGenerator<Searched[]> {
    for await (const pieces of readLog(parts(), search)) {
      let batch: Searched[] = [];
      for (const records of pieces) {
        for (const record of records) batch.push(search.search(record));
        if (batch.length < RECORDS_AT_ONCE) continue;
        yield batch;
        batch = [];
      }
      if (batch.length > 0) yield batch;
    }
  }

  // The rest of a record that is too long is written if its start was.
  let isKept = false;
  function textOf(one: Matched): string | null {
    if (one.record.kind === 'rest') return isKept ? one.record.raw : null;
    const text = enrichRecord(one, options.tlp, onlyMatches);
    isKept = text !== null;
    return text;
  }

  const limits = { concurrency: IN_FLIGHT, highWaterMark: 1 };
  const output = Readable.from(batches(), { highWaterMark: 1 })
    .map((batch: Searched[]) => matchRecords(known, batch, options, tally.counts), limits)
    .map((batch: Matched[]) => bytesOf(batch.map((one) => textOf(one) ?? '')));
  return { output, tally };
}
