import Big from 'big.js';
import { z } from 'zod';
import { splitProduct } from '../api/cloud/usage-documents.js';
import { loadYamlFile } from '../config/yaml-file.js';
import { isDay } from '../core/calendar.js';
import { groupBy } from '../core/collections.js';
import * as option from '../core/options.js';

const name = option.text
  .max(200)
  .trim()
  .min(1, 'is empty')
  .regex(/^\P{Cc}*$/u, 'must be one line of text');
const day = z.string().refine(isDay, 'must be a date such as 2026-01-31');

/** A decimal stays text, so that it never passes through floating point. */
const decimal = z.string().regex(/^\d{1,18}(\.\d{1,18})?$/, {
  abort: true,
  error: 'must be a plain number such as 1200 or 0.25, without signs, separators or units',
});

const dated = { from: day.optional(), to: day.optional() };

/** A range of days. Both ends are included, and a missing end is open. */
export interface Dated {
  from?: string;
  to?: string;
}

export const overlap = (a: Dated, b: Dated): boolean => (a.from ?? '') <= (b.to ?? '9999') && (b.from ?? '') <= (a.to ?? '9999');
export const covers = (dates: Dated, on: string): boolean => overlap(dates, { from: on, to: on });

const IN_ORDER = { path: ['to'], message: 'is before from' };
const inOrder = (dates: Dated): boolean => overlap(dates, dates);

const tiers = z
  .array(z.strictObject({ up_to: decimal.optional(), price: decimal }))
  .min(1)
  .max(100)
  .refine(
    (all) =>
      all.every(({ up_to }, index) => (index === all.length - 1 ? !up_to : up_to && Big(up_to).gt(all[index - 1]?.up_to ?? 0))),
    {
      error: 'each tier needs an up_to above the one before, except the last, which has none',
      when: ({ issues }) => issues.length === 0,
    },
  );

const price = z
  .strictObject({
    product: name.transform((product) => splitProduct(product).product_code),
    per: z
      .string()
      .toLowerCase()
      .pipe(z.enum(['query', 'gb']))
      .default('query'),
    price: decimal.optional(),
    tiers: tiers.optional(),
    included: decimal.default('0'),
    ...dated,
  })
  .refine((given) => (given.price === undefined) !== (given.tiers === undefined), 'needs either price or tiers')
  .refine(inOrder, IN_ORDER);

/** The first of the items that shares a day with an earlier one of the same key. */
function firstOverlap<T extends Dated>(items: T[], keyOf: (item: T) => string): T | undefined {
  return [...groupBy(items, keyOf).values()].flatMap((same) => {
    const sorted = same.toSorted((a, b) => ((a.from ?? '') < (b.from ?? '') ? -1 : 1));
    return sorted.filter((item, index) => index > 0 && overlap(item, sorted[index - 1] ?? {}));
  })[0];
}

const prices = z
  .array(price)
  .max(10_000)
  .default([])
  .superRefine((all, context) => {
    const twice = firstOverlap(all, ({ product }) => product);
    if (twice) context.addIssue(`${twice.product} has two prices on one day. End the earlier one with "to".`);
  });

const assignment = z.preprocess(
  (value) => (typeof value === 'string' ? { name: value } : value),
  z.strictObject({ name, ...dated }).refine(inOrder, IN_ORDER),
);

const customer = z.strictObject({
  name: name.refine((text) => !/^\(.*\)$/.test(text), 'must not be in parentheses, which mark usage without a customer'),
  users: z.array(assignment).min(1, 'must name a user').max(10_000),
  prices,
  minimum_fee: decimal.optional(),
});

const rateCard = z
  .strictObject({
    currency: z
      .string()
      .refine((code) => Intl.supportedValuesOf('currency').includes(code), 'must be an ISO 4217 code such as USD'),
    decimals: option.integer(0, 8).optional(),
    issuer: name.optional(),
    provider: name.optional(),
    bytes_per_gb: z
      .string()
      .regex(/^[1-9]\d{0,14}$/, 'must be a whole number such as 1073741824')
      .default('1000000000'),
    prices,
    customers: z.array(customer).max(10_000).default([]),
  })
  .superRefine(({ customers }, context) => {
    const report = (message: string): void => context.addIssue({ code: 'custom', path: ['customers'], message });
    const repeated = firstOverlap<Dated & { name: string }>(customers, (one) => one.name);
    if (repeated) report(`two are called ${repeated.name}`);
    const shared = firstOverlap(
      customers.flatMap(({ users }) => users),
      (user) => user.name,
    );
    if (shared) report(`the user ${shared.name} is assigned twice on one day. End the earlier assignment with "to".`);
  })
  .transform(({ decimals, ...card }) => ({
    ...card,
    decimals:
      decimals ??
      new Intl.NumberFormat('en', { style: 'currency', currency: card.currency }).resolvedOptions().maximumFractionDigits ??
      2,
  }));

/** Closed statements store the rate card in this form, so fields may only be added. */
export type RateCard = z.infer<typeof rateCard>;
export type Price = RateCard['prices'][number];
export type Customer = RateCard['customers'][number];

export function loadRateCard(file: string): RateCard {
  return loadYamlFile(file, rateCard, 'Name yours in billing.rate_card, or leave that key out to report quantities only.');
}
