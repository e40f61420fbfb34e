// Shares the places of a hunt out among the cores.
import { closeSync, openSync, readSync } from 'node:fs';
import { chunks } from '../../core/collections.js';
import { SAMPLE_BYTES } from '../input.js';
import type { Place } from '../stored/places.js';
import { isPlain, type Part } from './part.js';

/** A task has about this many bytes. A small one costs more for each byte, and a large one may leave the other cores idle at the end. */
export const TASK_BYTES = { least: 4_000_000, most: 128_000_000 };

const TASKS_PER_CORE = 6;

/** Opening a file costs about as much as scanning this many bytes. */
const BYTES_PER_FILE = 100_000;

/** About how many times its size a compressed log is. */
const EXPANSION = 8;

/** About how many bytes of logs a place holds. It goes by the name, since it is asked of every file. */
export function weightOf({ name, size, kind }: Place): number {
  return kind === 'stream' && size === 0
    ? Infinity
    : size * (/\.(?:t?gz|t?zst|t?bz2?|t?xz|zip|parquet)$/i.test(name) ? EXPANSION : 1);
}

/** The offsets at which a file can be cut: the starts of some lines. There are none if it is packed or cannot be read. */
function cutsIn({ name, size }: Place, step: number): number[] {
  let file;
  try {
    file = openSync(name, 'r');
    const buffer = Buffer.allocUnsafeSlow(SAMPLE_BYTES);
    const head = buffer.subarray(0, readSync(file, buffer));
    if (!isPlain(head)) return [];
    const cuts = [];
    for (let at = step; at < size - step / 2; at += step) {
      const end = buffer.subarray(0, readSync(file, buffer, 0, buffer.length, at)).indexOf('\n');
      if (end >= 0) cuts.push(at + end + 1);
    }
    return [...new Set(cuts)];
  } catch {
    // The search of the whole file will say why.
    return [];
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

/** The tasks, in the order of the places. A task is a range of a large file, a stream, or some whole places. */
export function planTasks(places: Place[], cores: number, sizes = TASK_BYTES): Part[][] {
  const total = places.reduce((bytes, place) => bytes + (place.kind === 'stream' ? 0 : weightOf(place)), 0);
  const step = Math.ceil(Math.min(sizes.most, Math.max(sizes.least, total / cores / TASKS_PER_CORE)));
  const parts = places.flatMap((place): Part[] => {
    const cuts = place.kind === 'file' && cores > 1 && place.size > 1.5 * step ? cutsIn(place, step) : [];
    return cuts.length > 0 ? [0, ...cuts].map((from, index) => ({ place, range: { from, to: cuts[index] } })) : [{ place }];
  });
  const tasks: Part[][] = [];
  for (let from = 0; from < parts.length;) {
    const isAlone = ({ place, range }: Part): boolean => !!range || place.kind === 'stream';
    let to = from + 1;
    if (!isAlone(parts[from] as Part)) while (to < parts.length && !isAlone(parts[to] as Part)) to++;
    for (const task of chunks(parts.slice(from, to), step, ({ place }) => weightOf(place) + BYTES_PER_FILE)) tasks.push(task);
    from = to;
  }
  return tasks;
}
