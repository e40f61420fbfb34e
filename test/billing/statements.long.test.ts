import { expect, test } from 'vitest';
import { at, deployUsage, whole } from '../support/billing.js';

const [ann, bob, eve] = ['ann', 'bob', 'eve'].map(whole);
const HOSTILE = '=cmd|"/c", <img src=x>';
const card = {
  currency: 'EUR',
  prices: [{ product: 'P', price: '0.10' }],
  customers: [
    { name: HOSTILE, users: [ann] },
    { name: 'Bobco', users: [bob], minimum_fee: 20 },
  ],
};

const brief = (rows) =>
  rows.map((row) => [row.customer === HOSTILE ? 'A' : row.customer, row.charge, row.corrects, row.queries, row.amount]);

test('a closed month prints the same for ever, and its restatements are corrected once, under its own card', async () => {
  const deployment = await deployUsage({ now: '2026-01-31T23:00', start: '2026-01-01', users: ['ann', 'bob', 'eve'], card });
  const { usage, clock, runOnce, command, report, close, setCard, sql, lake } = deployment;
  const printed = (format, env) =>
    command(['billing', 'report', '--month', '2026-01', '--by', 'day', '--format', format], { env });
  usage.restate('2026-01-05', ann, { P: { queries: 100 }, Q: { queries: 3 } });
  usage.restate('2026-01-05', bob, { P: { queries: 50 } });
  usage.restate('2026-01-06', eve, { P: { queries: 10 } });
  usage.restate('2026-01-07', null, { P: { queries: 4 } });
  usage.monthlyExtras.set(`2026-01 ${bob}`, { P: { queries: 2 } });
  await runOnce();
  expect(await command(['billing', 'close', '--month', '2026-01'])).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/not yet final.*2026-01-31/),
  });

  clock.freeze(at('2026-02-01T01:00'));
  await runOnce();
  expect(brief(await report('2026-01'))).toEqual([
    ['A', 'unpriced', null, 3, null],
    ['A', 'usage', null, 100, '10.00'],
    ['Bobco', 'minimum_fee', null, 0, '15.00'],
    ['Bobco', 'usage', null, 50, '5.00'],
    ['(unassigned)', 'usage', null, 10, '1.00'],
    ['(unattributed)', 'unattributed', null, 4, null],
  ]);
  const [first, second] = await Promise.all([close('2026-01'), close('2026-01')]);
  expect(first.map(({ number, total }) => `${number} ${total}`)).toEqual([
    '2026-01-001 10.00',
    '2026-01-002 20.00',
    '2026-01-003 1.00',
    '2026-01-004 null',
  ]);
  expect(second).toEqual(first);
  const frozen = [await printed('html'), await printed('csv'), await printed('focus')];
  expect(frozen[0].stdout).toMatch(/daily sums of P for u\/example\/bob disagree with the monthly figure, by -2 queries/);
  expect(frozen[0].stdout).not.toContain('<img');
  expect(frozen[1].stdout).toContain(`,"'=cmd|""/c"", <img src=x>",`);

  setCard({ ...card, prices: [{ product: 'P', price: 7 }], customers: card.customers.slice(1) });
  usage.restate('2026-01-05', ann, { P: { queries: 50 }, Q: { queries: 3 } });
  usage.restate('2026-01-05', bob, { P: { queries: 230 } });
  clock.freeze(at('2026-03-01T01:00'));
  await runOnce();
  const corrected = [
    ['A', 'usage', '2026-01', -50, '-5.00'],
    ['Bobco', 'minimum_fee', null, 0, '20.00'],
    ['Bobco', 'minimum_fee', '2026-01', 0, '-15.00'],
    ['Bobco', 'usage', '2026-01', 180, '18.00'],
  ];
  expect(brief(await report('2026-02'))).toEqual(corrected);
  expect((await command(['billing', 'report', '--month', '2026-02', '--format', 'csv'])).stdout).toContain(',-50,,-5.00,EUR');
  await close('2026-02');
  expect(brief(await report('2026-03'))).toEqual([['Bobco', 'minimum_fee', null, 0, '20.00']]);

  await runOnce();
  await sql('DELETE FROM billing_statements');
  expect(await printed('csv')).toMatchObject({ status: 1, stderr: expect.stringContaining('billing close --month 2026-01') });
  await close('2026-01');
  const zone = { TZ: 'Pacific/Kiritimati', LANG: 'de_DE.UTF-8' };
  expect([await printed('html', zone), await printed('csv', zone), await printed('focus', zone)]).toEqual(frozen);
  await runOnce();
  expect(await lake('billing_statements', "SELECT count(*)::int AS count FROM lake WHERE month = '2026-01'")).toEqual([
    { count: 4 },
  ]);

  for (const format of ['table', 'json', 'csv', 'html', 'focus']) {
    const { stdout, stderr } = await command([
      'billing',
      'report',
      '--month',
      '2026-01',
      '--customer',
      'Bobco',
      '--by',
      'user',
      '--format',
      format,
    ]);
    expect(stdout).toContain(bob);
    expect(stdout + stderr).not.toMatch(/example\/(ann|eve)|cmd|unassigned|unattributed/);
  }
});

test('without a rate card a month shows quantities, says which days are missing, and can be closed', async () => {
  const { usage, runOnce, command, report, close } = await deployUsage({
    now: '2026-03-01T01:00',
    start: '2026-01-20',
    users: ['ann'],
  });
  usage.restate('2026-02-05', ann, { P: { queries: 100, bytes: 7 } });
  expect(await command(['migrate'])).toMatchObject({ status: 0 });
  expect(await command(['billing', 'close', '--month', '2026-02'])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('incomplete'),
  });
  await runOnce();
  expect((await command(['billing', 'report', '--month', '2026-01'])).stdout).toMatch(
    /missing.*the company: 2026-01-01 to 2026-01-19/,
  );
  await close('2026-02');
  expect(await report('2026-02', '--by', 'user')).toMatchObject([
    { status: 'closed', username: ann, queries: 100, used_bytes: 7, amount: null },
  ]);
  usage.restate('2026-02-05', ann, { P: { queries: 90, bytes: 7 } });
  await runOnce();
  expect((await report('2026-03')).filter(({ corrects }) => corrects)).toMatchObject([{ queries: -10, amount: null }]);
  for (const args of [
    ['--month', '2026-13'],
    ['--month', '2026-02', '--customer', 'nobody'],
  ])
    expect(await command(['billing', 'report', ...args])).toMatchObject({ status: 2 });
});

test('a month is not closed on a day that was refused, without a user of the card, or before the users are listed', async () => {
  const deployment = await deployUsage({
    now: '2026-01-31T01:00',
    start: '2026-01-02',
    users: ['ann'],
    card,
    cloud: { retries: 0 },
  });
  const { usage, management, clock, config, faults, runOnce, command, close } = deployment;
  const refusal = async () => (
    await command(['run', '--once']),
    (await command(['billing', 'close', '--month', '2026-01'])).stderr
  );
  usage.restate('2026-01-31', ann, { P: { queries: 5 } });
  await runOnce();
  clock.freeze(at('2026-02-01T01:00'));
  usage.restate('2026-01-31', ann, { P: { queries: 5000 }, Q: { queries: -1 } });
  faults.add({ path: '/management/users', status: 500, times: 3 });
  const reasons = await refusal();
  expect(reasons).toContain(`${ann}: 2026-01-01, 2026-01-31`);
  expect(reasons).toContain(`${bob} (not among the users that are read)`);

  usage.restate('2026-01-31', ann, { P: { queries: 5000 } });
  config.sources.usage.reread = '40d';
  deployment.setCard({ ...card, customers: card.customers.slice(0, 1) });
  expect(await refusal()).toContain('The users have not been listed');
  faults.clear();
  management.addUser('bob');
  await runOnce();
  expect(await close('2026-01')).toMatchObject([{ total: '500.00' }]);
});

test('days that the database has lost are not credited, and a restatement is corrected once they are back', async () => {
  const deployment = await deployUsage({ now: '2026-02-01T01:00', start: '2026-01-01', users: ['ann', 'bob'], card });
  const { usage, config, runOnce, command, report, close, sql } = deployment;
  usage.restate('2026-01-02', ann, { P: { queries: 700 } });
  await runOnce();
  await close('2026-01');
  await sql('TRUNCATE usage_snapshots, streams');
  usage.restate('2026-01-02', ann, { P: { queries: 100 } });
  config.sources.usage.start = '2026-01-04';
  await runOnce();
  const { stdout } = await command(['billing', 'report', '--month', '2026-02']);
  expect(stdout).toContain('has lost figures of 2026-01');
  expect(stdout).toContain('Total: 20.00 EUR');
  config.sources.usage.reread = '31d';
  await runOnce();
  expect((await report('2026-02')).filter(({ corrects }) => corrects)).toMatchObject([{ amount: '-60.00' }]);
});
