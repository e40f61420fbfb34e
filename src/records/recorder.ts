import { stringifyJson } from '../core/json.js';
import { digest } from './kind.js';
import { rawPage, type PageSet } from './page.js';

/** The way into the pipeline for events that do not come from a poll, such as a callback or an operator's decision. */
export interface Recorder {
  /**
   * Archives and publishes `set`, and writes its events to Postgres without waiting for a sink, so they take effect as soon
   * as this resolves. Of all the sets that are offered under one `key`, only the first is recorded; the call resolves to that one.
   */
  record(set: PageSet, key?: string): Promise<PageSet>;
  /** Resolves once `set` is archived, and rejects if the first attempt fails. This process or another publishes it later. */
  publishLater(set: PageSet): Promise<void>;
}

/** Records an operator's decisions as one page. `type` names the page's transform, and its folder in the archive. */
export async function recordDecisions(recorder: Recorder, type: string, rows: object[]): Promise<void> {
  await recorder.record({ source: type, stream: 'operator', pages: [rawPage(type, {}, Buffer.from(stringifyJson(rows)))] });
}

/**
 * An archive key that every process computes alike, for a decision that must be made only once. The key carries the `day`
 * that the decision is about, and not the time at which it was made.
 */
export function backdatedKey(source: string, day: string, label: string, identity: string): string {
  return `raw/${source}/dt=${day}/000000000-${label}-${digest(identity)}.gz`;
}

export const isBackdated = (key: string): boolean => /\/0{9}-\w+-[0-9a-f]{32}\.gz$/.test(key);
