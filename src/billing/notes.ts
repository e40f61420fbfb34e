// What a reader of a statement has to know about its figures.
import { addDays, daysOf, startOf } from '../core/calendar.js';
import { groupBy } from '../core/collections.js';
import { DAY } from '../core/time.js';
import {
  byKeys,
  isNothing,
  opposite,
  sumQuantities,
  totalsBy,
  UNASSIGNED,
  UNATTRIBUTED,
  type Line,
  type Quantities,
} from './lines.js';
import type { Coverage, MonthUsage, Subject } from './month-usage.js';
import type { RateCard } from './rate-card.js';
import { customerFinder } from './rating.js';

export interface Note {
  /** Null if it concerns every customer. */
  customer: string | null;
  text: string;
  /** It keeps the month from being closed. */
  incomplete: boolean;
}

const MOST_NAMED = 10;

function some(names: string[]): string {
  return names.slice(0, MOST_NAMED).join(', ') + (names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : '');
}

function spans(days: string[]): string {
  const has = (day: string, offset: number): boolean => days.includes(addDays(day, offset));
  const lasts = days.filter((day) => !has(day, 1));
  return days
    .filter((day) => !has(day, -1))
    .map((first, index) => (first === lasts[index] ? first : `${first} to ${lasts[index]}`))
    .join(', ');
}

function inWords({ queries, used_bytes }: Quantities): string {
  const parts = [queries || !used_bytes ? `${queries} queries` : '', used_bytes ? `${used_bytes} bytes` : ''];
  return parts.filter(Boolean).join(' and ');
}

/** Days that are missing or were last read before they ended, and daily sums that differ from the month's figure. */
export function checkFigures(usage: MonthUsage, coverage: Coverage, card: RateCard | null): Note[] {
  if (!coverage)
    return [{ customer: null, text: 'Days are missing: the usage source has not listed the users yet.', incomplete: true }];
  const customerOf = customerFinder(card);
  const ownerOf = (subject: Subject, day: string): string => (subject === null ? UNATTRIBUTED : customerOf(subject, day));
  const days = daysOf(usage.month);
  const daily = groupBy(usage.daily, ({ username }) => username);
  const monthly = groupBy(usage.monthly, ({ username }) => username);
  const lacking: { customer: string; who: string; days: string }[] = [];
  const notes: Note[] = [];

  for (const subject of [...new Set([...coverage.keys(), ...usage.days.keys()])].sort()) {
    const who = subject ?? 'the company';
    // A user who has been taken off the list will not be read again, so that is said and does not block.
    const isFinal = (day: string): boolean =>
      !!usage.days.get(subject)?.has(day) && startOf(day) + DAY <= (coverage.get(subject) ?? Infinity);
    const open = groupBy(
      days.filter((day) => !isFinal(day)),
      (day) => ownerOf(subject, day),
    );
    for (const [customer, own] of open) {
      if (coverage.has(subject)) lacking.push({ customer, who, days: spans(own) });
      else
        notes.push({ customer, text: `Days are missing for ${who}, who is no longer read: ${spans(own)}.`, incomplete: false });
    }
    if (open.size > 0 || !usage.months.has(subject)) continue;
    const signed = [...(daily.get(subject) ?? []), ...(monthly.get(subject) ?? []).map((use) => ({ ...use, ...opposite(use) }))];
    for (const [product, uses] of groupBy(signed.sort(byKeys('product')), (use) => use.product)) {
      const difference = sumQuantities(uses);
      if (isNothing(difference)) continue;
      const text = `The daily sums of ${product} for ${who} disagree with the monthly figure, by ${inWords(difference)}. The daily figures are used.`;
      for (const customer of new Set(days.map((day) => ownerOf(subject, day)))) notes.push({ customer, text, incomplete: false });
    }
  }
  const missing = [...groupBy(lacking, (lack) => `${lack.days} ${lack.customer}`).values()].map((alike) => ({
    customer: alike[0]?.customer ?? null,
    text: `Days are missing or not yet final for ${some(alike.map(({ who }) => who))}: ${alike[0]?.days}.`,
    incomplete: true,
  }));
  return [...missing, ...notes];
}

/** Usage that has no amount or no customer, and names in the card that match nobody. */
export function checkLines(lines: Line[], coverage: Coverage, card: RateCard | null): Note[] {
  const note = (customer: string | null, text: string): Note => ({ customer, text, incomplete: false });
  const totals = totalsBy(lines, ['customer', 'product', 'charge']);
  const unassigned = [...new Set(lines.flatMap(({ customer, username }) => (customer === UNASSIGNED && username) || []))].sort();
  const notes = totals.flatMap((total) => {
    if (total.charge === 'unattributed')
      return note(total.customer, `No user accounts for ${inWords(total)} of the company's ${total.product}.`);
    if (total.charge !== 'unpriced' || !card) return [];
    return note(total.customer, `No price applies to ${inWords(total)} of ${total.product}, so the total leaves them out.`);
  });
  if (!card) return [note(null, 'There is no rate card, so this shows quantities only.'), ...notes];
  if (card.customers.length > 0 && unassigned.length > 0)
    notes.push(note(UNASSIGNED, `The rate card names no customer for ${some(unassigned)}.`));
  for (const { name, users } of card.customers) {
    const unknown = new Set(users.map((user) => user.name).filter((user) => coverage && !coverage.has(user)));
    if (unknown.size > 0) notes.push(note(name, `The rate card names users whose usage is not read: ${some([...unknown])}.`));
  }
  return notes;
}
