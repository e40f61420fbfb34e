// The queries with which the usage source reads its stored cursors and figures.
import type { UsageRange } from '../../api/cloud/usage-documents.js';
import type { Database } from '../../backends/database/database.js';
import { earlier, firstDayOf, later, monthOf, periodsBetween } from '../../core/calendar.js';
import type { Json } from '../../core/json.js';
import { contentDigest, type Versions } from '../changes.js';
import type { SourceContext } from '../source.js';
import { USAGE_SOURCE } from './usage-streams.js';

/** The saved cursor of one of the usage source's streams, or null. */
export async function storedCursor(context: SourceContext, stream: string): Promise<Json> {
  return (await context.cursors(USAGE_SOURCE, stream)).get(stream) ?? null;
}

/** The version that the database holds of each day or month in the range. A null `username` means the company. */
export async function storedVersions(
  database: Database,
  { account, username }: { account: string; username: string | null },
  { period, from, to }: UsageRange,
): Promise<Versions> {
  const rows = await database.query<{ key: string; at: Date; value: Json }>(
    `SELECT left(day::text, length($3)) AS key, max(reported_at) AS at,
       jsonb_agg(jsonb_build_object('product_code', product_code, 'product_name', product_name, 'queries', queries,
         'used_bytes', used_bytes, 'allocation', allocation, 'extra', extra) ORDER BY product_code COLLATE "C")
       FILTER (WHERE product_code IS NOT NULL) AS value
     FROM threatweir.usage_current WHERE account = $1 AND username ${username === null ? 'IS NULL' : '= $5'} AND period = $2
       AND day BETWEEN left($3 || '-01', 10)::date AND left($4 || '-01', 10)::date GROUP BY day`,
    [account, period, from, to, ...(username === null ? [] : [username])],
  );
  return rows.map(({ key, at, value }) => ({
    key,
    digest: contentDigest({ value: value ?? [] }),
    at: at.toISOString(),
    published: true,
  }));
}

/**
 * Returns the account's earliest day, which a backfill may have put before `first`, and the first day of its oldest month that is
 * not closed. A month that lacks its first days cannot be closed, so it counts only until another month has been.
 */
export async function storedSpan(
  database: Database,
  account: string,
  first: string,
  today: string,
): Promise<{ earliest: string; open: string }> {
  const [oldest] = await database.query<{ day: string | null }>(
    "SELECT min(day) AS day FROM threatweir.usage_snapshots WHERE account = $1 AND period = 'day'",
    [account],
  );
  const earliest = earlier(first, oldest?.day ?? first);
  const months = periodsBetween(monthOf(earliest), monthOf(today));
  const closed = await database.query<{ month: string }>(
    `SELECT month FROM unnest($2::text[]) AS wanted (month),
       LATERAL (SELECT FROM threatweir.billing_statements WHERE account = $1 AND month = wanted.month LIMIT 1) AS statement`,
    [account, months],
  );
  const open = months.find(
    (month) => closed.length === 0 || (firstDayOf(month) >= earliest && !closed.some((row) => row.month === month)),
  );
  return { earliest, open: open ? later(earliest, firstDayOf(open)) : today };
}
