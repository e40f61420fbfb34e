import { Readable } from 'node:stream';
import type { Sql } from '../../backends/database/database.js';
import type { Tlp } from '../../config/intel.js';
import { csvLog } from './csv-log.js';
import { readLog } from './input.js';
import { jsonRecord, ndjsonLog } from './json-log.js';
import type { LogRecord } from './log.js';
import { matchAll, type Matching } from './search.js';

export interface Enriching extends Matching {
  tlp: Tlp;
  fields: string[];
  only_matches?: boolean;
  /** False if the first row of a CSV log is an event. */
  header?: boolean;
  /** Default: the format is recognised from the start of the log. */
  format?: 'ndjson' | 'csv';
}

export interface Counts {
  matched: number;
  unmatched: number;
  unparsed: number;
}

/** How many batches are looked up while the next is parsed. */
const IN_FLIGHT = 4;

/** Each record as it is to be written, or null if it is left out. */
export async function enrichRecords(
  sql: Sql,
  records: LogRecord[],
  options: Enriching,
  counts: Counts,
): Promise<(string | null)[]> {
  const all = await matchAll(
    sql,
    records.map(({ finds }) => finds),
    options,
  );
  return records.map((record, index) => {
    const { raw, kind } = record;
    const matches = all[index] ?? [];
    if (kind === 'event') counts[matches.length > 0 ? 'matched' : 'unmatched']++;
    if (kind === 'unparsed') counts.unparsed++;
    if (options.only_matches && matches.length === 0 && kind !== 'header') return null;
    return record.enriched?.(matches) ?? raw;
  });
}

function looksLikeNdjson(sample: string, tlp: Tlp): boolean {
  const lines = sample.split('\n', 20).filter((line) => line.trim());
  return (
    /^\s*\{/.test(sample) ||
    2 * lines.filter((line) => jsonRecord(line, [], tlp).kind === 'event').length >= Math.max(1, lines.length)
  );
}

/** The log with its matches added, in order. `counts` is kept up to date. */
export function enrichLog(sql: Sql, log: AsyncIterable<Buffer>, options: Enriching, counts: Counts): Readable {
  const batches = readLog(log, (sample) => {
    const format = options.format ?? (looksLikeNdjson(sample, options.tlp) ? 'ndjson' : 'csv');
    return format === 'csv' ? csvLog(options, sample) : ndjsonLog(options.fields, options.tlp);
  });
  const enrich = async (records: LogRecord[]): Promise<Buffer> =>
    Buffer.from((await enrichRecords(sql, records, options, counts)).join(''), 'latin1');
  return Readable.from(batches, { highWaterMark: 1 }).map(enrich, { concurrency: IN_FLIGHT, highWaterMark: 1 } as {
    concurrency: number;
  });
}
