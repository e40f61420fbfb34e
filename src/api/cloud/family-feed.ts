import { z } from 'zod';
import { DAY, MINUTE } from '../../core/time.js';
import type { Cloud } from './cloud.js';
import { tolerant, type Answer } from '../document.js';
import * as wire from '../wire.js';

/** The most entries that one request can return. */
export const FEED_PAGE_SIZE = 1000;

/** A request's start time must lie between these ages, in seconds by the service's clock. */
export const FEED_MAX_AGE = 365 * DAY;
export const FEED_MIN_AGE = MINUTE;

export const feedDocument = z
  .object({
    feed: z.object({
      name: wire.optional(wire.text),
      categories: wire.list(wire.text),
      time_range: z.object({ from: wire.optional(wire.seconds), to: wire.seconds }),
      entries: wire.items,
    }),
  })
  .transform(({ feed }) => feed);

export const NEEDED_IN_FEED = /^feed\.entries$/;

export type FeedPage = z.infer<typeof feedDocument>;

export const feedEntry = z.object({
  sha1: wire.sha1,
  sha256: wire.optional(wire.sha256),
  md5: wire.optional(wire.md5),
  container_hash: wire.optional(wire.sha1),
  family_name: wire.optional(wire.text),
  record_on: wire.time,
  first_seen_on: wire.optional(wire.time),
  last_seen_on: wire.optional(wire.time),
  priority: wire.optional(wire.integer),
  sample_available: wire.optional(wire.boolean),
  sample_size: wire.optional(wire.integer),
  sample_type: wire.optional(wire.text),
  tags: wire.lists,
});

export type FeedEntry = z.infer<typeof feedEntry>;

/** The malware-family feeds. A page's entries are not validated: read each with `feedEntry`. */
export class FamilyFeedApi {
  constructor(private readonly cloud: Cloud) {}

  /** The entries from the second `from` on. `family` is a family name or a CVE id, and is case-sensitive. */
  since(family: string, from: number, signal?: AbortSignal): Promise<Answer<FeedPage>> {
    return this.page(family, `from/timestamp/${Math.floor(from)}`, signal);
  }

  latest(family: string, signal?: AbortSignal): Promise<Answer<FeedPage>> {
    return this.page(family, 'latest', signal);
  }

  private page(family: string, which: string, signal?: AbortSignal): Promise<Answer<FeedPage>> {
    const path = `/api/feed/malware/detection/family/v2/index/family_name/search/${encodeURIComponent(family)}/${which}`;
    return this.cloud.call(
      { group: 'feed', path, query: { format: this.cloud.format, count: FEED_PAGE_SIZE }, signal },
      tolerant(feedDocument, { needed: NEEDED_IN_FEED }),
    );
  }
}
