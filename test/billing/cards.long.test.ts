import { writeFileSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { addMonths, dayOf, monthOf } from '../../src/core/calendar.js';
import { at, deployUsage, whole, withCard } from '../support/billing.js';
import { deploy } from '../support/deployment.js';

const [ann, bob] = ['ann', 'bob'].map(whole);

async function deployed(card) {
  const deployment = await deployUsage({ now: '2026-02-01T01:00', start: '2026-01-01', users: ['ann', 'bob'], card });
  const use = (queries) => deployment.usage.restate('2026-01-05', ann, { 'TCA-0403 URL Report': { queries } });
  use(1000);
  deployment.usage.restate('2026-01-05', bob, { 'TCA-0403 URL Report': { queries: 10 } });
  await deployment.runOnce();
  const billing = (name, month, ...args) => deployment.command(['billing', name, '--month', month, ...args]);
  const costs = async (month) =>
    parse((await billing('report', month, '--format', 'focus')).stdout, { columns: true }).map((row) =>
      [row.BillingAccountName, row.ListCost, row.ContractedCost, row.BilledCost].join(' '),
    );
  return { ...deployment, use, billing, costs };
}

test('names are matched as the service spells them, those that match nothing are named, and FOCUS shows a discount', async () => {
  const { use, billing, costs, runOnce } = await deployed({
    currency: 'USD',
    prices: [
      { product: 'TCA 0403', price: '0.10' },
      { product: 'TCA-0430', price: 1 },
      { product: 'TCA-0001', price: 1, to: '2025-12-31' },
    ],
    customers: [
      { name: 'Annco', users: [ann.toUpperCase()], prices: [{ product: 'tca-0403 url report', price: '0.05', included: 200 }] },
      { name: 'Bobco', users: [bob], prices: [{ product: 'TCA-4003', price: 0 }], tasks: ['bobco'] },
    ],
  });
  expect(await costs('2026-01')).toEqual(['Annco 100.0 40.0 40.0', 'Bobco 1.0 1.0 1.0']);
  const shown = [(await billing('report', '2026-01')).stdout, (await billing('close', '2026-01')).stderr];
  for (const text of shown) {
    expect(text).toMatch(/^The rate card has a price for TCA-0430, which the service has never reported/m);
    expect(text).toMatch(/^Bobco: .*TCA-4003, which the service has never reported/m);
    expect(text).toMatch(/^Bobco: .*label=bobco/m);
    expect(text).not.toContain('TCA-0001');
  }
  expect(await billing('close', '2026-01', '--yes')).toMatchObject({ status: 0 });
  expect((await billing('rerate', '2026-01')).stderr).toContain("goes by today's card already");
  use(1100);
  await runOnce();
  expect(await costs('2026-02')).toEqual(['Annco 10.0 5.0 5.0']);
});

test('a month that was closed with fewer decimals, and without list costs, is corrected by what has changed and no more', async () => {
  const card = {
    currency: 'HUF',
    prices: [{ product: 'TCA-0403', price: 1 }],
    customers: [{ name: 'Annco', users: [ann, bob], prices: [{ product: 'TCA-0403', price: '0.0104' }] }],
  };
  const { use, billing, costs, close, setCard, runOnce, sql } = await deployed({ ...card, decimals: 0 });
  await close('2026-01');
  use(2000);
  await runOnce();
  await sql(
    "UPDATE billing_statements SET lines = (SELECT jsonb_agg(line - 'list_amount') FROM jsonb_array_elements(lines::jsonb) AS line)",
  );
  expect(await costs('2026-01')).toEqual(['Annco 11.0 11.0 11.0', 'Annco 0.0 0.0 0.0']);
  setCard(card);
  expect((await billing('rerate', '2026-01', '--yes')).stderr).toContain('nothing was booked');
  expect(await billing('adjust', '2026-02', '--customer', 'Annco', '--amount=1.000', '--reason', 'r', '--yes')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('ambiguous'),
  });
  expect(await costs('2026-02')).toEqual(['Annco 10.0 10.0 10.0']);
});

test("the card's labels are collected with all other tasks, as the card changes, and while it has a mistake", async () => {
  const month = addMonths(monthOf(dayOf(Date.now() / 1000)), -2);
  const cardWith = (...labels) => ({
    currency: 'USD',
    prices: [{ product: 'workers', per: 'task', price: 1 }],
    customers: labels.map((label) => ({ name: label, tasks: [{ label }] })),
  });
  const deployment = await deploy({ worker_tasks: { schedule: '* * * * * *' } }, { workers: 1 });
  const { fleet, clock, config, run, sql, setCard, report, command } = withCard(deployment, cardWith('bank'));
  clock.freeze(at(`${month}-10T12:00`));
  const add = (label) => fleet.workers[0].add({ submitted: clock.now() - 60, label });
  const stored = async () => (await sql('SELECT label FROM worker_tasks ORDER BY 1')).map(({ label }) => label);
  for (const label of ['bank', 'Token shop', undefined]) add(label);
  const { stop } = await run();
  await expect.poll(stored).toEqual(['bank', null, null]);
  setCard({ ...cardWith('bank', 'shop'), currency: 'none' });
  await expect.poll(stored).toEqual(['bank', 'shop', null]);
  writeFileSync(config.billing.rate_card, 'customers: [');
  add('shop');
  await expect.poll(stored).toEqual(['bank', 'shop', 'shop', null]);
  await expect.poll(() => sql('SELECT error FROM streams')).toEqual([{ error: expect.stringContaining('rates.yaml') }]);
  await stop();
  setCard(cardWith('bank', 'shop'));
  expect((await report(month)).map(({ customer, amount }) => `${customer} ${amount}`)).toEqual([
    'bank 1.00',
    'shop 2.00',
    '(unassigned) 1.00',
  ]);

  config.sources = { worker_callback: { token: 'the-token-for-workers' } };
  expect(await command(['run', '--once'])).toMatchObject({ status: 2, stderr: expect.stringContaining('sources.worker_tasks') });
});
