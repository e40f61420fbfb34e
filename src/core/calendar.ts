// Days are YYYY-MM-DD and months YYYY-MM, both in UTC, so they sort and compare as text.
import { Failure } from './failure.js';
import { DAY, isoTime, readTime } from './time.js';

export const dayOf = (seconds: number): string => isoTime(seconds).slice(0, 10);
export const monthOf = (day: string): string => day.slice(0, 7);
export const thisMonth = (): string => monthOf(dayOf(Date.now() / 1000));
export const firstDayOf = (month: string): string => `${month}-01`;

/** The Unix second at which a day begins. */
export const startOf = (day: string): number => Date.parse(day) / 1000;

export const addDays = (day: string, count: number): string => dayOf(startOf(day) + count * DAY);

export function addMonths(month: string, count: number): string {
  const date = new Date(firstDayOf(month));
  return monthOf(dayOf(date.setUTCMonth(date.getUTCMonth() + count) / 1000));
}

export const lastDayOf = (month: string): string => addDays(firstDayOf(addMonths(month, 1)), -1);

export const earlier = (a: string, b: string): string => (a < b ? a : b);
export const later = (a: string, b: string): string => (a > b ? a : b);

/** The days or the months from one to another, both included. */
export function periodsBetween(from: string, to: string): string[] {
  const add = from === monthOf(from) ? addMonths : addDays;
  const periods: string[] = [];
  for (let period = from; period <= to; period = add(period, 1)) periods.push(period);
  return periods;
}

export const daysOf = (month: string): string[] => periodsBetween(firstDayOf(month), lastDayOf(month));

export function isDay(text: string): boolean {
  return /^\d{4}-\d\d-\d\d$/.test(text) && readTime(text) !== undefined;
}

export function parseMonth(text: string): string {
  if (isDay(firstDayOf(text)) && text < '9999') return text;
  throw new Failure('usage', 'That is not a month', { remedy: 'Write it like 2026-01.' });
}
