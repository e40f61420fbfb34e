import type { Sql } from '../backends/database/database.js';
import { firstDayOf, lastDayOf } from '../core/calendar.js';
import { groupBy } from '../core/collections.js';
import type { Json } from '../core/json.js';
import { figuresStream, forbiddenCursor, rosterCursor, rosterStream, USAGE_SOURCE } from '../sources/usage-streams.js';
import type { Quantities } from './lines.js';

/** A user's name, or null for the company. */
export type Subject = string | null;

export interface Use extends Quantities {
  day: string;
  username: Subject;
  product: string;
}

/** A month as it was last reported. */
export interface MonthUsage {
  month: string;
  daily: Use[];
  monthly: Use[];
  /** Names by code, where the service gives them. */
  products: Record<string, string>;
  /** The days that have been reported, with or without usage. */
  days: Map<Subject, Set<string>>;
  /** Those whose figure for the whole month has been reported. */
  months: Set<Subject>;
}

/** Whose figures are expected, and the Unix second up to which each has been read. Undefined until the users are listed. */
export type Coverage = Map<Subject, number> | undefined;

export async function readMonthUsage(sql: Sql, account: string, month: string): Promise<MonthUsage> {
  const rows = await sql.query<Omit<Use, 'product'> & { product: string | null; product_name: string | null; period: string }>(
    `SELECT period, day, username, product_code AS product, product_name, queries, used_bytes
     FROM threatweir.usage_current WHERE account = $1 AND day BETWEEN $2 AND $3`,
    [account, firstDayOf(month), lastDayOf(month)],
  );
  const [daily = [], monthly = []] = ['day', 'month'].map((wanted) => rows.filter(({ period }) => period === wanted));
  const uses = (all: typeof rows): Use[] =>
    all.flatMap(({ day, username, product, queries, used_bytes }) =>
      product === null ? [] : { day, username, product, queries, used_bytes },
    );
  const bySubject = [...groupBy(daily, ({ username }) => username)];
  return {
    month,
    daily: uses(daily),
    monthly: uses(monthly),
    products: Object.fromEntries(
      rows.flatMap(({ product, product_name }) => (product && product_name ? [[product, product_name]] : [])),
    ),
    days: new Map(bySubject.map(([subject, own]) => [subject, new Set(own.map(({ day }) => day))])),
    months: new Set(monthly.map(({ username }) => username)),
  };
}

/** It only ever grows, so while it stays the same a month has not been restated. */
export async function countUsageEvents(sql: Sql, account: string, month: string): Promise<number> {
  const [counted] = await sql.query<{ count: number }>(
    "SELECT count(*) FROM threatweir.usage_snapshots WHERE account = $1 AND period = 'day' AND day BETWEEN $2 AND $3",
    [account, firstDayOf(month), lastDayOf(month)],
  );
  return counted?.count ?? 0;
}

export async function readCoverage(sql: Sql, account: string): Promise<Coverage> {
  const [roster, company] = [rosterStream(account), figuresStream(account, null)];
  const rows = await sql.query<{ stream: string; position: Date | null; cursor: Json }>(
    'SELECT stream, position, CASE WHEN stream = ANY ($2) THEN cursor END AS cursor FROM threatweir.streams WHERE source = $1',
    [USAGE_SOURCE, [roster, company]],
  );
  const streams = new Map(rows.map((row) => [row.stream, row]));
  const users = rosterCursor.safeParse(streams.get(roster)?.cursor).data?.users;
  if (!users) return undefined;
  const subjects = forbiddenCursor.safeParse(streams.get(company)?.cursor).success ? users : [null, ...users];
  return new Map(
    subjects.map((subject) => [subject, (streams.get(figuresStream(account, subject))?.position?.getTime() ?? 0) / 1000]),
  );
}
