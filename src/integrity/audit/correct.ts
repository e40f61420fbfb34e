// Gives stored rows other values, in Postgres and in the lake. No event is missing or doubled meanwhile, and it can be repeated.
import type { StoredObject } from '../../backends/objects/objects.js';
import { chunks, mapConcurrently } from '../../core/collections.js';
import { parseJson } from '../../core/json.js';
import { correctFiles, dropOldSnapshots, type FileCorrections } from '../../lake/tables/correct.js';
import { whenLeased } from '../../pipeline/job.js';
import type { Services } from '../../pipeline/services.js';
import type { Event, Kind } from '../../records/kind.js';
import type { SinkName } from '../../sinks/index.js';
import { Table } from '../../sinks/lake/iceberg/table.js';
import { dayFolder, isMerged, mergedFolder, QUARANTINE, rootOf, tableRootOf } from '../../sinks/lake/layout.js';
import { listParquet } from '../../sinks/lake/merges.js';
import { DamagedLakeFile, ParquetFile, type Row } from '../../sinks/lake/parquet.js';
import { insertEvents } from '../../sinks/postgres.js';
import { copyOf } from './copy.js';

const ROWS_AT_ONCE = 2000;
const FILES_AT_ONCE = 8;

export interface Correction {
  kind: Kind;
  /** It concerns the rows that have one of `values` in this indexed column. */
  column: string;
  values: Set<string>;
  /** The dates of their folders in the lake. They do not count for a kind whose times may vary. */
  days: Set<string>;
  /** The event that a row should be. */
  rightOf(stored: Event): Event;
  /** Whether a lake file's old content goes to quarantine/. Otherwise it also goes from there, and from the table's old snapshots. */
  keepsOld: boolean;
}

export interface Corrected {
  /** How many rows had other values. */
  wrong: number;
  /** The ids of all the rows that it concerned. */
  held: Record<SinkName, Set<string>>;
}

/** A row of either store as the event that it holds. */
export function eventOf({ fields }: Kind, row: Row, place: SinkName): Event {
  const entries = fields.map(({ name, type }) => {
    const value = row[name] ?? null;
    const isJsonText = type === 'json' && place === 'lake' && typeof value === 'string';
    return [name, isJsonText ? parseJson(value) : value instanceof Date ? value.toISOString() : value];
  });
  return Object.fromEntries(entries) as Event;
}

/** The right events of those rows that have other values. */
function rightsOf(correction: Correction, rows: Row[], place: SinkName): Event[] {
  const { kind } = correction;
  return rows.flatMap((row) => {
    const right = correction.rightOf(eventOf(kind, row, place));
    return copyOf(kind, right, 'archive').checksums === copyOf(kind, row, place).checksums ? [] : right;
  });
}

/** A row is deleted and inserted, and not updated, so that its table's triggers learn of it. */
async function correctPostgres({ backends: { database } }: Services, correction: Correction, result: Corrected): Promise<void> {
  const { kind, column, values } = correction;
  const table = `threatweir.${kind.table}`;
  for (const some of chunks(values, ROWS_AT_ONCE)) {
    const rows = await database.query<Row>(`SELECT * FROM ${table} WHERE ${column} = ANY ($1)`, [some]);
    for (const { event_id } of rows) result.held.postgres.add(event_id as string);
    for (const events of chunks(rightsOf(correction, rows, 'postgres'), ROWS_AT_ONCE)) {
      result.wrong += events.length;
      await database.transaction(async (sql) => {
        await sql.query(`DELETE FROM ${table} WHERE event_id = ANY ($1)`, [events.map(({ event_id }) => event_id)]);
        await insertEvents(sql, kind, events);
      });
    }
  }
}

/** Every file that may hold the rows, also those that another file stands for. */
async function filesOf({ backends: { objects } }: Services, { kind, days, keepsOld }: Correction): Promise<StoredObject[]> {
  const table = await Table.load(objects, kind);
  const [inLake, merged] = kind.timeMayVary
    ? [[rootOf(kind)], [tableRootOf(kind)]]
    : [[...days].map((day) => dayFolder(kind, day)), [...days].map((day) => mergedFolder(kind, day))];
  const folders = [...inLake, ...(keepsOld ? [] : [...inLake, ...merged].map((folder) => QUARANTINE + folder))];
  const listed = await mapConcurrently(folders, FILES_AT_ONCE, (folder) => listParquet(objects, folder));
  const inTable = kind.timeMayVary ? [await table.files()] : await mapConcurrently(days, 1, (day) => table.filesOn(day));
  return [...listed.flat(), ...inTable.flat().filter(isMerged)];
}

async function rowsIn({ backends: { objects } }: Services, file: StoredObject, { column, values }: Correction): Promise<Row[]> {
  const parquet = await ParquetFile.open(objects, file, isMerged(file) ? 'footer' : 'rows');
  const anyOf = new Map([[column, values]]);
  const groups: Row[][] = [];
  for (const group of parquet.groupRows.keys())
    if ((await parquet.read(group, { columns: [column], anyOf })).length > 0) groups.push(await parquet.read(group, { anyOf }));
  return groups.flat();
}

async function correctLake(services: Services, correction: Correction, result: Corrected, signal: AbortSignal): Promise<void> {
  const { objects } = services.backends;
  const { kind, keepsOld } = correction;
  const wrong: FileCorrections = new Map();
  await mapConcurrently(await filesOf(services, correction), FILES_AT_ONCE, async (file) => {
    signal.throwIfAborted();
    const isSetAside = file.key.startsWith(QUARANTINE);
    const rows = await rowsIn(services, file, correction).catch(async (error: unknown) => {
      if (!(isSetAside && error instanceof DamagedLakeFile)) throw error;
      // Nothing can tell what it holds.
      return objects.delete(file.key).then((): Row[] => []);
    });
    if (!isSetAside) for (const { event_id } of rows) result.held.lake.add(event_id as string);
    const rights = rightsOf(correction, rows, 'lake');
    if (rights.length === 0) return;
    result.wrong += rights.length;
    wrong.set(file.key, rights);
    if (keepsOld) await objects.put(QUARANTINE + file.key, (await objects.get(file.key)) ?? Buffer.alloc(0));
  });
  await correctFiles(services, kind, wrong, signal);
  if (!keepsOld) await dropOldSnapshots(services, kind, signal);
}

export async function correct(
  services: Services,
  correction: Correction,
  stop: AbortSignal = services.shutdown.closing,
): Promise<Corrected> {
  const result: Corrected = { wrong: 0, held: { postgres: new Set(), lake: new Set() } };
  await correctPostgres(services, correction, result);
  await whenLeased(services, 'tables', stop, (signal) => correctLake(services, correction, result, signal));
  return result;
}

/** Of the archive's copies of a row's event, the one that the row was made from, or else the first. */
export function archivedAs(copies: Map<string, Event[]>, { event_id, raw_ref }: Event): Event | undefined {
  return copies.get(event_id)?.find((copy) => copy.raw_ref === raw_ref) ?? copies.get(event_id)?.[0];
}
