// Lists the files, streams and objects that a hunt's paths stand for.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { S3Options } from '../../backends/objects/s3-options.js';
import { describe } from '../../core/failure.js';

/** Plain data, since it is sent to a thread. */
export interface Place {
  name: string;
  /** In bytes, or 0 for a stream. */
  size: number;
  /** A `file` is a regular one at the path `name`. A `stream` is `-`, a named pipe or a device. */
  kind: 'file' | 'stream' | 's3';
}

/** Links are followed, and a file or folder that is reached twice counts once. What cannot be listed is put in `unreadable`. */
export async function listPlaces(paths: string[], s3: S3Options | undefined, unreadable: Map<string, string>): Promise<Place[]> {
  const [places, seen] = [[] as Place[], new Set<string>()];
  const isNew = (id: string): boolean => seen.size < seen.add(id).size;
  function visit(name: string, isNamed: boolean): void {
    try {
      const stats = statSync(name, { bigint: true });
      if (!isNew(`${stats.dev} ${stats.ino}`)) return;
      if (stats.isDirectory()) for (const child of readdirSync(name).sort()) visit(join(name, child), false);
      else if (stats.isFile()) places.push({ name, size: Number(stats.size), kind: 'file' });
      else if (isNamed) places.push({ name, size: 0, kind: 'stream' });
      else unreadable.set(name, 'It is not a regular file');
    } catch (error) {
      unreadable.set(name, describe(error));
    }
  }
  async function visitS3(address: string): Promise<void> {
    const { listObjects } = await import('./s3.js');
    for (const object of await listObjects(address, s3)) if (isNew(object.name)) places.push({ ...object, kind: 's3' });
  }
  for (const path of paths) {
    if (path.startsWith('s3://')) await visitS3(path).catch((error: unknown) => unreadable.set(path, describe(error)));
    else if (path !== '-') visit(path, true);
    else if (isNew(path)) places.push({ name: path, size: 0, kind: 'stream' });
  }
  return places;
}
