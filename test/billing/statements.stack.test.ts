import { expect, test } from 'vitest';
import { sized } from '../support/backends.js';
import { at, deployUsage, whole } from '../support/billing.js';
import { focusFailures } from '../support/validators.js';

const USERS = sized({ full: 50, small: 10 });
const names = Array.from({ length: USERS }, (_, index) => `person${index}`);
const MOVED = '2026-01-17';
const CUSTOMERS = ['Alpha', 'Beta', 'Gamma', 'Small'];
const customerOf = (index, day) => (index === USERS - 1 ? 'Small' : index === 0 && day >= MOVED ? 'Beta' : CUSTOMERS[index % 3]);

const cardWith = (urlPrice) => ({
  currency: 'USD',
  prices: [
    { product: 'TCA-0101', included: 10_000, tiers: [{ up_to: 300_000, price: '0.0037' }, { price: '0.0011' }] },
    { product: 'TCA-0201', per: 'GB', price: '0.333' },
    { product: 'TCA-0403', price: urlPrice, to: '2026-01-10' },
    { product: 'TCA-0403', price: '0.0123', from: '2026-01-11' },
  ],
  customers: CUSTOMERS.map((name) => ({
    name,
    users: [
      ...names.flatMap((user, index) => (index > 0 && customerOf(index, '') === name ? whole(user) : [])),
      ...({ Alpha: [{ name: whole(names[0]), to: '2026-01-16' }], Beta: [{ name: whole(names[0]), from: MOVED }] }[name] ?? []),
    ],
    ...(name === 'Gamma' && { prices: [{ product: 'TCA-0201', per: 'GB', price: '0.25' }] }),
    ...(name === 'Small' && { minimum_fee: 230 }),
  })),
});

/** Each customer's month in cents, straight from the simulator, in whole numbers and with none of the product's code. */
function expectedCents(usage, month, urlPrice = 91n) {
  const used = Object.fromEntries(CUSTOMERS.map((name) => [name, { files: 0n, bytes: 0n, early: 0n, late: 0n }]));
  for (let date = 1; date <= new Date(Date.UTC(month.slice(0, 4), month.slice(5), 0)).getUTCDate(); date++) {
    const day = `${month}-${String(date).padStart(2, '0')}`;
    for (const [index, name] of names.entries()) {
      const [own, products] = [used[customerOf(index, day)], usage.on(day, whole(name))];
      own.files += BigInt(products['TCA-0101 File Reputation']?.queries ?? 0);
      own.bytes += BigInt(products['TCA-0201 File Download']?.bytes ?? 0);
      own[day <= '2026-01-10' ? 'early' : 'late'] += BigInt(products['TCA-0403 URL Report']?.queries ?? 0);
    }
  }
  const nearest = (value, divisor) => (2n * value + divisor) / (2n * divisor);
  const above = (value, floor) => (value > floor ? value - floor : 0n);
  const cents = Object.entries(used).map(([name, { files, bytes, early, late }]) => {
    const total =
      nearest(37n * (above(files, 10_000n) - above(files, 300_000n)) + 11n * above(files, 300_000n), 100n) +
      nearest(bytes * (name === 'Gamma' ? 250n : 333n), 10n ** 10n) +
      nearest(early * urlPrice, 100n) +
      nearest(late * 123n, 100n);
    return [name, name === 'Small' && total < 23_000n ? 23_000n : total];
  });
  return Object.fromEntries(cents);
}

function centsOf(rows) {
  const cents = {};
  for (const { customer, amount } of rows)
    if (amount) cents[customer] = (cents[customer] ?? 0n) + BigInt(amount.replace('.', ''));
  return cents;
}

const combined = (work, ...all) => Object.fromEntries(CUSTOMERS.map((name) => [name, work(...all.map((cents) => cents[name]))]));

test(
  `400 days of ${USERS} users are billed to the cent, with restatements across a closed month`,
  { timeout: 600_000 },
  async () => {
    const deployment = await deployUsage({
      now: '2026-02-04T12:00',
      start: '2025-01-01',
      users: names,
      card: cardWith('0.0091'),
      source: { reread: '70d' },
    });
    const { usage, clock, cloud, runOnce, report, close, command, setCard, sql, lake } = deployment;
    usage.flowing = true;
    await runOnce();
    expect(
      cloud.requests.filter(({ url }) => /daily.*person7&/.test(url)).map(({ url }) => /from=.*to=[\d-]+/.exec(url)[0]),
    ).toEqual(['from=2025-01-01&to=2025-12-31', 'from=2026-01-01&to=2026-02-04']);
    for (let number = 1; number <= 12; number++) {
      const month = `2025-${String(number).padStart(2, '0')}`;
      expect(centsOf(await report(month)), month).toEqual(expectedCents(usage, month));
    }
    const billed = expectedCents(usage, '2026-01');
    for (const by of ['customer', 'user', 'product', 'day'])
      expect(centsOf(await report('2026-01', '--by', by)), by).toEqual(billed);
    await close('2026-01');
    const frozen = await report('2026-01', '--by', 'day');

    const restate = (queries) => {
      for (const index of [0, 1, 2, USERS - 1]) {
        usage.restate('2026-01-05', whole(names[index]), {
          'TCA-0101 File Reputation': { queries },
          'TCA-0403 URL Report': { queries },
        });
        usage.restate('2026-01-25', whole(names[index]), {});
      }
    };
    restate(77_777);
    setCard(cardWith('5'));
    clock.freeze(at('2026-03-02T12:00'));
    await runOnce();
    const [february, restated] = [expectedCents(usage, '2026-02'), expectedCents(usage, '2026-01')];
    expect(restated).not.toEqual(billed);
    expect(centsOf(await report('2026-02'))).toEqual(
      combined((own, now, before) => own + now - before, february, restated, billed),
    );
    await close('2026-02');

    restate(3);
    await runOnce();
    const [march, again] = [expectedCents(usage, '2026-03'), expectedCents(usage, '2026-01')];
    expect(centsOf(await report('2026-03', '--by', 'user'))).toEqual(
      combined((own, now, before) => own + now - before, march, again, restated),
    );
    expect(await report('2026-01', '--by', 'day')).toEqual(frozen);

    const counts = 'SELECT count(*)::int AS events, count(DISTINCT event_id)::int AS ids, sum(queries)::text AS queries FROM';
    expect(await lake('usage', `${counts} lake`)).toEqual(await sql(`${counts} usage_snapshots`));

    const focus = (month, env) => command(['billing', 'report', '--month', month, '--format', 'focus'], { env });
    for (const month of ['2026-02', '2026-03']) {
      const { stdout } = await focus(month, { TZ: 'Pacific/Kiritimati' });
      expect((await focus(month, { TZ: 'Pacific/Pago_Pago' })).stdout).toBe(stdout);
      for (const part of [',Correction,', ',unpriced,', ',minimum_fee,']) expect(stdout).toContain(part);
      expect(await focusFailures(stdout)).toEqual([]);
    }
    const { stdout } = await focus('2026-01');
    expect(await focusFailures(stdout.replaceAll(',Security,', ',Insecurity,'))).not.toEqual([]);
    deployment.config.billing = undefined;
    expect(await focusFailures((await focus('2025-06')).stdout)).toEqual([]);
  },
);
