import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { at, deployUsage, whole } from '../support/billing.js';

const [ann, bob, eve] = ['ann', 'bob', 'eve'].map(whole);
const VAT = { name: 'VAT', percent: '7.7' };
const card = {
  currency: 'EUR',
  prices: [{ product: 'P', price: '0.10' }],
  customers: [
    { name: 'Annco', users: [ann], tax: VAT, cost_center: 'CC-7', address: ['1 <b>Road</b>'], reference: 'PO-1' },
    { name: 'Bob/../co', users: [bob] },
  ],
};
const priced = (price) => ({ ...card, prices: [...card.prices, { product: 'NEW', price }] });

const brief = (rows) =>
  rows.map(({ customer, charge, corrects, amount }) => [customer, charge, corrects, amount].filter(Boolean).join(' '));

async function deployed(more) {
  const deployment = await deployUsage({
    now: '2026-02-01T01:00',
    start: '2026-01-01',
    users: ['ann', 'bob', 'eve'],
    card,
    ...more,
  });
  deployment.usage.restate('2026-01-05', ann, { P: { queries: 105 }, NEW: { queries: 30 } });
  deployment.usage.restate('2026-01-06', bob, { P: { queries: 50 } });
  deployment.usage.restate('2026-01-06', eve, { P: { queries: 10 } });
  await deployment.runOnce();
  const billing = (name, month, ...args) => deployment.command(['billing', name, '--month', month, ...args]);
  const adjust = (month, amount, ...args) =>
    billing('adjust', month, '--customer', 'Annco', `--amount=${amount}`, '--reason', 'Goodwill', ...args);
  return { ...deployment, billing, adjust };
}

test('close shows what is unpriced or unassigned, asks on a terminal, and needs --yes in a script', async () => {
  const { command, billing, report } = await deployed();
  const declined = await command(['billing', 'close', '--month', '2026-01'], { typed: 'n\n' });
  expect(declined).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/Unpriced: 30 queries of NEW\n.*Unassigned: 10 queries of u\/example\/eve[^]*Close 2026-01/),
  });
  expect(await billing('close', '2026-01')).toMatchObject({ status: 2, stderr: expect.stringContaining('Pass --yes') });
  expect((await report('2026-01'))[0].status).toBe('open');
  expect(await billing('close', '2026-01', '--yes')).toMatchObject({
    status: 0,
    stderr: expect.stringMatching(/Warning[^]*billing rerate/),
  });
  expect((await report('2026-01'))[0].status).toBe('closed');
});

test("a rerate bills what was closed without a price, once, and later restatements go by the rerate's card", async () => {
  const { billing, close, report, setCard, usage, clock, runOnce, sql } = await deployed({ source: { reread: '60d' } });
  expect(await billing('rerate', '2026-01', '--yes')).toMatchObject({ status: 2, stderr: expect.stringContaining('not closed') });
  await close('2026-01');
  const frozen = await report('2026-01');
  setCard(priced('2'));
  expect(brief(await report('2026-02'))).toEqual(['Annco usage 0.00', 'Bob/../co usage 0.00']);
  expect(await billing('rerate', '2026-01')).toMatchObject({
    status: 2,
    stdout: expect.stringMatching(/Annco +NEW +usage +30 +60\.00/),
  });
  expect(await sql("SELECT FROM billing_entries WHERE type = 'rerate'")).toEqual([]);

  const clerks = await Promise.all([1, 2, 3].map(() => billing('rerate', '2026-01', '--yes')));
  expect(clerks.map(({ status, stdout }) => [status, stdout.includes('60.00')]).sort()).toEqual([
    [0, false],
    [0, false],
    [0, true],
  ]);
  const corrected = ['Annco unpriced 2026-01', 'Annco usage 2026-01 60.00', 'Annco tax 4.62', 'Bob/../co usage 0.00'];
  expect(brief(await report('2026-02'))).toEqual(corrected);

  setCard(priced('999'));
  clock.freeze(at('2026-03-01T01:00'));
  await runOnce();
  expect(await billing('close', '2026-02', '--yes')).toMatchObject({ status: 0, stderr: expect.not.stringContaining('rice') });
  expect(brief(await report('2026-02'))).toEqual(corrected);
  setCard(priced('2'));
  expect(await billing('rerate', '2026-01')).toMatchObject({ status: 0, stderr: expect.stringContaining('nothing was booked') });

  // A customer who has left the card is still credited with its tax.
  setCard({ ...priced('999'), customers: card.customers.slice(1) });
  usage.restate('2026-01-05', ann, { P: { queries: 105 }, NEW: { queries: 25 } });
  await runOnce();
  expect(brief(await report('2026-03'))).toEqual(['Annco usage 2026-01 -10.00', 'Annco tax -0.77', 'Bob/../co usage 0.00']);
  expect(await report('2026-01')).toEqual(frozen);
});

test('an adjustment is taxed with the rest, and bad input books nothing', async () => {
  const { billing, adjust, report, close, sql } = await deployed();
  const refusals = [
    [['2026-01', '5'], 'Pass --yes'],
    [['2026-01', '1,200', '--yes'], 'ambiguous'],
    [['2026-01', '0.001', '--yes'], 'more decimals than EUR'],
    [['2026-01', '0', '--yes'], 'adjusts nothing'],
    [['2026-01', '5', '--yes', '--customer', 'Anco'], 'The nearest is Annco'],
    [['2026-01', '5', '--yes', '--reason', ' '], '1 to 2000'],
    [['2016-01', '5', '--yes'], 'before the first usage'],
    [['2206-01', '5', '--yes'], 'months ahead'],
  ];
  for (const [args, words] of refusals)
    expect(await adjust(...args), words).toMatchObject({ status: 2, stderr: expect.stringContaining(words) });
  expect(await sql('SELECT FROM billing_entries')).toEqual([]);

  await Promise.all([
    adjust('2026-01', '-5', '--yes', '--author', 'clerk'),
    adjust('2026-01', '1E2', '--yes', '--reason', '=Set-up'),
  ]);
  const sums = { net: '105.50', tax: '8.12', total: '113.62', cost_center: 'CC-7' };
  const wanted = [
    { charge: 'unpriced' },
    { charge: 'usage', amount: '10.50' },
    { charge: 'adjustment', amount: '100.00', description: '=Set-up' },
    { charge: 'adjustment', amount: '-5.00', description: 'Goodwill', author: 'clerk' },
    { charge: 'tax', amount: '8.12', description: 'VAT 7.7%', ...sums },
  ];
  expect(await report('2026-01', '--customer', 'Annco', '--by', 'customer')).toMatchObject(wanted);
  expect((await close('2026-01'))[0]).toMatchObject(sums);
  expect(await adjust('2026-01', '5', '--yes')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('Book it in 2026-02'),
  });
  expect(brief(await report('2026-02', '--customer', 'Annco'))).toEqual(['Annco usage 0.00']);

  const printed = async (format) => (await billing('report', '2026-01', '--customer', 'Annco', '--format', format)).stdout;
  for (const format of ['table', 'json', 'csv', 'html', 'focus']) expect(await printed(format), format).toContain('CC-7');
  expect(await printed('table')).toContain('Net: 105.50 EUR\nTax: 8.12 EUR\nTotal: 113.62 EUR');
  for (const part of [",Adjustment,,'=Set-up,One-Time,", ',Credit,,Goodwill,One-Time,', ',Tax,,VAT 7.7%,'])
    expect(await printed('focus')).toContain(part);
});

test('an adjustment that meets a closing is on the statement, or is refused', async () => {
  const { adjust, close, report, billing, sql, withBackends } = await deployed();
  const [, ...answers] = await Promise.all([
    close('2026-01'),
    ...[1, 2, 4, 8].map((amount) => adjust('2026-01', amount, '--yes')),
  ]);
  const booked = answers.reduce((sum, { status }, index) => sum + (status === 0 ? 2 ** index : 0), 0);
  expect((await report('2026-01'))[0].net).toBe((10.5 + booked).toFixed(2));

  // A closing that was interrupted after it had sealed the journal, whose entries the database has lost too.
  await withBackends(async ({ objects }) => {
    for await (const { key } of objects.list('raw/billing/')) if (key.includes('-close-')) await objects.delete(key);
  });
  await sql('TRUNCATE billing_statements, billing_entries');
  expect(await adjust('2026-01', 16, '--yes')).toMatchObject({ status: 1, stderr: expect.stringContaining('is being closed') });
  expect(await billing('close', '2026-01', '--yes')).toMatchObject({
    status: 0,
    stdout: expect.stringContaining((10.5 + booked).toFixed(2)),
  });
});

test('--out-dir writes one file for each customer, with nothing of the others', async () => {
  const { billing, config } = await deployed();
  const directory = join(config.data_dir, 'new/statements');
  for (const args of [[], ['--format', 'focus', '--customer', 'Annco']])
    expect(await billing('report', '2026-01', '--out-dir', directory, ...args)).toMatchObject({ status: 0 });
  expect(readdirSync(directory).sort()).toEqual(
    ['Annco.focus.csv', 'Annco.html', 'Bob-co.html', 'unassigned.html'].map((name) => `2026-01-${name}`),
  );
  const page = readFileSync(join(directory, '2026-01-Annco.html'), 'utf8');
  expect(page).toMatch(/1 &#60;b&#62;Road[^]*Reference: PO-1/);
  expect(page).not.toMatch(/Bob|bob|eve\b/);
  expect(await billing('report', '2026-01', '--out-dir', join(directory, '2026-01-Annco.html'))).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('Check --out-dir'),
  });
});

test('the routes give months, statements and the forecast to a token with the scope usage', async () => {
  const api_tokens = ['usage', 'intel'].map((scope) => ({ token: `the-token-for-${scope}`, scopes: [scope] }));
  const { run, close, billing, setCard } = await deployed({ server: { listen: '127.0.0.1:0', api_tokens } });
  await close('2026-01');
  const { url } = await run('--roles', 'server');
  const call = (path, scope = 'usage') =>
    fetch(`${url}/v1/${path}`, { headers: { authorization: `Bearer the-token-for-${scope}` } });
  const get = async (path) => (await call(path)).json();
  const paths = Object.keys((await get('openapi.json')).paths).filter((path) => path.includes('billing'));
  for (const path of [...paths.map((one) => one.slice(4).replace('{month}', '2026-01')), 'console/billing'])
    expect([(await call(path)).status, (await call(path, 'intel')).status], path).toEqual([200, 403]);
  expect(paths).toHaveLength(3);
  expect((await get('billing/months')).results.slice(0, 2)).toMatchObject([
    { month: '2026-01', status: 'closed', totals: [{ currency: 'EUR', net: '16.50', tax: '0.81', total: '17.31' }] },
    { month: '2026-02', status: 'open', totals: [] },
  ]);
  expect((await get('billing/statements/2026-01?customer=Annco')).results).toMatchObject([
    { number: '2026-01-001', total: '11.31', cost_center: 'CC-7' },
  ]);
  for (const format of ['csv', 'html', 'focus'])
    expect(await (await call(`billing/statements/2026-01?format=${format}`)).text()).toBe(
      (await billing('report', '2026-01', '--by', 'product', '--format', format)).stdout,
    );
  setCard({ currency: 'none' });
  const statuses = ['2026-13', '2026-01?customer=nobody', '2026-01?format=pdf', '2026-01', '2026-02'].map(
    async (path) => (await call(`billing/statements/${path}`)).status,
  );
  expect(await Promise.all(statuses)).toEqual([400, 404, 400, 200, 503]);
});
