// Reads a kind's state from the object store alone, so that nothing depends on what the database remembers.
import { listAll, type Objects, type StoredObject } from '../../backends/objects/objects.js';
import { groupBy, mapConcurrently } from '../../core/collections.js';
import type { Kind } from '../../records/kind.js';
import { commit } from '../../sinks/lake/iceberg/commit.js';
import { dataFileOf, type DataFile } from '../../sinks/lake/iceberg/manifests.js';
import { DamagedTable, latestVersion, OBJECTS_AT_ONCE, Table, versionIn } from '../../sinks/lake/iceberg/table.js';
import { dayOfFile, nameOf, rootOf, tableRootOf } from '../../sinks/lake/layout.js';
import { readRecord, recordKeyOf } from '../../sinks/lake/merges.js';
import { DamagedLakeFile, ParquetFile } from '../../sinks/lake/parquet.js';
import { stateOf, type DateState } from './date-state.js';
import { requireStored } from './losses.js';

export interface Survey {
  /** The state of each date that has any files. Only one date's listing of lake/ is in memory at once. */
  dates: AsyncIterable<DateState>;
  /** The months whose index is gone, or has another size. */
  lostIndexes: string[];
}

async function* listByDay(objects: Objects, kind: Kind): AsyncIterable<[string, StoredObject[]]> {
  let [day, files]: [string, StoredObject[]] = ['', []];
  for await (const file of objects.list(rootOf(kind))) {
    const own = dayOfFile(file.key);
    if (!own) continue;
    if (own !== day && day) yield [day, files];
    if (own !== day) [day, files] = [own, []];
    files.push(file);
  }
  if (day) yield [day, files];
}

/** Rejects with `DamagedTable` if a manifest is gone. */
export async function survey(table: Table): Promise<Survey> {
  const { objects, kind } = table;
  const own = await listAll(objects, tableRootOf(kind));
  requireStored(await table.manifestObjects(), own);

  const sizes = new Map(own.map(({ key, bytes }) => [key, bytes]));
  const lostIndexes: string[] = [];
  for (const month of (await table.manifests()).keys()) {
    const { index } = await table.month(month);
    if (index && sizes.get(index.key) !== index.bytes) lostIndexes.push(month);
  }
  const ownByDay = groupBy(own, ({ key }) => dayOfFile(key));
  async function* dates(): AsyncIterable<DateState> {
    const unseen = new Set((await table.files()).map(({ key }) => dayOfFile(key)));
    for await (const [day, files] of listByDay(objects, kind)) {
      unseen.delete(day);
      yield await stateOf(table, day, [...files, ...(ownByDay.get(day) ?? [])]);
    }
    for (const day of unseen) yield await stateOf(table, day, ownByDay.get(day) ?? []);
  }
  return { dates: dates(), lostIndexes };
}

/** The files of the latest merge among one date's objects that is whole. */
async function latestMerge(objects: Objects, kind: Kind, stored: StoredObject[]): Promise<DataFile[]> {
  for (const record of stored.filter(({ key }) => key === recordKeyOf(key)).reverse()) {
    try {
      const { parts } = await readRecord(objects, [record]);
      const files = stored.filter(({ key, bytes }) => parts[nameOf(key)]?.bytes === bytes);
      if (files.length < Object.keys(parts).length) continue;
      return await mapConcurrently(files, 1, async (file) =>
        dataFileOf(kind, file, await ParquetFile.open(objects, file, 'footer')),
      );
    } catch (error) {
      if (!(error instanceof DamagedTable || error instanceof DamagedLakeFile)) throw error;
    }
  }
  return [];
}

/** Begins a table that is new, or whose metadata is lost, with the merged files that the store has. A survey then finds the rest. */
export async function beginTable(objects: Objects, kind: Kind): Promise<Table> {
  const own = await listAll(objects, tableRootOf(kind));
  const byDay = [...groupBy(own, ({ key }) => dayOfFile(key))].filter(([day]) => day);
  const merges = await mapConcurrently(byDay, OBJECTS_AT_ONCE, async ([day, stored]) => {
    return [day, await latestMerge(objects, kind, stored)] as const;
  });
  const version = (await latestVersion(objects, kind)) || own.reduce((most, { key }) => Math.max(most, versionIn(key) || 0), 0);
  return commit(new Table(objects, kind, version), { dates: new Map(merges.filter(([, files]) => files.length > 0)) });
}
