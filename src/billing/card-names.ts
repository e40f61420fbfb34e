// Compares the names in a rate card with those that the service reports.
import { firstDayOf, lastDayOf } from '../core/calendar.js';
import { groupBy } from '../core/collections.js';
import type { Subject } from './month-usage.js';
import { listNames, note, type Note } from './notes.js';
import {
  activeCustomers,
  isWorkerProduct,
  markOf,
  overlap,
  productKey,
  type Dated,
  type Price,
  type RateCard,
} from './rate-card.js';
import type { WorkerUse } from './worker-usage.js';

const MAX_NAMES = 100;

/** Returns a function that gives a name's spelling in `known`, if exactly one known name has its key. */
function speller(known: Set<string>, keyOf: (name: string) => string): (name: string) => string {
  const byKey = groupBy([...known], keyOf);
  return (name) => {
    const [match = name, other] = byKey.get(keyOf(name)) ?? [];
    return other ? name : match;
  };
}

/**
 * Returns the card with its products and users spelt as the service spells them. Rating compares names exactly, and a closed month
 * stores the card that this returns. So a closed month is rated alike for ever, whatever names the service reports later.
 */
export function respell(card: RateCard, products: Set<string>, subjects: Set<Subject>): RateCard {
  const userKey = (name: string): string => name.toLowerCase();
  const product = speller(products, productKey);
  const user = speller(new Set([...subjects].filter((name) => name !== null)), userKey);
  const spellings = groupBy([...new Set(card.customers.flatMap(({ users }) => users.map(({ name }) => name)))], userKey);
  const respelt = (prices: Price[]): Price[] =>
    prices.map((price) => (isWorkerProduct(price.product) ? price : { ...price, product: product(price.product) }));
  const customers = card.customers.map((customer) => ({
    ...customer,
    prices: respelt(customer.prices),
    // Two spellings in one card may be meant as two users, and as one user they could have two customers.
    users: customer.users.map((held) =>
      spellings.get(userKey(held.name))?.length === 1 ? { ...held, name: user(held.name) } : held,
    ),
  }));
  return { ...card, prices: respelt(card.prices), customers };
}

/** Returns notes on the month's prices and claims that match nothing. `checkFigures` names the users that do not. */
export function checkNames(card: RateCard, month: string, products: Set<string>, workers: WorkerUse[]): Note[] {
  const inMonth = <T extends Dated>(all: T[]): T[] =>
    all.filter((dates) => overlap(dates, { from: firstDayOf(month), to: lastDayOf(month) }));
  const marks = new Set(workers.map(({ mark }) => mark));
  const about = (customer: string | null, names: string[], text: (list: string) => string): Note[] =>
    names.length > 0 ? [note(customer, text(listNames([...new Set(names)].sort(), MAX_NAMES)))] : [];

  function checkPrices(customer: string | null, prices: Price[]): Note[] {
    const codes = inMonth(prices).map(({ product }) => product);
    const whose = customer === null ? 'a price' : 'a special price';
    const unreported = codes.filter((code) => !isWorkerProduct(code) && !products.has(code));
    const idle = workers.length === 0 ? codes.filter(isWorkerProduct) : [];
    return [
      ...about(customer, unreported, (list) => `The rate card has ${whose} for ${list}, which the service has never reported.`),
      ...about(customer, idle, (list) => `The rate card has ${whose} for ${list}, and the month has no task.`),
    ];
  }

  return [
    ...checkPrices(null, card.prices),
    ...activeCustomers(card, month).flatMap(({ name, prices, tasks = [] }) => {
      const unmet = inMonth(tasks)
        .map(markOf)
        .filter((mark) => !marks.has(mark));
      return [...checkPrices(name, prices), ...about(name, unmet, (list) => `No task of the month is billed under ${list}.`)];
    }),
  ];
}
