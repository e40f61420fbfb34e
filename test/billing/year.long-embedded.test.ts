import Big from 'big.js';
import { expect, test } from 'vitest';
import { readMonthUsage } from '../../src/billing/month-usage.js';
import { loadRateCard } from '../../src/billing/rate-card.js';
import { rateMonth } from '../../src/billing/rating.js';
import { addMonths } from '../../src/core/calendar.js';
import { groupBy } from '../../src/core/collections.js';
import { SeededRandom } from '../../src/simulator/seeded-random.js';
import { at, deployUsage, whole } from '../support/billing.js';

const USERS = ['ann', 'bob', 'eve'];
const CUSTOMERS = ['A', 'B', 'C'];
const PRODUCTS = ['P', 'Q', 'R'];
const MONTHS = ['2026-01', '2026-02', '2026-03'];
const STEPS_IN_A_MONTH = 9;

function randomCard(dice) {
  const price = () => `${dice.between(1, 9999)}E-4`;
  const prices = (share) =>
    PRODUCTS.filter(() => dice.chance(share)).map((product) =>
      dice.chance(0.5)
        ? { product, price: price() }
        : { product, included: dice.between(0, 300), tiers: [{ up_to: 700, price: price() }, { price: price() }] },
    );
  const owners = groupBy(USERS.map(whole), () => dice.pick([...CUSTOMERS, 'nobody']));
  const customers = CUSTOMERS.map((name) => ({
    name,
    users: owners.get(name) ?? [{ name: whole(name), to: '2020-01-01' }],
    prices: prices(0.3),
    minimum_fee: dice.chance(0.3) ? dice.between(1, 900) : undefined,
    tax: dice.chance(0.6) ? { name: 'VAT', percent: dice.pick(['7.7', '19', '8.875']) } : undefined,
  }));
  return { currency: dice.chance(0.85) ? 'USD' : 'JPY', prices: prices(0.75), customers };
}

/** The sums that are not zero, by customer and currency. */
function sums(rows) {
  const groups = [...groupBy(rows, ({ customer, currency }) => `${customer} ${currency}`)];
  const totals = groups.map(([key, own]) => [key, own.reduce((sum, { amount }) => sum.plus(amount ?? 0), Big(0)).toFixed()]);
  return Object.fromEntries(totals.filter(([, total]) => total !== '0'));
}

test.each([1, 2, 3])(
  'all that was ever billed for a month is that month rated once under its last card, with its adjustments and tax: seed %i',
  async (seed) => {
    const dice = new SeededRandom(seed, 'billing');
    const deployment = await deployUsage({
      now: '2026-02-01T01:00',
      start: '2026-01-01',
      users: USERS,
      source: { reread: '100d' },
    });
    const { usage, clock, config, runOnce, rows, report, close, setCard, command, withBackends, sql } = deployment;
    let card;
    const changeCard = () => (setCard(randomCard(dice)), (card = loadRateCard(config.billing.rate_card)));
    const [lastCards, taxes, adjustments] = [{}, {}, []];
    function restate(month) {
      const used = PRODUCTS.filter(() => dice.chance(0.7)).map((product) => [product, { queries: dice.between(0, 900) }]);
      usage.restate(`${month}-0${dice.between(1, 3)}`, whole(dice.pick(USERS)), Object.fromEntries(used));
    }
    changeCard();

    for (const [index, open] of MONTHS.entries()) {
      clock.freeze(at(`${addMonths(open, 1)}-01T01:00`));
      for (let count = 0; count < 5; count++) restate(open);
      for (let step = 0; step < STEPS_IN_A_MONTH; step++) {
        const [action, month] = [dice.pick(['restate', 'card', 'rerate', 'adjust']), dice.pick(MONTHS.slice(0, index + 1))];
        if (action === 'restate') restate(month);
        if (action === 'card') changeCard();
        if (action === 'rerate' && month !== open) {
          await rows('billing', 'rerate', '--month', month, '--yes');
          lastCards[month] = card;
        }
        if (action !== 'adjust') continue;
        const [customer, amount] = [dice.pick(CUSTOMERS), dice.pick([1, -1]) * dice.between(1, 500)];
        await rows('billing', 'adjust', '--month', open, '--customer', customer, `--amount=${amount}`, '--reason', 'r', '--yes');
        adjustments.push({ month: open, customer, amount, currency: card.currency });
      }
      await runOnce();
      await close(open);
      lastCards[open] = taxes[open] = card;
    }
    restate(MONTHS[0]);
    changeCard();
    await runOnce();
    await rows('billing', 'rerate', '--month', MONTHS[1], '--yes');
    lastCards[MONTHS[1]] = taxes['2026-04'] = card;

    const read = (by) => Promise.all([...MONTHS, '2026-04'].map((month) => report(month, '--by', by)));
    const billed = (await read('customer')).flat();
    for (const month of MONTHS) {
      const due = rateMonth(await withBackends(({ database }) => readMonthUsage(database, 'default', month)), lastCards[month]);
      const own = billed.filter((row) => (row.corrects ?? row.month) === month && row.charge !== 'tax');
      expect(sums(own), month).toEqual(sums([...due, ...adjustments.filter((one) => one.month === month)]));
    }
    for (const own of groupBy(billed, ({ month, customer, currency }) => `${month} ${customer} ${currency}`).values()) {
      const [{ month, customer, currency, net, tax, total }] = own;
      const { percent = 0 } = taxes[month].customers.find(({ name }) => name === customer)?.tax ?? {};
      const wantedTax = Big(net ?? 0)
        .times(percent)
        .div(100)
        .round(currency === 'JPY' ? 0 : 2, Big.roundHalfUp);
      const as = (amount) => sums([{ customer, currency, amount }]);
      expect([sums(own.filter(({ charge }) => charge !== 'tax')), as(tax), sums(own)]).toEqual([
        as(net),
        as(wantedTax),
        as(total),
      ]);
    }
    for (const by of ['user', 'product', 'day'])
      expect((await read(by)).map(sums), by).toEqual((await read('customer')).map(sums));

    const print = () =>
      Promise.all([...MONTHS, '2026-04'].map((month) => command(['billing', 'report', '--month', month, '--format', 'html'])));
    const before = await print();
    await sql('DROP SCHEMA threatweir CASCADE');
    await rows('replay');
    await runOnce();
    expect(await print()).toEqual(before);
  },
);
