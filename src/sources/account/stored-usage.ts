// The queries with which the usage source reads its stored cursors and figures.
import type { ParseResult } from '../../api/document.js';
import type { Figure, UsageRange } from '../../api/cloud/usage-documents.js';
import type { Database } from '../../backends/database/database.js';
import type { Json } from '../../core/json.js';
import type { SourceContext } from '../source.js';
import { USAGE_SOURCE } from './usage-streams.js';

/** The saved cursor of one of the usage source's streams, or null. */
export async function storedCursor(context: SourceContext, stream: string): Promise<Json> {
  return (await context.cursors(USAGE_SOURCE, stream)).get(stream) ?? null;
}

/** The current figures of each day or month in the range that has been reported. A null `username` means the company. */
export async function storedFigures(
  database: Database,
  { account, username }: { account: string; username: string | null },
  { period, from, to }: UsageRange,
): Promise<Map<string, ParseResult<Figure[]>>> {
  const rows = await database.query<{ key: string; value: Figure[] | null }>(
    `SELECT left(day::text, length($4)) AS key,
       jsonb_agg(jsonb_build_object('product_code', product_code, 'product_name', product_name, 'queries', queries,
         'used_bytes', used_bytes, 'allocation', allocation, 'extra', extra) ORDER BY product_code COLLATE "C")
       FILTER (WHERE product_code IS NOT NULL) AS value
     FROM threatweir.usage_current WHERE account = $1 AND username IS NOT DISTINCT FROM $2 AND period = $3
       AND day BETWEEN left($4 || '-01', 10)::date AND left($5 || '-01', 10)::date GROUP BY day`,
    [account, username, period, from, to],
  );
  return new Map(rows.map(({ key, value }) => [key, { value: value ?? [] }]));
}
