// Divides a walk through the store into statements that each take a bounded time.
import type { Sql } from '../../backends/database/database.js';
import type { ExportFilter } from '../../config/export-filter.js';
import { chunks } from '../../core/collections.js';
import { endOfStretch, factsFor, FIRST_ID, LAST_ID } from '../../intel/store/reader.js';
import { sinceOf } from './filter.js';

/** An SQL condition on the store's rows, and its parameters. */
export type Part = [string, unknown[]];

/** If an index gives at least this many rows, the whole store is walked through. */
const MAX_BY_INDEX = 250_000;

/** A condition that an index serves, and that every row of an export meets. */
export function narrowingOf(filter: ExportFilter, now: number): Part | undefined {
  if (filter.type === 'domain' || filter.type === 'ip') return [`type = '${filter.type}'`, []];
  return filter.since && [`(${factsFor(true)}).last_seen >= $1`, [sinceOf(filter, now)]];
}

/** Conditions that each select up to `size` rows, with two parameters. Together they have every row that meets `narrowing`. */
export async function* partsOf(sql: Sql, narrowing: Part | undefined, size: number): AsyncGenerator<Part> {
  const select = `SELECT id FROM threatweir.indicator_store WHERE ${narrowing?.[0]} LIMIT ${MAX_BY_INDEX}`;
  const found = narrowing && (await sql.query<{ id: string }>(select, narrowing[1])).map(({ id }) => id).sort();
  if (found && found.length < MAX_BY_INDEX) {
    for (const ids of chunks(found, size)) yield ['id = ANY ($1::uuid[]) AND id >= $2', [ids, ids[0]]];
    return;
  }
  for (let after = FIRST_ID; after !== LAST_ID;)
    yield ['id > $1 AND id <= $2', [after, (after = await endOfStretch(sql, after, size))]];
}
