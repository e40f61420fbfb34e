// Replaces rows of the lake. A reader never finds an event missing or doubled: a date's merged copy changes in one commit, and then
// each file of lake/, which the table no longer lists, in one write. The files keep their keys and their events, so the claims hold.
import { stat } from 'node:fs/promises';
import { withWorkspace } from '../../backends/duckdb.js';
import { groupBy } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import type { Services } from '../../pipeline/services.js';
import type { Event, Kind } from '../../records/kind.js';
import { toLines } from '../../records/lines.js';
import { LakeBatch } from '../../sinks/lake/batch.js';
import { commit, deleteUnreferenced } from '../../sinks/lake/iceberg/commit.js';
import { Table } from '../../sinks/lake/iceberg/table.js';
import { dayOfFile, isMerged, nameOf, QUARANTINE } from '../../sinks/lake/layout.js';
import { readRecord, recordKeyOf } from '../../sinks/lake/merges.js';
import { Committer } from './committer.js';
import { MERGE_SETTINGS, Merger } from './merge.js';
import { Schedule } from './schedule.js';
import { DateUpdate } from './update.js';

/** The right events for some rows, by the key of the file that has those rows. */
export type FileCorrections = Map<string, Event[]>;

const asParquet = (kind: Kind, events: Event[]): Promise<Buffer> =>
  LakeBatch.of(kind, [toLines(events)], async (batch) => (await batch.parquet(true)).body);

async function mergeDate(services: Services, table: Table, day: string, events: Event[], signal: AbortSignal): Promise<Table> {
  const update = new DateUpdate(services, table, signal, await asParquet(table.kind, events));
  const { table: merged, outcomes } = await update.run([{ day, change: '', quiet_for: null, read_at: new Date() }], true);
  const [{ error } = {}] = outcomes;
  if (error)
    throw new Failure('refused', `${table.kind.name} of ${day}: ${error}`, { remedy: 'Run `threatweir audit --repair`.' });
  const schedule = new Schedule(services);
  await schedule.noteTable(merged);
  await schedule.add(table.kind, [{ day, waits: false }]);
  return merged;
}

/** A merge's record knows its sources by their sizes. */
async function noteSize(table: Table, key: string, bytes: number): Promise<void> {
  const [merged] = key.startsWith(QUARANTINE) ? [] : (await table.filesOn(dayOfFile(key))).filter(isMerged);
  const record = await readRecord(table.objects, merged ? [merged] : []);
  const source = record.sources[nameOf(key)];
  if (!merged || !source) return;
  source.bytes = bytes;
  await table.objects.put(recordKeyOf(merged.key), Buffer.from(JSON.stringify(record)));
}

/** The caller must hold the lease `tables`. If it is stopped, the files that it has not reached are as they were. */
export async function correctFiles(services: Services, kind: Kind, wrong: FileCorrections, signal: AbortSignal): Promise<void> {
  const { objects } = services.backends;
  let table = await Table.load(objects, kind);
  for (const [day, files] of groupBy(wrong, ([key]) => dayOfFile(key))) {
    const current = files.flatMap(([key, events]) => (key.startsWith(QUARANTINE) ? [] : events));
    if (table.version > 0 && current.length > 0) table = await mergeDate(services, table, day, current, signal);
    await withWorkspace(MERGE_SETTINGS, signal, async (workspace) => {
      const merger = new Merger(table, workspace, 0, signal);
      for (const [key, events] of files.filter(([key]) => !isMerged({ key }))) {
        const path = await merger.corrected(key, await asParquet(kind, events));
        if (!path) continue;
        await noteSize(table, key, (await stat(path)).size);
        await objects.putFile(key, path);
      }
    });
  }
}

/** Drops every snapshot but the current one, and deletes what only they held. The caller must hold the lease `tables`. */
export async function dropOldSnapshots(services: Services, kind: Kind, signal: AbortSignal): Promise<void> {
  const loaded = await Table.load(services.backends.objects, kind);
  if (loaded.version === 0) return;
  const table = await commit(loaded, { oldestVersion: Infinity });
  const committer = new Committer(services, signal);
  await committer.schedule.noteTable(table);
  // Glue must not be left with a version that is about to be deleted.
  if (services.config.lake.glue) await committer.updateGlue();
  await deleteUnreferenced(table);
}
