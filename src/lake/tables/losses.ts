// Checks that every object which a table refers to is in the store. It reads no data file, and lists only the dates of lake/
// that are not merged, so it costs a few requests however large the lake is.
import { listAll, type Objects, type StoredObject } from '../../backends/objects/objects.js';
import { mapConcurrently } from '../../core/collections.js';
import { describe } from '../../core/failure.js';
import { MINUTE } from '../../core/time.js';
import type { Services } from '../../pipeline/services.js';
import type { Kind } from '../../records/kind.js';
import { DamagedTable, latestVersion, metadataKey, OBJECTS_AT_ONCE, Table, type Part } from '../../sinks/lake/iceberg/table.js';
import { dayFolder, dayOfFile, isMerged, tableRootOf } from '../../sinks/lake/layout.js';
import { recordKeyOf } from '../../sinks/lake/merges.js';
import type { TableRow } from './schedule.js';

/** A table that was found whole is checked again after this many rounds of the committer. */
const ROUNDS_BETWEEN_CHECKS = 10;

/** The tables are committed as often as the lake is flushed, within limits. */
export const secondsBetweenRounds = ({ config }: Services): number => Math.min(MINUTE, Math.max(1, config.lake.flush_age));

async function partsOf(table: Table): Promise<Part[]> {
  const months = await table.months();
  const files = months.flatMap((month) => month.files);
  return [
    ...(await table.manifestObjects()),
    ...files,
    ...files.filter(isMerged).map(({ key }) => ({ key: recordKeyOf(key) })),
    ...months.flatMap(({ index }) => index ?? []),
  ];
}

/** Throws `DamagedTable` unless `stored` has each of the parts. */
export function requireStored(parts: Part[], stored: StoredObject[]): void {
  const sizes = new Map(stored.map(({ key, bytes }) => [key, bytes]));
  const lost = parts.find(({ key, bytes }) => !sizes.has(key) || (bytes !== undefined && bytes !== sizes.get(key)));
  if (lost) throw new DamagedTable(lost.key, sizes.has(lost.key) ? 'it has another size' : 'it is gone');
}

async function requireWhole(table: Table, knownVersion: number): Promise<void> {
  const { objects, kind } = table;
  if (table.version < knownVersion) throw new DamagedTable(metadataKey(kind, knownVersion), 'it is gone');
  const parts = await partsOf(table);
  const folders = new Set(parts.map((part) => (isMerged(part) ? tableRootOf(kind) : dayFolder(kind, dayOfFile(part.key)))));
  const stored = await mapConcurrently(folders, OBJECTS_AT_ONCE, (folder) => listAll(objects, folder));
  requireStored(parts, stored.flat());
}

/** Says what the table has lost, if anything. `row` must have been read before the call. */
export async function findLoss(objects: Objects, kind: Kind, row: TableRow): Promise<string | undefined> {
  for (let version = row.version; ;) {
    try {
      const table = await Table.load(objects, kind);
      version = table.version;
      await requireWhole(table, row.version);
      return undefined;
    } catch (error) {
      if (!(error instanceof DamagedTable)) throw error;
      // A committer may have replaced what this was reading.
      const latest = await latestVersion(objects, kind);
      if (latest === version) return describe(error);
      version = latest;
    }
  }
}

/** The checks of one process. */
export class Losses {
  /** When each kind's table was last found whole. */
  private readonly wholeAtMs = new Map<string, number>();

  constructor(private readonly services: Services) {}

  /** Checks those of the tables that are due. Resolves to the loss of each that has one, by the name of its kind. */
  async find(rows: TableRow[]): Promise<Map<string, string>> {
    const { backends, catalog } = this.services;
    const dueBeforeMs = performance.now() - ROUNDS_BETWEEN_CHECKS * secondsBetweenRounds(this.services) * 1000;
    const losses = new Map<string, string>();
    await mapConcurrently(catalog.kinds, OBJECTS_AT_ONCE, async (kind) => {
      const row = rows.find((one) => one.kind === kind.name);
      if (!row?.version || (this.wholeAtMs.get(kind.name) ?? -Infinity) > dueBeforeMs) return;
      const loss = await findLoss(backends.objects, kind, row);
      if (loss) losses.set(kind.name, loss);
      else this.wholeAtMs.set(kind.name, performance.now());
    });
    return losses;
  }
}
