// Times are Unix seconds unless their name ends in "Ms", and always UTC.
import { Failure } from './failure.js';

export const MINUTE = 60;
export const HOUR = 3600;
export const DAY = 86_400;

/** How far the clock of the service or of a Worker may be ahead of ours. `threatweir.is_ahead` in SQL has the same hour. */
const CLOCK_SKEW = HOUR;

/** The end of the year 9999. */
const LAST_SECOND = 253_402_300_799;

const UNITS: Record<string, number> = { ms: 0.001, s: 1, m: MINUTE, h: HOUR, d: DAY, w: 7 * DAY };
const ISO = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/i;
const RFC_2822 = /^(?:[a-z]{3}, )?((\d\d?) [a-z]{3} \d{4}) \d\d:\d\d(?::\d\d)?( (?:[+-]\d{4}|GMT|UTC?|Z))?$/i;

const TWO_DIGITS = Array.from({ length: 60 }, (_, number) => String(number).padStart(2, '0'));
const MINUTES = TWO_DIGITS.slice(0, 24).flatMap((hour) => TWO_DIGITS.map((minute) => `T${hour}:${minute}:`));
const SECONDS = TWO_DIGITS.map((second) => `${second}.000Z`);
const MAX_CACHED_DATES = 10_000;
const dateCache = new Map<number, string>();

/** Formats like `toISOString`. That method is slow, so a time is formatted by hand, from a cache of dates. */
export function isoTime(seconds: number): string {
  const ms = Math.round(seconds * 1000);
  if (!(seconds >= 0 && seconds <= LAST_SECOND)) return new Date(ms).toISOString();
  const [day, rest, fraction] = [Math.floor(ms / 1000 / DAY), Math.floor(ms / 1000) % DAY, ms % 1000];
  let date = dateCache.get(day);
  if (!date) {
    if (dateCache.size >= MAX_CACHED_DATES) dateCache.clear();
    dateCache.set(day, (date = new Date(ms).toISOString().slice(0, 10)));
  }
  const end = fraction === 0 ? SECONDS[rest % 60] : `${TWO_DIGITS[rest % 60]}.${String(fraction).padStart(3, '0')}Z`;
  return `${date}${MINUTES[Math.floor(rest / MINUTE)]}${end}`;
}

/** The same for Unix milliseconds that may be missing. */
export const isoOf = (ms: number | null): string | null => (ms === null ? null : isoTime(ms / 1000));

function readMs(text: string): number {
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text) * 1000;
  const [, date, time = '00:00', zone = 'Z'] = ISO.exec(text) ?? [];
  // Date.parse reads 30 February as 2 March, so the date is checked by formatting it again.
  if (date) return new Date(date).toJSON()?.startsWith(date) ? Date.parse(`${date}T${time}${zone.toUpperCase()}`) : NaN;
  const [, mailDate, day, mailZone] = RFC_2822.exec(text) ?? [];
  const exists = mailDate && new Date(`${mailDate} GMT`).getUTCDate() === Number(day);
  return exists ? Date.parse(mailZone ? text : `${text} GMT`) : NaN;
}

/** Reads Unix seconds, an ISO date or time, or an RFC 2822 time. Without a zone, UTC. */
export function readTime(value: unknown): number | undefined {
  const seconds = typeof value === 'string' ? readMs(value.trim()) / 1000 : value;
  return typeof seconds === 'number' && seconds >= 0 && seconds <= LAST_SECOND ? seconds : undefined;
}

/** Whether a time from outside lies further past the moment at which it was `seen` than clock skew explains. */
export const isAhead = (time: number, seen: number): boolean => time > seen + CLOCK_SKEW;

/** A time from outside, or the moment at which it was `seen` if it is ahead of that. */
export const bounded = (time: number, seen: number): number => (isAhead(time, seen) ? seen : time);

/** Reads `500ms`, `90s`, `5m`, `12h`, `30d` or `2w` as seconds. */
export function readDuration(text: string): number | undefined {
  const [, amount, unit = ''] = /^(\d{1,9}(?:\.\d+)?) ?([a-z]+)$/.exec(text) ?? [];
  const size = Object.hasOwn(UNITS, unit) ? UNITS[unit] : undefined;
  return size && Number(amount) * size;
}

/** A time as a user gave it: a Unix second, or an age in seconds. `resolveTime` turns either into a Unix second. */
export type TimeSpec = { at: number } | { ago: number };

export function parseTimeSpec(text: string): TimeSpec {
  const ago = readDuration(text);
  if (ago !== undefined) return { ago };
  if (/^\d{12,}$/.test(text)) {
    throw new Failure('usage', `${text} looks like milliseconds`, { remedy: `Give Unix seconds: ${text.slice(0, 10)}.` });
  }
  // As Unix seconds, 30 or 20260101 would be a moment in 1970, which nobody means.
  const at = /^[1-9]\d{0,7}$/.test(text) ? undefined : readTime(text);
  if (at !== undefined) return { at };
  throw new Failure('usage', `${JSON.stringify(text.slice(0, 60))} is not a time`, {
    remedy: 'Give a date (2026-01-31), an ISO time (2026-01-31T12:00:00Z), Unix seconds, or an age (30d).',
  });
}

export function resolveTime(spec: TimeSpec, now: number): number {
  return Math.floor('at' in spec ? spec.at : now - spec.ago);
}
