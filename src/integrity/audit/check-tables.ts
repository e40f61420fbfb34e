// Checks the tables' merged files and indexes against the checksums that they were written with.
import type { Objects } from '../../backends/objects/objects.js';
import { mapConcurrently } from '../../core/collections.js';
import type { Services } from '../../pipeline/services.js';
import type { Kind } from '../../records/kind.js';
import { DamagedTable, OBJECTS_AT_ONCE, Table } from '../../sinks/lake/iceberg/table.js';
import { isMerged } from '../../sinks/lake/layout.js';
import { checksumOf, isIntact, readRecord } from '../../sinks/lake/merges.js';

/** The checksum of each object that the table has now, by its key. */
async function readChecksums(objects: Objects, kind: Kind): Promise<Map<string, string | undefined>> {
  const months = await (await Table.load(objects, kind)).months();
  const merged = await mapConcurrently(
    months.flatMap(({ files }) => files.filter(isMerged)),
    OBJECTS_AT_ONCE,
    async (file) => [file.key, checksumOf(await readRecord(objects, [file]), file)] as const,
  );
  return new Map([...merged, ...months.flatMap(({ index }) => (index ? [[index.key, index.sha256] as const] : []))]);
}

/** Resolves to the objects that are damaged, each with the reason. */
export async function checkTables(
  { backends, catalog, retryBackend }: Services,
  signal?: AbortSignal,
): Promise<Map<string, string>> {
  const damaged = new Map<string, string>();
  function noteDamage(error: unknown): undefined {
    if (!(error instanceof DamagedTable)) throw error;
    damaged.set(error.key, error.reason);
  }
  for (const kind of catalog.kinds) {
    const read = (): Promise<Map<string, string | undefined> | undefined> =>
      retryBackend('Reading the lake', () => readChecksums(backends.objects, kind).catch(noteDamage));
    const suspects = await mapConcurrently((await read()) ?? [], OBJECTS_AT_ONCE, async ([key, sha256]) => {
      signal?.throwIfAborted();
      return (await retryBackend('Reading the lake', () => isIntact(backends.objects, key, sha256))) ? [] : [key];
    });
    // The committer may have replaced some of them meanwhile.
    const current = suspects.flat().length > 0 ? await read() : undefined;
    for (const key of suspects.flat()) if (current?.has(key)) damaged.set(key, 'it is gone, or is not as it was written');
  }
  return damaged;
}
