// Finds what is allowed within bad domains, networks and URLs, so that a list does not block it.
import { withoutSeqScan } from '../../backends/database/by-index.js';
import type { Database } from '../../backends/database/database.js';
import { groupBy } from '../../core/collections.js';
import type { Subject } from '../../intel/subjects/index.js';

const OWN_KEY = 'threatweir.nesting_key(outer_type, outer_value)';
const IS_WITHIN = 'threatweir.nesting_key(type, value) COLLATE "C" BETWEEN first AND last';

const SELECT = `SELECT outer_value, value FROM (
    SELECT outer_value, ${OWN_KEY} || CASE outer_type WHEN 'domain' THEN '.' ELSE '' END AS first,
      CASE outer_type WHEN 'domain' THEN ${OWN_KEY} || '/' WHEN 'url' THEN ${OWN_KEY} || chr(1114111)
        ELSE threatweir.nesting_key(outer_type, host(broadcast(outer_value::inet))) END AS last
    FROM unnest($1::text[], $2::text[]) AS given (outer_type, outer_value) OFFSET 0
  ) AS bounds, LATERAL (
    SELECT value FROM threatweir.allow_decisions WHERE ${IS_WITHIN}
    UNION SELECT value FROM threatweir.listings WHERE action = 'allow' AND type <> 'file' AND ${IS_WITHIN}
  ) AS inside WHERE EXISTS (SELECT FROM threatweir.allow_list WHERE value = inside.value OFFSET 0) ORDER BY value`;

const hasRoom = ({ type, value }: Subject): boolean => (type === 'ip' ? value.includes('/') : type !== 'file');

/** The allowed values within each subject, by its value. Within a URL are those that begin with it, whatever their scheme and case. */
export async function allowedWithin(database: Database, subjects: Subject[]): Promise<Map<string, string[]>> {
  const outer = subjects.filter(hasRoom);
  if (outer.length === 0) return new Map();
  const parameters = [outer.map(({ type }) => type), outer.map(({ value }) => value)];
  const rows = await withoutSeqScan(database, (sql) => sql.query<Record<'outer_value' | 'value', string>>(SELECT, parameters));
  const groups = groupBy(rows, ({ outer_value }) => outer_value);
  return new Map(Array.from(groups, ([outer_value, some]) => [outer_value, some.map(({ value }) => value)]));
}
