// Compares what a table lists for one date with what the object store holds.
import type { StoredObject } from '../../backends/objects/objects.js';
import { monthOf } from '../../core/calendar.js';
import type { DataFile } from '../../sinks/lake/iceberg/manifests.js';
import { DamagedTable, type Table } from '../../sinks/lake/iceberg/table.js';
import { isMerged, nameOf } from '../../sinks/lake/layout.js';
import { holdsAll, readRecord, type MergeRecord } from '../../sinks/lake/merges.js';

export interface DateState {
  day: string;
  inLake: StoredObject[];
  /** The table's files that are in the store: its merged ones, and those of lake/. */
  merged: DataFile[];
  appended: DataFile[];
  /** The table's files that are gone, or have another size. */
  lost: DataFile[];
  /** The files of lake/ that the table neither lists nor has a copy of. Some may be empty. */
  unlisted: StoredObject[];
  record: MergeRecord;
  /** Whether a merged file or its record is lost. Then the date has to be merged again from all that there is. */
  isBroken: boolean;
  /** Whether lake/ lacks some of the merged events. */
  lakeLacksEvents: boolean;
  lacksIndex: boolean;
}

/** `stored` has at least the date's files in lake/ and its objects under iceberg/, and was listed after `table` was loaded. */
export async function stateOf(table: Table, day: string, stored: StoredObject[]): Promise<DateState> {
  const sizes = new Map(stored.map(({ key, bytes }) => [key, bytes]));
  const [listed, { index }] = [await table.filesOn(day), await table.month(monthOf(day))];
  const isThere = ({ key, bytes }: DataFile): boolean => sizes.get(key) === bytes;
  const [present, lost] = [listed.filter(isThere), listed.filter((file) => !isThere(file))];
  const [merged, appended] = [present.filter(isMerged), present.filter((file) => !isMerged(file))];
  const found = await readRecord(table.objects, listed.filter(isMerged)).catch((error: unknown) => {
    if (!(error instanceof DamagedTable)) throw error;
  });
  const record = found ?? { parts: {}, sources: {} };
  const inLake = stored.filter((file) => !isMerged(file) && file.key.endsWith('.parquet'));
  const appendedKeys = new Set(appended.map(({ key }) => key));
  return {
    ...{ day, inLake, merged, appended, lost, record },
    unlisted: inLake.filter(({ key }) => !appendedKeys.has(key) && !record.sources[nameOf(key)]),
    isBroken: !found || merged.length < Object.keys(record.parts).length,
    lakeLacksEvents: !holdsAll(inLake, listed.filter(isMerged), record),
    lacksIndex: table.kind.searchedBy.length > 0 && merged.length > 0 && !index?.days.includes(day),
  };
}

/** The date's files in lake/ that have been merged, each with what the record says of it. */
export function mergedSources({ inLake, record }: DateState): (MergeRecord['sources'][string] & StoredObject)[] {
  return inLake.flatMap((file) => {
    const source = record.sources[nameOf(file.key)];
    return source ? { ...source, ...file } : [];
  });
}
