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
}

/** Returns a collection's objects in the order in which they were added, or with `DESC` the last ones first. */
export function readFeed(
  sql: Sql,
  collection: string,
  { after, upTo = Number.MAX_SAFE_INTEGER, ids, types, versions }: FeedFilter,
  limit: number,
  order: 'ASC' | 'DESC' = 'ASC',
): Promise<FeedObject[]> {
  return sql.query(
    `SELECT id, added, created, modified, data FROM threatweir.feed_objects
     WHERE collection = $1 AND added > $2 AND added <= $7 AND ($3::text[] IS NULL OR id = ANY ($3))
       AND ($4::text[] IS NULL OR split_part(id, '--', 1) = ANY ($4)) AND ($5::timestamptz[] IS NULL OR modified = ANY ($5))
     ORDER BY added ${order} LIMIT $6`,
    [collection, after, ids ?? null, types ?? null, versions ?? null, limit, upTo],
  );
}
