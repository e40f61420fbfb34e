// Turns a month's figures into lines. The code is pure, so a closed month can be rated again with the rate card stored in it.
import Big from 'big.js';
import { groupBy } from '../core/collections.js';
import {
  BLANK_LINE,
  byKeys,
  isZero,
  negateQuantities,
  sumQuantities,
  UNASSIGNED,
  UNATTRIBUTED,
  UNITS,
  type Line,
} from './lines.js';
import { rounded, share, sumAmounts } from './money.js';
import type { MonthUsage, Use } from './month-usage.js';
import { activeCustomers, covers, WORKER_PRODUCTS, type Customer, type Price, type RateCard } from './rate-card.js';
import type { WorkerUse } from './worker-usage.js';

/** Finds the customer that a user belongs to on a day. */
export function customerFinder(card: RateCard | null): (username: string, day: string) => string {
  const all = card?.customers.flatMap(({ name, users }) => users.map((user) => ({ ...user, customer: name }))) ?? [];
  const byUser = groupBy(all, ({ name }) => name);
  return (username, day) => byUser.get(username)?.find((dates) => covers(dates, day))?.customer ?? UNASSIGNED;
}

/**
 * Returns the cost of raising the month's running total of queries or bytes from `from` to `to`. `unit` is the number of those in
 * one priced unit. The result is not yet divided by it, so that it stays exact.
 */
function costOf({ price = '0', tiers = [{ price }], included }: Price, from: bigint, to: bigint, unit: string): Big {
  let [cost, reached] = [Big(0), Big(included).times(unit)];
  if (reached.lt(String(from))) reached = Big(String(from));
  for (const tier of tiers) {
    const top = tier.up_to === undefined ? undefined : Big(tier.up_to).times(unit);
    const end = top?.lt(String(to)) ? top : Big(String(to));
    if (end.gt(reached)) [cost, reached] = [cost.plus(end.minus(reached).times(tier.price)), end];
  }
  return cost;
}

/** Rates one customer's use of one product. Its tiers go on counting when the price changes within the month. */
function rateProduct(lines: Line[], prices: Price[], { bytes_per_gb, decimals }: RateCard): Line[] {
  const quantityOf = (line: Line, { per }: Price): bigint => BigInt(line[UNITS[per]] ?? 0);
  const priceOf = (line: Line): Price | undefined => {
    const price = prices.find((dates) => covers(dates, line.day ?? ''));
    return price && (price.per === 'gb' ? line.used_bytes !== null : quantityOf(line, price) !== 0n) ? price : undefined;
  };
  const unitOf = ({ per }: Price): string => (per === 'gb' ? bytes_per_gb : '1');
  const counted = { query: 0n, gb: 0n, task: 0n, file: 0n };
  const costs = new Map<Price, Big>();
  for (const line of lines.toSorted(byKeys('day'))) {
    const price = priceOf(line);
    if (!price) continue;
    const from = counted[price.per];
    counted[price.per] += quantityOf(line, price);
    costs.set(price, costOf(price, from, counted[price.per], unitOf(price)).plus(costs.get(price) ?? 0));
  }
  return [...groupBy(lines.toSorted(byKeys('username', 'day')), priceOf)].flatMap(([price, priced]): Line[] => {
    if (!price) return priced;
    const cost = rounded(costs.get(price) ?? Big(0), decimals, unitOf(price));
    const weights = priced.map((line) => quantityOf(line, price));
    const amounts = share(cost, weights, decimals);
    return priced.map((line, index) => ({
      ...line,
      charge: 'usage',
      per: price.per,
      amount: amounts[index]?.toFixed(decimals) ?? null,
    }));
  });
}

/** `listed` is the same use of one product at the general prices. Where it has no amount, the list amount is the billed one. */
function withListAmounts(billed: Line[], listed: Line[]): Line[] {
  const keyOf = ({ day, username }: Line): string => `${day} ${username}`;
  const amounts = new Map(listed.map((line) => [keyOf(line), line.amount]));
  return billed.map((line) => (line.amount === null ? line : { ...line, list_amount: amounts.get(keyOf(line)) ?? line.amount }));
}

type PriceList = (product: string | null) => Price[];

/** One line for each unit of the Workers' work that has a price on that day, or else one for the tasks. */
function workerLines({ day, customer, mark, tasks, files, bytes }: WorkerUse, pricesOf: PriceList, currency: string): Line[] {
  const all = [
    { product: WORKER_PRODUCTS.task, tasks },
    { product: WORKER_PRODUCTS.file, files },
    { product: WORKER_PRODUCTS.gb, used_bytes: bytes },
  ].map((own): Line => ({ ...BLANK_LINE, ...own, day, customer, username: mark, charge: 'unpriced', currency }));
  const priced = all.filter(({ product }) => pricesOf(product).some((price) => covers(price, day)));
  return (priced.length > 0 ? priced : all.slice(0, 1)).filter((line) => !isZero(line));
}

function rateCustomer(
  lines: Line[],
  workers: WorkerUse[],
  customer: Customer | undefined,
  card: RateCard,
  general: Map<string | null, Price[]>,
): Line[] {
  const own = groupBy(customer?.prices ?? [], ({ product }): string | null => product);
  const pricesOf: PriceList = (product) => [...(own.get(product) ?? []), ...(general.get(product) ?? [])];
  const all = [...lines, ...workers.flatMap((use) => workerLines(use, pricesOf, card.currency))];
  const rated = [...groupBy(all, ({ product }) => product)].flatMap(([product, used]) => {
    const billed = rateProduct(used, pricesOf(product), card);
    return withListAmounts(billed, own.has(product) ? rateProduct(used, general.get(product) ?? [], card) : []);
  });
  const shortfall = rounded(Big(customer?.minimum_fee ?? 0), card.decimals).minus(
    sumAmounts(rated.map(({ amount }) => amount)) ?? 0,
  );
  if (!customer || shortfall.lte(0)) return rated;
  const amount = shortfall.toFixed(card.decimals);
  return [...rated, { ...BLANK_LINE, customer: customer.name, charge: 'minimum_fee', amount, currency: card.currency }];
}

/** Returns the company's usage minus its users', for each day on which the company's figures are known. */
function unattributed({ daily, days }: MonthUsage): Use[] {
  const known = daily.filter(({ day }) => days.get(null)?.has(day));
  return [...groupBy(known, ({ day, product }) => `${day} ${product}`).values()].flatMap((uses) => {
    const rest = sumQuantities(uses.map((use) => (use.username === null ? use : negateQuantities(use))));
    return uses[0] && !isZero(rest) ? { ...uses[0], ...rest, username: null } : [];
  });
}

export function rateMonth(usage: MonthUsage, card: RateCard | null, workers: WorkerUse[] = []): Line[] {
  const currency = card?.currency ?? null;
  const customerOf = customerFinder(card);
  const used = usage.daily.flatMap(({ username, ...use }): Line[] =>
    username === null || isZero(use)
      ? []
      : [{ ...BLANK_LINE, ...use, username, customer: customerOf(username, use.day), charge: 'unpriced', currency }],
  );
  const byCustomer = groupBy(used, ({ customer }) => customer);
  const workersOf = groupBy(workers, ({ customer }) => customer);
  const general = groupBy(card?.prices ?? [], ({ product }): string | null => product);
  const rated = card
    ? [...activeCustomers(card, usage.month), undefined].flatMap((customer) => {
        const name = customer?.name ?? UNASSIGNED;
        return rateCustomer(byCustomer.get(name) ?? [], workersOf.get(name) ?? [], customer, card, general);
      })
    : used;
  const noOwner = { customer: UNATTRIBUTED, charge: 'unattributed', currency } as const;
  const rest = unattributed(usage).map((use): Line => ({ ...BLANK_LINE, ...use, ...noOwner }));
  return [...rated, ...rest];
}
