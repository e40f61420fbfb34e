import { chunks, mapConcurrently } from '../../core/collections.js';
import { describe } from '../../core/failure.js';
import type { Services } from '../../pipeline/services.js';
import type { Kind } from '../../records/kind.js';
import { LakeManifest } from '../../sinks/lake/manifest.js';
import { readRows } from '../../sinks/lake/parquet.js';
import { copyOf, type Copy } from './copy.js';

const FILES_AT_ONCE = 4;
const KEYS_AT_ONCE = 5000;

/** The kind of each folder, or of each file. */
type KindsByKey = Map<string, Kind>;

export async function listFiles({ backends }: Services, folders: KindsByKey): Promise<KindsByKey> {
  const files: KindsByKey = new Map();
  for (const [folder, kind] of folders)
    for await (const { key } of backends.objects.list(folder)) if (key.endsWith('.parquet')) files.set(key, kind);
  return files;
}

/** Lists the files that may hold these events. It leaves out each file whose claims show that it holds only others. */
export async function listFilesOf(services: Services, folders: KindsByKey, ids: Iterable<string>): Promise<KindsByKey> {
  const manifest = new LakeManifest(services.backends.database, services.deployment);
  const generations = await manifest.completeGenerations([...folders.keys()]);
  const files = await listFiles(services, folders);
  const unrelated = new Set<string>();
  for (const keys of chunks(files.keys(), KEYS_AT_ONCE)) for (const key of await manifest.fullyClaimed(keys)) unrelated.add(key);
  if (unrelated.size === 0) return files;
  for (const some of chunks(ids, KEYS_AT_ONCE)) for (const { file } of await manifest.findClaims(some)) unrelated.delete(file);
  // Claims that were dropped or rebuilt meanwhile show nothing.
  if (!(await manifest.areClaimsComplete([...generations.values()]))) return files;
  const complete = [...generations.keys()];
  return new Map([...files].filter(([key]) => !unrelated.has(key) || !complete.some((folder) => key.startsWith(folder))));
}

/** Passes each row of these files to `onCopy`. Resolves to the files that cannot be read, each with the reason. */
export async function scanLake(
  { backends, retryBackend }: Services,
  files: KindsByKey,
  onCopy: (copy: Copy) => void,
  signal?: AbortSignal,
): Promise<Map<string, string>> {
  const damaged = new Map<string, string>();
  for (const some of chunks(files, KEYS_AT_ONCE)) {
    await mapConcurrently(some, FILES_AT_ONCE, async ([file, kind]) => {
      signal?.throwIfAborted();
      const bytes = await retryBackend('Reading the lake', () => backends.objects.get(file));
      const copies: Copy[] = [];
      try {
        for await (const rows of bytes ? readRows(bytes) : [])
          for (const row of rows) copies.push({ ...copyOf(kind, row, 'lake'), file });
      } catch (error) {
        return void damaged.set(file, describe(error));
      }
      copies.forEach(onCopy);
    });
  }
  return damaged;
}
