import type { Matched } from './scan.js';

/** A record as it is to be written, or null if it is left out. One that did not parse is never changed. */
export function enrichRecord({ record, matches }: Matched, onlyMatches = false): string | null {
  const own = record.kind === 'unparsed' ? [] : matches;
  if (onlyMatches && own.length === 0 && record.kind !== 'header') return null;
  return record.enriched?.(own) ?? record.raw;
}

/** The log with its matches added. */
export async function* enrichLog(batches: AsyncIterable<Matched[]>, onlyMatches?: boolean): AsyncGenerator<Buffer> {
  for await (const batch of batches) yield Buffer.from(batch.map((one) => enrichRecord(one, onlyMatches)).join(''), 'latin1');
}
