import Big from 'big.js';
import { closest } from 'fastest-levenshtein';
import { accountOf } from '../config/index.js';
import { addMonths, thisMonth } from '../core/calendar.js';
import { Failure } from '../core/failure.js';
import type { Services } from '../pipeline/services.js';
import { Books } from './books.js';
import { usageMonths } from './month-usage.js';
import type { RateCard } from './rate-card.js';
import { twoReadings } from './spellings.js';

/** A month that is further ahead is taken for a typing mistake. */
const MONTHS_AHEAD = 12;

export interface Adjustment {
  month: string;
  customer: string;
  amount: string;
  reason: string;
  author: string;
}

function refuse(message: string, remedy: string): never {
  throw new Failure('usage', message, { remedy });
}

/** Returns the amount with the card's decimals. */
function checkedAmount({ customer, amount }: Adjustment, { customers, currency, decimals }: RateCard): string {
  const names = customers.map(({ name }) => name);
  if (!names.includes(customer))
    refuse(
      `The rate card has no customer called ${JSON.stringify(customer)}`,
      names.length > 0 ? `The nearest is ${closest(customer, names)}.` : 'Add it there.',
    );
  if (Big(amount).eq(0))
    refuse('An amount of 0 adjusts nothing', 'Give a charge such as --amount=25, or a credit such as --amount=-25.');
  if (!Big(amount).round(decimals).eq(amount))
    refuse(`${amount} has more decimals than ${currency}`, `Give at most ${decimals}.`);
  const problem = twoReadings(amount, decimals);
  if (problem) refuse(`${amount} ${problem}`, 'Check --amount.');
  return Big(amount).toFixed(decimals);
}

async function requirePlausible({ backends, config }: Services, month: string): Promise<void> {
  const { first = month } = await usageMonths(backends.database, accountOf(config));
  const last = addMonths(thisMonth(), MONTHS_AHEAD);
  if (month < first) refuse(`${month} is before the first usage, which is of ${first}`, 'Check --month.');
  if (month > last) refuse(`${month} is more than ${MONTHS_AHEAD} months ahead`, 'Check --month.');
}

/** Books a charge or a credit in an open month, once `confirm` has resolved. Resolves to what it has booked. */
export async function adjust(
  services: Services,
  given: Adjustment,
  card: RateCard,
  confirm: (checked: Adjustment) => Promise<void>,
): Promise<Adjustment> {
  const checked = { ...given, amount: checkedAmount(given, card) };
  const { month, customer, amount, reason, author } = checked;
  await requirePlausible(services, month);
  for (let isFirst = true; ; isFirst = false) {
    const books = await Books.open(services, month);
    if (books.closings.has(month))
      throw new Failure('refused', `${month} is closed, so nothing was booked`, {
        remedy: `Book it in ${books.nextOpenMonth(month)}.`,
      });
    books.journal.requireUnsealed(month);
    if (isFirst) await confirm(checked);
    if (
      await books.journal.add(services, month, { type: 'adjustment', customer, amount, currency: card.currency, reason, author })
    )
      return checked;
  }
}
