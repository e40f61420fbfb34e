import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { populateAccount } from '../../../src/simulator/populate.js';
import { keysIn } from '../../support/backends.js';
import { at, deployUsage, whole } from '../../support/billing.js';
import { ask } from '../../support/http.js';

const ann = whole('ann');
const DAILY = 'SELECT day, product_code, queries, used_bytes FROM user_usage_daily ORDER BY 1, 2';

test('a restated day replaces the last one whole, each change is on record, and an unchanged one adds nothing', async () => {
  const { usage, clock, runOnce, sql, lake, withBackends } = await deployUsage({
    now: '2026-03-10T12:00',
    start: '2026-03-08',
    users: ['ann'],
  });
  const stored = async () => [
    await lake('usage', 'SELECT count(*) FROM lake'),
    await withBackends(({ objects }) => keysIn(objects, 'raw/')),
  ];
  const exact = { 'TCA-0001 P': { queries: 100 }, 'TCA-0002': { queries: 7, bytes: 2 ** 40 } };
  usage.restate('2026-03-09', ann, exact);
  usage.restate('2026-03-10', ann, { 'TCA-0001 P': { queries: 1 } });
  await runOnce();
  const before = await stored();
  await runOnce();
  expect(await stored()).toEqual(before);

  clock.advance(3 * 86_400);
  usage.restate('2026-03-09', ann, { 'TCA-0001 P': { queries: 120 } });
  usage.restate('2026-03-10', ann, {});
  await runOnce();
  expect(await sql(DAILY)).toEqual([{ day: '2026-03-09', product_code: 'TCA-0001', queries: 120, used_bytes: null }]);
  expect(await sql('SELECT account, day, queries FROM usage_daily')).toEqual([
    { account: 'default', day: '2026-03-09', queries: 120 },
  ]);

  usage.restate('2026-03-09', ann, exact);
  await runOnce();
  const revisions = await sql(
    "SELECT product_code, queries FROM usage_revisions WHERE username = $1 AND day = '2026-03-09' ORDER BY observed_at, 1",
    [ann],
  );
  expect(revisions.map(({ product_code, queries }) => `${product_code.at(-1)}=${queries}`).join(' ')).toBe(
    '1=100 2=7 1=120 2=0 1=100 2=7',
  );
  const inLake = `SELECT queries::int AS queries FROM lake WHERE username = '${ann}' AND day = '2026-03-09' ORDER BY reported_at, product_code`;
  expect((await lake('usage', inLake)).map(({ queries }) => queries)).toEqual([100, 7, 120, 100, 7]);
  expect(await sql('SELECT month, sum(queries)::int AS queries FROM user_usage_monthly GROUP BY 1')).toEqual([
    { month: '2026-03-01', queries: 107 },
  ]);
});

test('an answer that is an error, or is not about the days asked for, changes nothing, and a refused day is asked for again', async () => {
  const { usage, faults, clock, config, runOnce, command, sql } = await deployUsage({
    now: '2026-03-10T12:00',
    start: '2026-03-09',
    users: ['ann'],
    cloud: { retries: 0 },
  });
  usage.restate('2026-03-09', ann, { P: { queries: 5 } });
  await runOnce();
  const before = await sql(DAILY);
  const bad = (date) =>
    JSON.stringify({ root: { usage_reports: [{ date, usage_report: [{ product: 'P', number_of_queries: 'many' }] }] } });
  for (const [fault, status] of [
    [{ body: '{"root": {}}' }, 1],
    [{ body: '<html>maintenance</html>' }, 1],
    [{ damage: 'truncate' }, 1],
    [{ body: '{"errors": [{"message": "Rate limit exceeded"}]}' }, 1],
    [{ body: bad('2026-03-09') }, 0],
    [{ body: bad('someday') }, 0],
  ]) {
    faults.add({ path: 'user=u%2Fexample%2Fann', ...fault });
    expect((await command(['run', '--once'])).status, JSON.stringify(fault)).toBe(status);
    expect(await sql(DAILY)).toEqual(before);
  }
  expect(await sql('SELECT source FROM dead_letters')).toEqual([{ source: 'usage' }, { source: 'usage' }]);

  // The day is still refused when it leaves the days that every poll rereads, so it must be asked for again after that.
  config.sources.usage.reread = '1d';
  clock.advance(3 * 86_400);
  usage.restate('2026-03-09', ann, { P: { queries: -1 } });
  await runOnce();
  usage.restate('2026-03-09', ann, { P: { queries: 6 } });
  await runOnce();
  expect(await sql(DAILY)).toMatchObject([{ day: '2026-03-09', queries: 6 }]);
});

test('XML gives the same figures and quotas as JSON, and two contracts share a database', async () => {
  const when = { now: '2026-03-10T12:00', start: '2026-03-01' };
  const [first, second] = [await deployUsage(when), await deployUsage(when)];
  Object.assign(second.config.cloud, { account: 'second', format: 'xml' });
  // An embedded database belongs to one data_dir, so only Postgres can be shared.
  Object.assign(second.config.postgres ?? {}, first.config.postgres);
  for (const { simulator, runOnce } of [first, second]) {
    populateAccount(simulator);
    await runOnce();
  }
  for (const view of [
    'usage_daily',
    'user_usage_daily',
    'usage_monthly',
    'usage_quotas',
    'usage_date_ranges',
    'usage_rule_sets',
  ]) {
    const select = `SELECT to_jsonb(${view}) - 'account' - 'observed_at' - 'reported_at' AS row FROM ${view} WHERE account = $1 ORDER BY 1`;
    const rows = await first.sql(select, ['default']);
    expect(rows.length, view).toBeGreaterThan(0);
    expect(await second.sql(select, ['second'])).toEqual(rows);
  }
});

test('an account that may not read company figures gets its own, and can close its month', async () => {
  const { usage, management, runOnce, rows, sql, close } = await deployUsage({
    now: '2026-03-02T12:00',
    start: '2026-02-01',
    users: ['ann'],
  });
  management.administrator = false;
  usage.restate('2026-02-09', 'simulated', { P: { queries: 5 } });
  await runOnce();
  expect(await sql('SELECT username, queries FROM user_usage_daily')).toEqual([{ username: 'simulated', queries: 5 }]);
  expect((await rows('status')).find(({ name }) => name === 'default/company')).toMatchObject({
    state: 'warning',
    detail: expect.stringContaining('may not read'),
  });
  expect(await close('2026-02')).toMatchObject([{ number: '2026-02-001', customer: '(unassigned)', total: null }]);
});

test('listed users are read without the management API, and one that fails stops neither the others nor is billed around', async () => {
  const { usage, cloud, command, sql } = await deployUsage({
    now: '2026-03-02T12:00',
    start: '2026-02-01',
    users: ['ann', 'bob'],
    source: { users: [ann, 'nobody'] },
  });
  usage.restate('2026-02-09', ann, { P: { queries: 5 } });
  expect(await command(['run', '--once'])).toMatchObject({ status: 1, stdout: expect.stringContaining('default/user/nobody') });
  expect(await sql(DAILY)).toHaveLength(1);
  expect(cloud.requests.filter(({ url }) => /management|bob/.test(url))).toEqual([]);
  expect(await command(['billing', 'close', '--month', '2026-02'])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('for nobody: 2026-02-01 to 2026-02-28'),
  });
});

test('the account is kept as state and as changes, through all pages, without passwords', async () => {
  const users = Array.from({ length: 85 }, (_, index) => `person${index}`);
  const { simulator, management, config, runOnce, sql, lake, withBackends } = await deployUsage({
    now: '2026-03-10T12:00',
    users,
  });
  config.sources = { account: {} };
  populateAccount(simulator);
  Object.assign(management.users.get(whole('person3')), { password: 'should-not-be-listed' });
  await runOnce();
  expect(await sql('SELECT name, user_count, (SELECT count(*) FROM account_users) AS listed FROM account_company')).toEqual([
    { name: 'example', user_count: 92, listed: 92 },
  ]);
  expect(await sql('SELECT strain, id, "limit" FROM account_licences ORDER BY 1')).toEqual([
    { strain: 'BUNDLE', id: 1, limit: 5000 },
    { strain: 'PRODUCTS', id: 1, limit: 220_000 },
  ]);
  expect(await sql('SELECT license_id, product_id, thresholds FROM account_limits, account_alerts')).toEqual([
    { license_id: 1, product_id: 'TCA-0101', thresholds: [80, 100] },
  ]);
  const [{ since }] = await sql('SELECT max(reported_at) AS since FROM account_changes');

  management.limits.clear();
  management.users.get(whole('person80')).enabled = false;
  await runOnce();
  await runOnce();
  expect(
    await sql("SELECT type, key, data -> 'enabled' AS enabled FROM account_changes WHERE reported_at > $1 ORDER BY 1", [since]),
  ).toEqual([
    { type: 'limits', key: 'PRODUCTS/1', enabled: null },
    { type: 'users', key: whole('person80'), enabled: false },
  ]);
  expect(await sql('SELECT * FROM account_limits')).toEqual([]);
  expect(await lake('account_changes', 'SELECT count(*)::int AS count FROM lake')).toEqual([{ count: 99 }]);
  const archive = await withBackends(async ({ objects }) =>
    Promise.all((await keysIn(objects, 'raw/')).map(async (key) => gunzipSync(await objects.get(key)))),
  );
  expect(archive.join()).toContain('person3');
  expect(archive.join()).not.toContain('should-not-be-listed');
});

test('the forecast says when each quota runs out, as a command and as metrics', async () => {
  const { usage, runOnce, rows, run } = await deployUsage({
    now: '2026-03-11T00:00',
    start: '2026-03-01',
    users: ['ann', 'bob'],
  });
  for (let day = 1; day <= 10; day++) {
    usage.restate(`2026-03-${String(day).padStart(2, '0')}`, ann, {
      'TCA-0101 A': { queries: 100 },
      'TCA-0201 B': { queries: 1, bytes: 1e9 },
    });
  }
  usage.restate('2026-03-05', whole('bob'), { 'TCA-0101 A': { queries: 9999 } });
  const dates = { start_date: '2026-01-01', end_date: '2026-12-31' };
  usage.restate('2026-01-15', ann, { 'TCA-0201 B': { queries: 1, bytes: 5e9 } });
  usage.quotas.push(
    { limit_type: 'monthly', limit: 1550, products: ['TCA-0101 A'], users: [ann] },
    { limit_type: 'daily', limit: 500, products: ['TCA-0101'], users: [ann] },
    { limit_type: 'total', limit_size: { value: 45, unit: 'GB' }, products: ['TCA-0201 B'], users: [ann], ...dates },
    { limit_type: 'total', limit: 1, products: ['TCA-0101 A'], users: [ann], start_date: '2025-01-01', end_date: '2025-12-31' },
  );
  await runOnce();
  expect(await rows('billing', 'forecast')).toMatchObject([
    { period: 'monthly', unit: 'queries', used: 1000, remaining: 550, per_day: 100, runs_out: '2026-03-16', ends: '2026-03-31' },
    { period: 'total', unit: 'bytes', used: 15e9, remaining: 30e9, runs_out: '2026-04-10' },
    { period: 'daily', used: 0, remaining: 500, runs_out: null },
  ]);
  const { url } = await run();
  const metrics = async () => (await ask(`${url}/metrics`)).text();
  await expect.poll(metrics).toMatch(/threatweir_quota_spent_total\{group="usage"\} [1-9]/);
  expect(await metrics()).toMatch(/threatweir_quota_remaining\{.*period="monthly".*\} 550\n/);
  expect(await metrics()).toMatch(new RegExp(`quota_runs_out_seconds\\{.*"monthly".*\\} ${at('2026-03-16T00:00')}\n`));
});

test("usage that was first read while the service's clock was far ahead begins again", async () => {
  const { usage, clock, runOnce, sql } = await deployUsage({ now: '2026-09-10T12:00', start: '3d', users: ['ann'] });
  await runOnce();
  clock.freeze(at('2026-03-10T12:00'));
  usage.restate('2026-03-08', ann, { 'TCA-0001 P': { queries: 100 } });
  await runOnce();
  expect(await sql(DAILY)).toMatchObject([{ queries: 100 }]);
});
