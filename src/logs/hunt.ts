// Searches files and folders of logs, one file on each core.
import { once } from 'node:events';
import { readdirSync, statSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { MessageChannel } from 'node:worker_threads';
import type { Sql } from '../backends/database/database.js';
import { mapConcurrently, sum } from '../core/collections.js';
import { describe } from '../core/failure.js';
import { threadPool } from '../core/thread.js';
import { readHeld } from './held.js';
import type { HuntResult, HuntRow, HuntTask, Request } from './hunt-thread.js';
import { newCounts, type Counts, type Scanning, type Tally } from './scan.js';

/** Further matches are counted, and not listed. */
export const MAX_HUNT_ROWS = 1_000_000;

export interface Hunt {
  /** By file, in the order of the paths, and then by line. */
  rows: HuntRow[];
  isCutShort: boolean;
  files: number;
  /** The files and folders that could not be read, or not to their end, each with the reason. */
  unreadable: Map<string, string>;
  tally: Tally;
}

/** The size of each file in these paths. Links are followed, and a file or folder that is reached twice counts once. */
function listFiles(paths: string[], unreadable: Hunt['unreadable']): Map<string, number> {
  const [files, seen] = [new Map<string, number>(), new Set<string>()];
  function visit(path: string, isNamed: boolean): void {
    try {
      const stats = statSync(path, { bigint: true });
      if (seen.size === seen.add(`${stats.dev} ${stats.ino}`).size) return;
      if (stats.isDirectory()) for (const name of readdirSync(path).sort()) visit(join(path, name), false);
      else if (stats.isFile() || isNamed) files.set(path, Number(stats.size));
      else unreadable.set(path, 'It is not a regular file');
    } catch (error) {
      unreadable.set(path, describe(error));
    }
  }
  for (const path of paths) visit(path, true);
  return files;
}

function addTo(total: Tally, { counts, formats, unseen }: Tally): void {
  for (const name of Object.keys(counts) as (keyof Counts)[]) total.counts[name] += counts[name];
  total.formats = [...new Set([...total.formats, ...formats])].sort();
  for (const field of total.unseen) if (!unseen.has(field)) total.unseen.delete(field);
}

/** A file that cannot be read does not stop the others, but a failure of the database does. */
export async function hunt(
  sql: Sql,
  paths: string[],
  scanning: Omit<Scanning, 'held'>,
  onProgress: (done: number) => void,
): Promise<Hunt> {
  const { history, ...options } = { ...scanning, held: await readHeld(sql) };
  const unreadable = new Map<string, string>();
  const files = listFiles(paths, unreadable);
  const tally: Tally = { counts: newCounts(), formats: [], unseen: new Set(options.fields), held: options.held };
  const pool = threadPool<HuntTask, HuntResult>('logs/hunt-thread', availableParallelism());
  const failed = new AbortController();
  const allBytes = sum(files.values());
  let [bytesRead, rowCount] = [0, 0];

  async function huntIn(file: string): Promise<HuntRow[]> {
    const { port1: ours, port2: port } = new MessageChannel();
    const found: HuntRow[][] = [];
    ours.on('message', (request: Request) => {
      if ('bytes' in request) onProgress(Math.min(1, (bytesRead += request.bytes) / allBytes));
      else if ('rows' in request) found.push(request.rows.filter(() => ++rowCount <= MAX_HUNT_ROWS));
      else
        ('values' in request ? history?.(request.values) : sql.query(request.statement, request.parameters))?.then(
          (answer) => ours.postMessage({ id: request.id, answer }),
          (error: unknown) => failed.abort(error),
        );
    });
    const running = pool.run({ file, options, hasHistory: !!history, port }, { transferList: [port], signal: failed.signal });
    const [result] = await Promise.all([running, once(ours, 'close')]).finally(() => failed.signal.throwIfAborted());
    addTo(tally, result.tally);
    if (result.problem) unreadable.set(file, result.problem);
    return found.flat();
  }

  const rows = await mapConcurrently(files.keys(), availableParallelism(), huntIn).finally(() => pool.destroy());
  return { rows: rows.flat(), isCutShort: rowCount > MAX_HUNT_ROWS, files: files.size, unreadable, tally };
}
