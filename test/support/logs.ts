// Searches logs for the values of a list, which needs no database.
import { Readable } from 'node:stream';
import { enrichLog } from '../../src/logs/enrich.js';
import { hunt } from '../../src/logs/hunt/hunt.js';
import { MatchRows } from '../../src/logs/hunt/rows.js';
import { readLog } from '../../src/logs/input.js';
import { knownInList } from '../../src/logs/known/in-list.js';
import { LogSearch } from '../../src/logs/scan.js';
import { readListed } from '../../src/sources/feeds/statement.js';

const DEFAULTS = { fields: [], tlp: 'AMBER', show: [] };

/** A value is read as in a list, and an object is taken as it is. Even a small log is scanned with their filter. */
export function knowing(...values) {
  const known = knownInList(values.flatMap((value) => (value.type ? value : readListed(value))));
  return { ...known, refresh: () => known.refresh(Infinity) };
}

/** The same indicators without their filter, so that every event is parsed and all that is found is looked up. */
export const unfiltered = (known) => ({ ...known, refresh: async () => undefined });

/** A log that arrives in pieces of these sizes, over and over. */
export function arriving(log, sizes = [65_536]) {
  const [bytes, pieces] = [Buffer.from(log), []];
  for (let at = 0; at < bytes.length;) pieces.push(bytes.subarray(at, (at += sizes[pieces.length % sizes.length])));
  return Readable.from(pieces);
}

/** Yields the records of a log as they become complete. */
export async function* recordsIn(stream, options) {
  for await (const pieces of readLog(stream, new LogSearch({ ...DEFAULTS, ...options }, { domain: false, ip: false })))
    for (const records of pieces) yield* records;
}

export async function enrichedWith(known, log, options) {
  const { output, tally } = enrichLog(known, arriving(log), { ...DEFAULTS, ...options });
  return { text: Buffer.concat(await output.toArray()).toString('latin1'), ...tally.counts };
}

/** Hunts in `paths`, or else in the `log` as it arrives in pieces of these `sizes`. */
export async function hunted(known, { log, sizes, paths = ['-'], ...options }) {
  const found = new MatchRows();
  const { tally, unreadable } = await hunt(known, paths, { ...DEFAULTS, stdin: log && arriving(log, sizes), ...options }, found);
  return { rows: found.rows(), unreadable: [...unreadable], formats: tally.formats, ...tally.counts };
}
