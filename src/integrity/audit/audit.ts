import { withScratch } from '../../core/scratch.js';
import { TOPICS_SOURCE } from '../../pipeline/consuming/write.js';
import { inTimeOrder, parseRawKey, type Selection } from '../../pipeline/publishing/archive.js';
import type { Services } from '../../pipeline/services.js';
import { GoneLakeFile } from '../../sinks/lake/parquet.js';
import { takeCensus, type CensusOptions, type Slice } from './census.js';
import { Comparison } from './comparison.js';
import { recordedDifferences, type Differences } from './differences.js';
import { auditAgain, noteAudited } from '../../pipeline/deployment/audit-progress.js';
import { sampleOf, type AuditRow } from './report.js';
import { Spill } from './spill.js';

export interface Audit extends Pick<Comparison, 'wrongRows' | 'wrongFiles'> {
  rows: AuditRow[];
  differences: Differences;
  /** The raw objects that hold the missing events, oldest first. */
  missingIn: string[];
  /** The lake files that cannot be read. */
  damagedFiles: string[];
}

/** Compares the slice's events with what Postgres and the lake hold. It changes nothing. */
export async function auditSlice(services: Services, slice: Slice, options: CensusOptions): Promise<Audit> {
  // The committer may delete a file between its listing and its reading. A new listing has the merged file in its place.
  for (const gone = new Set<string>(); ;) {
    try {
      return await withScratch((folder) => compareSlice(services, slice, new Spill(folder), { ...options, gone }));
    } catch (error) {
      if (!(error instanceof GoneLakeFile)) throw error;
      gone.add(error.key);
    }
  }
}

async function compareSlice(services: Services, slice: Slice, copies: Spill, options: CensusOptions): Promise<Audit> {
  const census = await takeCensus(services, slice, copies, options);
  const refused = await services.backends.database.query<{ fingerprint: string }>(
    'SELECT fingerprint FROM threatweir.dead_letters WHERE source = $1',
    [TOPICS_SOURCE],
  );
  const fingerprints = new Set(refused.map(({ fingerprint }) => fingerprint));
  const comparison = new Comparison(services, census, fingerprints, await services.deployment.sharesDatabase());
  const { report, missingIn, wrongRows, wrongFiles } = comparison;
  for (const [key, problem] of census.unreadable) report.addDifference(key, `cannot be read (${problem})`, sampleOf(key));
  for (const [kind, byId] of copies.parts()) await comparison.compare(kind, byId);
  await comparison.reportOrphans(slice);
  const damagedFiles = [...census.unreadable.keys()].filter((key) => !key.startsWith('raw/') && /\.(parquet|index)$/.test(key));
  const { differences } = report;
  return { rows: report.rows(), differences, missingIn: inTimeOrder(missingIn), wrongRows, wrongFiles, damagedFiles };
}

/** Audits a range for an operator, with the raw objects that are known to have been in it. `status` learns of the outcome. */
export async function audit(services: Services, range: Selection, onProgress?: (done: number) => void): Promise<Audit> {
  const { archive, unaudited } = services;
  const { from = 0, to = Infinity } = range;
  const began = Math.floor(Date.now() / 1000);
  const recorded = await recordedDifferences(services);
  const isInRange = (key: string): boolean => parseRawKey(key).time >= from && parseRawKey(key).time <= to;
  const lost = recorded.filter(({ key, isOpen }) => isOpen && isInRange(key)).map(({ key }) => key);
  const known = [...(await unaudited.keys(range)), ...lost];
  const keys = inTimeOrder([...(await archive.keys(range)), ...known]);
  const result = await auditSlice(services, { from, to, keys }, { findInFlight: true, onProgress });

  const recordedKeys = new Set(recorded.map(({ key }) => key));
  let earliest = Infinity;
  for (const key of result.differences.keys())
    if (!recordedKeys.has(key)) earliest = Math.min(earliest, parseRawKey(key).time || from);
  const until = Math.min(to + 1, began);
  if (earliest < Infinity) await auditAgain(services, earliest, until);
  else if (result.rows.every(({ in_flight }) => in_flight === 0)) {
    await noteAudited(services, from, until);
    await unaudited.remove(known);
  }
  return result;
}
