import type { ColumnType } from '../records/columns.js';
import type { View, Views } from './view.js';

const PERIOD = 'account, period, day, username';

/** A snapshot counts only once all its rows are stored, so that it replaces the last one whole. */
const wholeSnapshots: View = (sql) => `SELECT * FROM (
      SELECT *, count(*) OVER (PARTITION BY ${PERIOD}, reported_at) AS stored_rows FROM ${sql.relation('usage_snapshots')}
    ) AS counted WHERE stored_rows = snapshot_rows`;

function figures(period: 'day' | 'month', of: 'company' | 'user'): View {
  const subject = `${period === 'day' ? 'day' : 'day AS month'}${of === 'user' ? ', username' : ''}`;
  return (sql) => `SELECT account, ${subject}, product_code, product_name, queries, used_bytes, allocation, observed_at
FROM ${sql.relation('usage_current')} WHERE period = '${period}' AND username IS ${of === 'user' ? 'NOT ' : ''}NULL AND product_code IS NOT NULL`;
}

/** The entries of some types, with a column for each of these members of their data. */
function entries(types: string[], members: Record<string, ColumnType>, more = ''): View {
  return (sql) => `SELECT account,${more}
  ${Object.entries(members)
    .map(([name, type]) => `${sql.member('data', name, type)} AS ${sql.quote(name)},`)
    .join('\n  ')}
  reported_at
FROM ${sql.relation('account_state')} AS state WHERE state.type IN (${types.map((type) => `'${type}'`).join(', ')})`;
}

const STAMPS = { created_at: 'time', updated_at: 'time' } as const;
const DATES = { start_date: 'date', end_date: 'date' } as const;

export const USAGE_VIEWS: Views = {
  /** The latest snapshot of each period. */
  usage_current: (sql) => `SELECT ${PERIOD}, product_code, product_name, queries, used_bytes, allocation, extra,
  reported_at, observed_at, event_id, raw_ref
FROM (
  SELECT *, max(reported_at) OVER (PARTITION BY ${PERIOD}) AS latest
  FROM (
    ${wholeSnapshots(sql)}
  ) AS whole
) AS ranked
WHERE reported_at = latest`,

  usage_daily: figures('day', 'company'),
  user_usage_daily: figures('day', 'user'),
  usage_monthly: figures('month', 'company'),
  user_usage_monthly: figures('month', 'user'),

  /**
   * Each daily figure when it was first reported, and each time that it changed. A product that went is zero. Each row is used
   * twice: as a figure of its own snapshot, and as the previous figure of the next.
   */
  usage_revisions(sql) {
    const both = (name: string, value = name): string =>
      `max(CASE WHEN ahead = 0 THEN ${value} END) AS ${name}, max(CASE WHEN ahead = 1 THEN ${value} END) AS previous_${name}`;
    const ofSnapshot = (name: string): string =>
      `min(min(CASE WHEN ahead = 0 THEN ${name} END)) OVER (PARTITION BY account, day, username, place + ahead) AS ${name}`;
    return `SELECT account, day, username, product_code, coalesce(queries, 0) AS queries,
  CASE WHEN queries IS NULL THEN 0 ELSE used_bytes END AS used_bytes, previous_queries, previous_used_bytes, reported_at, observed_at
FROM (
  SELECT account, day, username, product_code,
    ${[both('queries'), both('used_bytes'), both('allocation', `CAST(allocation AS ${sql.types.text})`)].join(',\n    ')},
    ${['reported_at', 'observed_at'].map(ofSnapshot).join(',\n    ')}
  FROM (
    SELECT *, dense_rank() OVER (PARTITION BY account, day, username ORDER BY reported_at) AS place FROM (
    ${wholeSnapshots(sql)}
    ) AS whole WHERE period = 'day'
  ) AS numbered CROSS JOIN (VALUES (0), (1)) AS uses (ahead)
  GROUP BY account, day, username, place + ahead, product_code
) AS pairs
WHERE product_code IS NOT NULL AND reported_at IS NOT NULL
  AND (${['queries', 'used_bytes', 'allocation'].map((name) => `${name} IS DISTINCT FROM previous_${name}`).join('\n    OR ')})`;
  },

  /** The latest form of each entry that has not gone. */
  account_state: (sql) => `SELECT account, type, key, data, reported_at
FROM (
  SELECT *, row_number() OVER (PARTITION BY type, account, key ORDER BY reported_at DESC) AS place FROM ${sql.relation('account_changes')}
) AS ranked
WHERE place = 1 AND data IS NOT NULL`,

  account_company: entries(['company'], { name: 'text', user_count: 'integer' }),
  account_users: entries(['users'], {
    username: 'text',
    email_addresses: 'json',
    description: 'text',
    enabled: 'boolean',
    ...STAMPS,
  }),
  account_licences: entries(['licences'], {
    ...{ strain: 'text', id: 'integer', type: 'text', products: 'json', limit_type: 'text', is_unlimited: 'boolean' },
    ...{ limit: 'integer', available_limit: 'integer', ...DATES, ...STAMPS },
  }),
  account_limits: entries(['limits'], {
    ...{ id: 'integer', strain: 'text', license_id: 'integer', is_unlimited: 'boolean', limit: 'integer', usernames: 'json' },
    ...STAMPS,
  }),
  account_alerts: entries(['alerts'], { product_id: 'text', emails: 'json', thresholds: 'json', enabled: 'boolean' }),
  usage_quotas: entries(
    ['quotas', 'company_quotas'],
    {
      ...{ products: 'json', users: 'json', limit_type: 'text', limit: 'integer', limit_size: 'json', limit_exceeded: 'boolean' },
      ...{ ...DATES, free_flex: 'json', limit_size_per_file: 'json', entitlements: 'json', allocation: 'json' },
    },
    " type = 'company_quotas' AS company, key,",
  ),
  usage_date_ranges: entries(
    ['date_ranges', 'company_date_ranges'],
    { ...DATES, products: 'json', count: 'integer', used_bytes: 'integer' },
    " type = 'company_date_ranges' AS company,",
  ),
  usage_rule_sets: entries(['rule_sets'], { product: 'text', number_of_active_rulesets: 'integer' }),
};
