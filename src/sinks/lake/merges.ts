// A merge is the copy of one date's files under iceberg/: NAME-0.parquet and so on, and its record, NAME-sources.json.
// The records are the committer's only ledger of which files of lake/ a table holds a copy of.
import { join } from 'node:path';
import { z } from 'zod';
import { listAll, type Objects, type StoredObject } from '../../backends/objects/objects.js';
import { groupBy, mapConcurrently, sum } from '../../core/collections.js';
import { hashOfFile, withScratch } from '../../core/scratch.js';
import type { Kind } from '../../records/kind.js';
import type { DataFile } from './iceberg/manifests.js';
import { DamagedTable, OBJECTS_AT_ONCE, readPart, Table } from './iceberg/table.js';
import { dayOfFile, isMerged, nameOf, rootOf, tableRootOf } from './layout.js';

const mergeRecord = z.object({
  /** The merged files, by their names. */
  parts: z.record(z.string(), z.object({ bytes: z.int(), sha256: z.string() })),
  /** Every file of lake/ that has ever gone into the date's merges, by its name. `version` is the table's that first had it merged. */
  sources: z.record(z.string(), z.object({ rows: z.int(), bytes: z.int(), merged_ms: z.int(), version: z.int() })),
});

export type MergeRecord = z.infer<typeof mergeRecord>;

/** What the keys of a merge's files and of its record begin with. */
export const mergeNameOf = (key: string): string => key.replace(/-(\d+\.parquet|sources\.json)$/, '');
export const recordKeyOf = (key: string): string => `${mergeNameOf(key)}-sources.json`;

/** The record of the merge that these files of one date belong to. */
export async function readRecord(objects: Objects, [file]: { key: string }[]): Promise<MergeRecord> {
  if (!file) return { parts: {}, sources: {} };
  return readPart(objects, recordKeyOf(file.key), (bytes) => mergeRecord.parse(JSON.parse(bytes.toString())));
}

export const checksumOf = ({ parts }: MergeRecord, { key }: StoredObject): string | undefined => parts[nameOf(key)]?.sha256;

/** Whether an object exists and has this checksum, if that is known. With `path`, it is left in that file. */
export async function isIntact(objects: Objects, key: string, sha256: string | undefined, path?: string): Promise<boolean> {
  if (!path) return withScratch((folder) => isIntact(objects, key, sha256, join(folder, 'object')));
  return (await objects.getFile(key, path)) && (!sha256 || sha256 === (await hashOfFile('sha256', path)));
}

/**
 * Whether a date's files in lake/ still hold all that its merged files do. The sizes are compared, because the lake sink may put
 * an empty file in the place of a deleted one.
 */
export function holdsAll(inLake: StoredObject[], merged: DataFile[], { sources }: MergeRecord): boolean {
  const present = inLake.flatMap(({ key, bytes }) => (sources[nameOf(key)]?.bytes === bytes ? (sources[nameOf(key)] ?? []) : []));
  return sum(present.map(({ rows }) => rows)) >= sum(merged.map(({ rows }) => rows));
}

const partialKey = (kind: Kind): string => `${tableRootOf(kind)}lake-is-partial`;

/** Whether `lake.keep_files` has ever deleted one of the kind's files. From then on merged files stand for those that are gone. */
export const isPartial = async (objects: Objects, kind: Kind): Promise<boolean> => !!(await objects.get(partialKey(kind)));

export const markPartial = (objects: Objects, kind: Kind): Promise<void> =>
  objects.put(
    partialKey(kind),
    Buffer.from(`Files of ${rootOf(kind)} have been deleted. The files in data/ hold their events.\n`),
  );

/** The table, if merged files stand for some files of lake/. It must be asked for after lake/ has been read. */
async function tableIfPartial(objects: Objects, kind: Kind): Promise<Table | undefined> {
  if (!(await isPartial(objects, kind))) return undefined;
  const table = await Table.load(objects, kind);
  if (table.version === 0) throw new DamagedTable(`${tableRootOf(kind)}metadata/`, 'it is empty');
  return table;
}

/** How many rows a file of lake/ had, if it may have been deleted because it was merged. */
export async function mergedRowsOf(objects: Objects, kind: Kind, key: string): Promise<number> {
  const merged = (await (await tableIfPartial(objects, kind))?.filesOn(dayOfFile(key)))?.filter(isMerged) ?? [];
  return (await readRecord(objects, merged)).sources[nameOf(key)]?.rows ?? 0;
}

export const listParquet = async (objects: Objects, folder: string): Promise<StoredObject[]> =>
  (await listAll(objects, folder)).filter(({ key }) => key.endsWith('.parquet'));

/**
 * The files that together hold each event of these folders of lake/ once. For a date that has lost files to `lake.keep_files`,
 * those are its merged files and the ones that came later.
 */
export async function storedFiles(objects: Objects, kind: Kind, folders: string[]): Promise<StoredObject[]> {
  const listed = (await mapConcurrently(folders, OBJECTS_AT_ONCE, (folder) => listParquet(objects, folder))).flat();
  const table = await tableIfPartial(objects, kind);
  if (!table) return listed;
  const inTable = folders.includes(rootOf(kind))
    ? await table.files()
    : (await mapConcurrently(folders, 1, (folder) => table.filesOn(dayOfFile(folder)))).flat();
  const byDay = groupBy(listed, ({ key }) => dayOfFile(key));
  await mapConcurrently(
    groupBy(inTable.filter(isMerged), ({ key }) => dayOfFile(key)),
    OBJECTS_AT_ONCE,
    async ([day, merged]) => {
      const inLake = byDay.get(day) ?? [];
      const record = await readRecord(objects, inLake.length > 0 ? merged : []);
      if (!holdsAll(inLake, merged, record))
        byDay.set(day, [...merged, ...inLake.filter(({ key }) => !record.sources[nameOf(key)])]);
    },
  );
  return [...byDay.values()].flat();
}

export async function hasDateBefore(objects: Objects, kind: Kind, day: string): Promise<boolean> {
  for (const folder of [rootOf(kind), `${tableRootOf(kind)}data/`]) {
    for await (const { key } of objects.list(folder)) {
      if (!dayOfFile(key)) continue;
      if (dayOfFile(key) < day) return true;
      break;
    }
  }
  return false;
}
