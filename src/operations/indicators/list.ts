// Reads the listings that are in force.
import type { Sql } from '../../backends/database/database.js';
import type { SubjectType } from '../../records/sighting.js';
import { inForce } from '../../sources/feeds/held.js';

export interface ListFilter {
  source?: string;
  type?: SubjectType;
  family?: string;
}

const MAX_SOURCES_NAMED = 30;

const IN_FORCE = `FROM threatweir.listings AS listing WHERE action = 'add' AND ${inForce(false)}`;

/** A sentence that names the sources that have a listing in force. */
export async function describeSources(sql: Sql): Promise<string> {
  const select = `SELECT DISTINCT source ${IN_FORCE} ORDER BY source LIMIT ${MAX_SOURCES_NAMED + 1}`;
  const names = (await sql.query<{ source: string }>(select)).map(({ source }, index) =>
    index < MAX_SOURCES_NAMED ? source : '…',
  );
  return names.length > 0 ? `The sources with listings are: ${names.join(', ')}.` : 'No operator and no feed lists anything.';
}

/** Operators' listings come before those of feeds, and the latest first. */
export function listIndicators(
  sql: Sql,
  { source, type, family }: ListFilter,
  limit: number,
): Promise<Record<string, unknown>[]> {
  return sql.query(
    `SELECT *, is_private AS private ${IN_FORCE}
       AND ($1::text IS NULL OR source = $1) AND ($2::text IS NULL OR type = $2)
       AND ($3::text IS NULL OR threatweir.fold($3) IN (SELECT threatweir.fold(jsonb_array_elements_text(families))))
     ORDER BY author IS NULL, listed_at DESC, type, value COLLATE "C", entry LIMIT $4`,
    [source ?? null, type ?? null, family ?? null, limit],
  );
}
