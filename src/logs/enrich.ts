import { MOST_ADDED, type Matched } from './scan.js';

/** A record as it is to be written, or null if it is left out. One that did not parse is never changed. */
export function enrichRecord({ record, matches }: Matched, onlyMatches = false): string | null {
  if (onlyMatches && matches.length === 0 && record.kind !== 'header') return null;
  return record.enriched?.(matches.slice(0, MOST_ADDED)) ?? record.raw;
}

/** The log with its matches added. The rest of a record that is too long is written if its start was. */
export async function* enrichLog(batches: AsyncIterable<Matched[]>, onlyMatches?: boolean): AsyncGenerator<Buffer> {
  let isKept = false;
  function textOf(one: Matched): string | null {
    if (one.record.kind === 'rest') return isKept ? one.record.raw : null;
    const text = enrichRecord(one, onlyMatches);
    isKept = text !== null;
    return text;
  }
  for await (const batch of batches) yield Buffer.from(batch.map(textOf).join(''), 'latin1');
}
