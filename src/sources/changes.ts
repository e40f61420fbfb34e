// Change detection for sources whose API returns the same items on every poll.
import { z } from 'zod';
import { limitDepth, stringifyJson, withSortedKeys, type Json } from '../core/json.js';
import { MAX_DEPTH } from '../records/columns.js';
import { digest } from '../records/kind.js';

/** The part of a cursor that holds each item's latest version, and the time when that version was first seen. */
export const versions = z.array(z.object({ key: z.string(), digest: z.string(), at: z.string(), published: z.boolean() }));
export type Versions = z.infer<typeof versions>;

export interface Comparison {
  /** The keys to publish, each with the time that identifies its version. Raw pages store these pairs as they are. */
  changed: [key: string, at: string][];
  /**
   * The versions to save before `changed` is published. After a crash, the same version then gets the same time, and so the same
   * event ids. A return to the previous version is still seen as a change.
   */
  before: Versions;
  /** The versions to save once `changed` is published. */
  after: Versions;
}

/** A digest of `value` that does not depend on the order of its keys. JSON text that matches `ignored` is left out. */
export function contentDigest(value: Json, ignored?: RegExp): string {
  const text = stringifyJson(withSortedKeys(limitDepth(value, MAX_DEPTH)));
  return digest(ignored ? text.replace(ignored, '') : text).slice(0, 16);
}

export function compare(known: Versions, current: Map<string, unknown>, nowMs: number): Comparison {
  const all = new Map(known.map((version) => [version.key, version]));
  for (const [key, value] of current) {
    const last = all.get(key);
    const seen = contentDigest(value as Json);
    if (last?.digest === seen) continue;
    // A new version's time is always after the previous version's, even on a replica whose clock is behind.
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
