import type { Sql } from '../backends/database/database.js';
import type { Entry } from './formats/stix.js';

export interface FeedObject extends Entry {
  /** When this version was added to the feed, in Unix milliseconds. */
  added: number;
  created: Date;
  modified: Date;
}

/** Selects objects of the feed. A list that is absent matches everything. */
export interface FeedFilter {
  after: number;
  upTo?: number;
  ids?: string[];
  types?: string[];
  versions?: string[];
  /** Whether the reader may see what only our Workers have found. */
  withPrivate?: boolean;
}

/**
 * A condition on a row of `feed_objects`. After `intel.publish_private` is turned off, the feed has the Workers' findings until
 * they are rewritten, and then a withdrawal of each, which has no source and no verdict and still names its file.
 */
export const IS_PUBLIC = `(data #> '{facts,sources}' ? 'workers' OR data @> '{"facts": {"verdict": "unknown"}}' AND data #> '{facts,sources}' = '[]') IS NOT TRUE`;

/** Returns a collection's objects in the order in which they were added, or with `DESC` the last ones first. */
export function readFeed(
  sql: Sql,
  collection: string,
  { after, upTo = Number.MAX_SAFE_INTEGER, ids, types, versions, withPrivate = false }: FeedFilter,
  limit: number,
  order: 'ASC' | 'DESC' = 'ASC',
): Promise<FeedObject[]> {
  return sql.query(
    `SELECT id, added, created, modified, data FROM threatweir.feed_objects
     WHERE collection = $1 AND added > $2 AND added <= $7 AND ($3::text[] IS NULL OR id = ANY ($3))
       AND ($4::text[] IS NULL OR split_part(id, '--', 1) = ANY ($4)) AND ($5::timestamptz[] IS NULL OR modified = ANY ($5))
       AND ($8 OR ${IS_PUBLIC})
     ORDER BY added ${order} LIMIT $6`,
    [collection, after, ids ?? null, types ?? null, versions ?? null, limit, upTo, withPrivate],
  );
}
