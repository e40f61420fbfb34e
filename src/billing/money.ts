// Amounts are exact decimals, passed around as text.
import Big from 'big.js';

/** Rounds the exact value of `value / divisor` to `decimals` places, with halves away from zero. All amounts are rounded here. */
export function rounded(value: Big, decimals: number, divisor: Big.BigSource = 1): Big {
  const scaled = value.times(`1e${decimals}`);
  const rest = scaled.mod(divisor);
  const whole = scaled.minus(rest).div(divisor);
  return (rest.abs().times(2).gte(divisor) ? whole.plus(rest.s) : whole).times(`1e-${decimals}`);
}

/** Splits an amount in proportion to the weights. Each running total is rounded, so the parts add up to the whole. */
export function share(amount: Big, weights: bigint[], decimals: number): Big[] {
  const total = weights.reduce((sum, weight) => sum + weight, 0n);
  let [cumulativeWeight, allocated] = [0n, Big(0)];
  return weights.map((weight) => {
    const before = allocated;
    cumulativeWeight += weight;
    if (weight > 0n) allocated = rounded(amount.times(String(cumulativeWeight)), decimals, String(total));
    return allocated.minus(before);
  });
}

export const decimalsOf = (amount: string): number => amount.split('.')[1]?.length ?? 0;

/** Adds up amounts, keeping their number of decimals. Returns null if there are none, since unpriced is not the same as free. */
export function sumAmounts(amounts: (string | null)[]): string | null {
  const given = amounts.filter((amount) => amount !== null);
  const decimals = given.reduce((most, amount) => Math.max(most, decimalsOf(amount)), 0);
  return given.length > 0 ? given.reduce((sum, amount) => sum.plus(amount), Big(0)).toFixed(decimals) : null;
}

export const negated = (amount: string): string => (amount.startsWith('-') ? amount.slice(1) : `-${amount}`);
