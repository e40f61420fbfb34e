// The indicators that logs are matched against: those of the database, or those of a file.
import type { Covering } from '../../intel/covering.js';
import type { Found } from '../../intel/find.js';
import type { SimilarUrl } from '../../intel/url-keys.js';
import type { Held } from '../extract/search.js';
import type { Filter } from '../filter/filter.js';

/** It only finds indicators. match.ts decides which of them match. */
export interface Known {
  /** `refresh` updates this in place. */
  readonly held: Held;
  /**
   * Takes in the indicators that have come meanwhile, and resolves to their filter. There may be none while the `logBytes` so far are
   * few. Wait for one call before making the next.
   */
  refresh(logBytes: number): Promise<Filter | undefined>;
  /** For each URL that has any, the known URLs that are the same. With `near`, those that are near too. */
  similarUrls(urls: Iterable<string>, near: boolean): Promise<Map<string, SimilarUrl[]>>;
  badUrlsOn(hosts: Iterable<string>): Promise<{ host: string; url: string }[]>;
  /** The indicator of each hash and each known URL that has one. */
  indicators(values: Record<'file' | 'url', Iterable<string>>): Promise<Map<string, Found>>;
  /** As `findCovering`. */
  covering(hosts: string[], needsAllowance: (host: string) => boolean): Promise<Map<string, Covering>>;
  /** Those of these known URLs that are on the allow-list. */
  allowed(urls: Iterable<string>): Promise<string[]>;
}
