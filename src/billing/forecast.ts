import { splitProduct, type DateRangeUsage, type Quota } from '../api/cloud/usage-documents.js';
import type { Sql } from '../backends/database/database.js';
import { addDays, dayOf, earlier, firstDayOf, lastDayOf, later, monthOf, startOf } from '../core/calendar.js';
import { sum } from '../core/collections.js';
import { DAY } from '../core/time.js';
import { byKeys } from './lines.js';
import { readCoverage, type Subject, type Use } from './month-usage.js';
import { covers } from './rate-card.js';

export interface Forecast {
  account: string;
  /** Tells quotas of the same products apart. */
  quota: string;
  products: string;
  users: number;
  period: 'daily' | 'monthly' | 'total';
  unit: 'queries' | 'bytes';
  limit: number | null;
  used: number;
  remaining: number | null;
  per_day: number;
  /** The day on which the quota runs out, or null if it lasts until `ends`. */
  runs_out: string | null;
  /** The last day of the quota's current period. */
  ends: string | null;
  /** True if some of the quota's users or days have not been read, so that `used` may be too low. */
  partial: boolean;
}

/** The current rate of use is the mean of this many whole days. */
const RATE_DAYS = 7;
const HORIZON_DAYS = 36_500;

const BYTES = new Map(Object.entries({ byte: 1, bytes: 1, b: 1, kb: 1e3, mb: 1e6, gb: 1e9, tb: 1e12 }));
const bytesOf = (size: Quota['limit_size']): number => (size ? size.value * (BYTES.get(size.unit.toLowerCase()) ?? NaN) : 0);

const codesOf = (products: string[]): string[] =>
  [...new Set(products.map((product) => splitProduct(product).product_code))].sort();
const datesOf = (dated: Pick<Quota, 'start_date' | 'end_date'>): { from?: string; to?: string } => ({
  from: dated.start_date ?? undefined,
  to: dated.end_date ?? undefined,
});

const periodOf = ({ limit_type }: Quota): Forecast['period'] =>
  (['daily', 'monthly'] as const).find((period) => period === limit_type?.toLowerCase()) ?? 'total';

/** Finds the service's own usage total for a quota that is never renewed. */
const rangeOf = (quota: Quota, ranges: DateRangeUsage[]): DateRangeUsage | undefined =>
  ranges.find(
    (range) => range.start_date === quota.start_date && String(codesOf(range.products)) === String(codesOf(quota.products)),
  );

/** Returns a quota's limits on queries, bytes or both. A null `limit` means unlimited, or that its unit is unknown. */
function limitsOf({ limit, limit_size, free_flex }: Quota, today: string): Pick<Forecast, 'unit' | 'limit'>[] {
  const bytes = bytesOf(limit_size) + (free_flex && covers(datesOf(free_flex), today) ? bytesOf(free_flex.limit_size) : 0);
  const sized: Pick<Forecast, 'unit' | 'limit'>[] = limit_size
    ? [{ unit: 'bytes', limit: Number.isNaN(bytes) ? null : Math.round(bytes) }]
    : [];
  return limit_size && !limit
    ? sized
    : [{ unit: 'queries', limit: limit === null || limit < 0 ? null : Number(limit) }, ...sized];
}

interface ForecastInputs {
  /** The service's time when the usage figures were last read. */
  now: number;
  /** The first day that has been read. */
  since: string;
  subjects: Set<Subject>;
  uses: Use[];
  /** The service's own sums for this month. */
  month: Use[];
  ranges: DateRangeUsage[];
}

function forecastsOf(
  quota: Quota,
  { now, since, subjects, uses, month, ranges }: ForecastInputs,
): Omit<Forecast, 'account' | 'quota'>[] {
  const today = dayOf(now);
  const products = codesOf(quota.products);
  const period = periodOf(quota);
  const { from, ends } = {
    daily: { from: today, ends: today },
    monthly: { from: firstDayOf(monthOf(today)), ends: earlier(lastDayOf(monthOf(today)), quota.end_date ?? '9999') },
    total: { from: quota.start_date, ends: quota.end_date },
  }[period];
  const isRead = quota.users.length > 0 && quota.users.every((user) => subjects.has(user));
  // The company's figures stand in for users who are not named or not read.
  const users = new Set<Subject>(!isRead && subjects.has(null) ? [null] : quota.users.length > 0 ? quota.users : subjects);
  const countsForQuota = ({ username, product }: Use): boolean => users.has(username) && products.includes(product);
  const quotaUses = uses.filter(countsForQuota);
  const range = period === 'total' && rangeOf(quota, ranges);
  const rateFrom = later(since, addDays(today, -RATE_DAYS));

  return limitsOf(quota, today).map(({ unit, limit }) => {
    const total = (some: Use[]): number => sum(some.map((use) => Number(unit === 'bytes' ? use.used_bytes : use.queries)));
    const between = (first: string, last: string): number => total(quotaUses.filter(({ day }) => day >= first && day <= last));
    const summed = period === 'monthly' ? total(month.filter(countsForQuota)) : between(from ?? '', today);
    const used = range ? Number(unit === 'bytes' ? range.used_bytes : range.count) : summed;
    const perDay =
      rateFrom < today
        ? between(rateFrom, addDays(today, -1)) / ((startOf(today) - startOf(rateFrom)) / DAY)
        : between(today, today) / Math.max(1 / 24, (now - startOf(today)) / DAY);
    const remaining = limit === null ? null : Math.max(0, limit - used);
    const daysLeft = quota.limit_exceeded || remaining === 0 ? 0 : (remaining ?? Infinity) / perDay;
    const day = daysLeft < HORIZON_DAYS ? dayOf(Math.floor(now + daysLeft * DAY)) : null;
    const runs_out = day && day <= (ends ?? day) ? day : null;
    return {
      products: products.join(' '),
      users: quota.users.length,
      period,
      unit,
      limit,
      used,
      remaining,
      per_day: Math.round(perDay),
      runs_out,
      ends: ends ?? null,
      partial: !range && ((!isRead && !subjects.has(null)) || (period === 'total' && (from ?? '') < since)),
    };
  });
}

/** Forecasts each quota that is in force, as of the last poll. */
export async function readForecast(sql: Sql, account: string): Promise<Forecast[]> {
  const { now, subjects } = await readCoverage(sql, account);
  if (now === 0) return [];
  const state = await sql.query<{ type: string; key: string; data: unknown }>(
    "SELECT type, key, data FROM threatweir.account_state WHERE account = $1 AND type IN ('quotas', 'company_quotas', 'date_ranges', 'company_date_ranges')",
    [account],
  );
  const prefix = state.some(({ type }) => type === 'company_quotas') ? 'company_' : '';
  const entries = <T>(type: string): { key: string; data: T }[] =>
    state.filter((row) => row.type === prefix + type) as { key: string; data: T }[];
  const today = dayOf(now);
  const quotas = entries<Quota>('quotas').filter(({ data }) => covers(datesOf(data), today));
  const ranges = entries<DateRangeUsage>('date_ranges').map(({ data }) => data);
  const recent = addDays(today, -RATE_DAYS);
  // Older days matter only to a quota that is never renewed and has no figure of its own.
  const unsummed = quotas.filter(({ data }) => periodOf(data) === 'total' && !rangeOf(data, ranges));
  const from = unsummed.reduce((first, { data }) => earlier(first, data.start_date ?? '1970-01-01'), recent);
  const read = (period: string, first: string): Promise<Use[]> =>
    sql.query(
      `SELECT day, username, product_code AS product, queries, used_bytes FROM threatweir.usage_current
       WHERE account = $1 AND period = $2 AND day >= $3`,
      [account, period, first],
    );
  const uses = await read('day', from);
  const since = uses.reduce((first, { day }) => earlier(first, day), today);
  const inputs = { now, since, subjects, uses, month: await read('month', firstDayOf(monthOf(today))), ranges };
  return quotas
    .flatMap(({ key, data }) => forecastsOf(data, inputs).map((forecast) => ({ account, quota: key.slice(-8), ...forecast })))
    .sort(byKeys('runs_out', 'products', 'quota'));
}
