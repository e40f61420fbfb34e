// Finds what has changed since the last poll, for sources that are shown the same things again and again.
import { z } from 'zod';
import { pruned, stringifyJson, withSortedKeys, type Json } from '../core/json.js';
import { MAX_DEPTH } from '../records/columns.js';
import { digest } from '../records/kind.js';

/** Part of a cursor: the version of each thing that was last seen, and when it was first seen. */
export const versions = z.array(z.object({ key: z.string(), digest: z.string(), at: z.string(), published: z.boolean() }));
export type Versions = z.infer<typeof versions>;

export interface Comparison {
  /** The keys to publish, each with the time that identifies its version. */
  changed: [key: string, at: string][];
  /**
   * To be saved before they are published. After a crash the same version then gets the same time, and so the same event ids;
   * and a return to the version before is still seen as a change.
   */
  before: Versions;
  after: Versions;
}

/** Equal for equal values, whatever the order of their keys. What `ignored` matches in their JSON does not count. */
export function contentDigest(value: Json, ignored?: RegExp): string {
  const text = stringifyJson(withSortedKeys(pruned(value, MAX_DEPTH)));
  return digest(ignored ? text.replace(ignored, '') : text).slice(0, 16);
}

export function compare(known: Versions, current: Map<string, unknown>, nowMs: number): Comparison {
  const all = new Map(known.map((version) => [version.key, version]));
  for (const [key, value] of current) {
    const last = all.get(key);
    const seen = contentDigest(value as Json);
    if (last?.digest === seen) continue;
    // Later than the last one, even on a replica whose clock is behind.
    const at = new Date(Math.max(nowMs, last ? Date.parse(last.at) + 1 : 0)).toISOString();
    all.set(key, { key, digest: seen, at, published: false });
  }
  const before = [...all.values()];
  return {
    changed: before.filter(({ key, published }) => !published && current.has(key)).map(({ key, at }) => [key, at]),
    before,
    after: before.map((version) => (current.has(version.key) ? { ...version, published: true } : version)),
  };
}
