import { sumCounts } from '../api/cloud/usage-documents.js';
import { groupBy } from '../core/collections.js';
import { stringifyJson } from '../core/json.js';
import { sumAmounts } from './money.js';

/** The pseudo-customer for the users that the rate card assigns to no customer. */
export const UNASSIGNED = '(unassigned)';

/** The pseudo-customer for the company's usage that exceeds the sum of its users' figures. */
export const UNATTRIBUTED = '(unattributed)';

export type Count = number | bigint;

export interface Quantities {
  queries: Count;
  used_bytes: Count | null;
}

/** The smallest part of a statement. Closed statements hold it in this form, so fields may only be added. */
export interface Line extends Quantities {
  customer: string;
  /** `unpriced` and `unattributed` usage has no amount. */
  charge: 'usage' | 'unpriced' | 'unattributed' | 'minimum_fee';
  /** The closed month that this line corrects. */
  corrects: string | null;
  day: string | null;
  username: string | null;
  product: string | null;
  per: 'query' | 'gb' | null;
  amount: string | null;
  currency: string | null;
}

export type Totals = Quantities & Pick<Line, 'amount'>;

export function sumQuantities(all: Quantities[]): Quantities {
  return {
    queries: sumCounts(all.map(({ queries }) => queries)) ?? 0,
    used_bytes: sumCounts(all.map(({ used_bytes }) => used_bytes)),
  };
}

export function negateQuantities({ queries, used_bytes }: Quantities): Quantities {
  return { queries: -queries, used_bytes: used_bytes && -used_bytes };
}

export const isZero = ({ queries, used_bytes }: Quantities): boolean => !queries && !used_bytes;

/** Orders by code unit, which is the same on every host, with null last. */
export function byKeys<T>(...keys: (keyof T)[]): (a: T, b: T) => number {
  return (a, b) => {
    const key = keys.find((name) => a[name] !== b[name]);
    if (key === undefined) return 0;
    const [first, second] = [a[key], b[key]];
    return second == null || (first != null && first < second) ? -1 : 1;
  };
}

/** Groups the lines by `keys` and adds up each group. The result is sorted by `keys`. */
export function totalsBy<Key extends keyof Line>(lines: Line[], keys: Key[]): (Pick<Line, Key> & Totals)[] {
  const groups = [...groupBy(lines, (line) => stringifyJson(keys.map((key) => line[key]))).values()];
  const rows = groups.map((group) => ({
    ...(Object.fromEntries(keys.map((key) => [key, group[0]?.[key]])) as Pick<Line, Key>),
    ...sumQuantities(group),
    amount: sumAmounts(group.map(({ amount }) => amount)),
  }));
  return rows.sort(byKeys<Pick<Line, Key>>(...keys));
}
