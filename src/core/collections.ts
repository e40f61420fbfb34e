import PQueue from 'p-queue';

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Splits `items` into chunks that weigh at most `limit`. An item that is heavier than that gets a chunk of its own. */
export function* chunks<T>(items: Iterable<T>, limit: number, weigh: (item: T) => number = () => 1): Generator<T[]> {
  let chunk: T[] = [];
  let total = 0;
  for (const item of items) {
    const weight = weigh(item);
    if (chunk.length > 0 && total + weight > limit) {
      yield chunk;
      [chunk, total] = [[], 0];
    }
    chunk.push(item);
    total += weight;
  }
  if (chunk.length > 0) yield chunk;
}

export function sum(numbers: Iterable<number>): number {
  let total = 0;
  for (const number of numbers) total += number;
  return total;
}

/** Maps with bounded concurrency. After a failure nothing new starts, and it rejects only once nothing is running. */
export async function mapConcurrently<T, R>(items: Iterable<T>, concurrency: number, map: (item: T) => Promise<R>): Promise<R[]> {
  const queue = new PQueue({ concurrency });
  try {
    return await Promise.all([...items].map((item) => queue.add(() => map(item))));
  } finally {
    queue.clear();
    await queue.onIdle();
  }
}

/** The first index below `length` for which `isPast` holds, or `length`. Once it holds, it must hold for all later ones. */
export function bisect(length: number, isPast: (index: number) => boolean): number {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Reads a list up to a limit. `more` is present if the list goes on. */
export async function upTo<T>(limit: number, read: (most: number) => Promise<T[]>): Promise<{ results: T[]; more?: true }> {
  const results = await read(limit + 1);
  return results.length > limit ? { results: results.slice(0, limit), more: true } : { results };
}
