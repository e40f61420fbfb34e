// Reads a time in any of the ways in which logs write one.
import { DAY, HOUR, MINUTE } from '../core/time.js';
import { byName } from './extract/fields.js';

/** The Unix seconds between which a time lies. They differ if it lacks a zone or a time of day, or leaves the order of day and month open. */
export interface TimeSpan {
  earliest: number;
  latest: number;
  /** As if the zone were UTC, and the month came first. */
  likeliest: number;
}

const MONTHS = 'jan feb mar apr may jun jul aug sep oct nov dec'.split(' ');

/** The hours ahead of UTC. Names that stand for several zones, such as CST and IST, are left out. */
const ZONES: Record<string, number> = {
  ...{ Z: 0, UT: 0, UTC: 0, GMT: 0, WET: 0, WEST: 1, CET: 1, CEST: 2, EET: 2, EEST: 3, MSK: 3 },
  ...{ SGT: 8, HKT: 8, JST: 9, KST: 9, AEST: 10, AEDT: 11, NZST: 12, NZDT: 13 },
  ...{ EDT: -4, EST: -5, CDT: -5, MDT: -6, MST: -7, PDT: -7, PST: -8 },
};

/** The zones that are furthest ahead of UTC, and furthest behind. */
const [MOST_AHEAD, MOST_BEHIND] = [14 * HOUR, 12 * HOUR];

/** Windows counts tenths of a microsecond from 1601. */
const WINDOWS_EPOCH = -11_644_473_600;

const WEEKDAY = String.raw`(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?`;
const MONTH = `(?<month>${MONTHS.join('|')})[a-z]{0,6}`;
const [YEAR, DAY_OF_MONTH] = [String.raw`(?<year>\d{4})`, String.raw`(?<day>\d\d?)`];
const CLOCK = String.raw`(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d{1,9})?))?(?:\s?(?<half>[ap])m\b)?`;

// ModSecurity doubles a minus sign.
const OFFSET = String.raw`(?:GMT|UTC)(?:[+-]\d\d?(?::?\d\d)?)?|(?:\+|--?)\d\d:?\d\d|(?<=\d)[+-]\d\d`;
const ZONE = String.raw`(?: ?(?<zone>${OFFSET}|${Object.keys(ZONES).join('|')})(?![\w.-]\w|\w))?`;

const DATES = [
  String.raw`${YEAR}[-/.:](?<month>\d\d?)[-/.:]${DAY_OF_MONTH}`,
  String.raw`${WEEKDAY}${DAY_OF_MONTH}[-/ ]?${MONTH}[-/ ]?${YEAR}`,
  String.raw`${WEEKDAY}${MONTH}[-/ ] ?${DAY_OF_MONTH},?[-/ ]${YEAR}`,
  String.raw`${DAY_OF_MONTH}\.(?<month>\d\d?)\.${YEAR}`,
  String.raw`(?<month>\d\d?)(?<open>[-/])${DAY_OF_MONTH}[-/]${YEAR}`,
];

const WITH_CLOCK = [
  ...DATES.map((date) => `${date}(?:[T:_-]|,? (?:@ |at | )?)${CLOCK}${ZONE}`),
  String.raw`${YEAR} ${MONTH} {1,2}${DAY_OF_MONTH} ${CLOCK}${ZONE}`,
  // Syslog leaves the year out, and C's `ctime` puts it last.
  String.raw`${WEEKDAY}${MONTH} {1,2}${DAY_OF_MONTH} ${CLOCK}${ZONE}(?: (?<year>20\d\d)(?![\w.-]))?`,
];

const COMPACT = String.raw`(?<year>20\d\d)(?<month>\d\d)(?<day>\d\d)[T -]?(?<hour>\d\d):?(?<minute>\d\d):?(?<second>\d\d(?:\.\d+)?)${ZONE}`;
const SPELLINGS = [...WITH_CLOCK, COMPACT, ...DATES.map((date) => `${date}$`)].map((one) => new RegExp(`^${one}`, 'i'));

/** A date with a time of day, or Unix time at the start of a text. */
export const TIME_TEXT = new RegExp(
  String.raw`(?:${WITH_CLOCK.join('|').replace(/\(\?<\w+>/g, '(?:')})|^1\d{9}(?:\.\d+|\d{3})?\b`,
  'i',
);

/** Unix time in seconds or in any smaller unit, also as .NET wraps it. */
const UNIX = /^(?:\/Date\()?(1\d{9}|2[1-9]\d{8})(?:\.(\d+)|(\d{3})(?:\d{3}){0,2}(?:\.\d+)?)?(?:(?:[+-]\d{4})?\)\/)?$/;

/** The seconds by which a zone, such as `+0200`, `UTC-5` or `CET`, is ahead of UTC. */
function offsetOf(zone: string): number | undefined {
  const [, sign, hours, minutes = 0] = /^(?:GMT|UTC)? ?([+-])-?(\d\d?):?(\d\d)?$/i.exec(zone) ?? [];
  if (!sign) return Object.hasOwn(ZONES, zone.toUpperCase()) ? (ZONES[zone.toUpperCase()] ?? 0) * HOUR : undefined;
  return Number(hours) > 14 ? undefined : (sign === '-' ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
}

/** The same for a zone such as `Europe/Berlin`, at about the time that its clocks show as `local`. */
function offsetOfPlace(place: string, local: number): number | undefined {
  const format = formatFor(place);
  const at = (time: number): number | undefined =>
    format
      ? offsetOf(
          format
            .format(time * 1000)
            .split(' ')
            .at(-1) ?? '',
        )
      : undefined;
  return at(local - (at(local) ?? 0));
}

const formatFor = byName((timeZone): Intl.DateTimeFormat | false => {
  try {
    return timeZone.includes('/') && new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  } catch {
    return false;
  }
});

/** The start of a day in UTC, if there is such a day. */
function midnight(year: number, month: number, day: number): number[] {
  const ms = Date.UTC(year, month - 1, day);
  return year >= 1970 && month >= 1 && month <= 12 && new Date(ms).getUTCDate() === day ? [ms / 1000] : [];
}

const exactly = (time: number): TimeSpan => ({ earliest: time, latest: time, likeliest: time });

/** When a time may have been. Undefined if it has no year or is not understood. `zone` counts if the time names none itself. */
export function timeSpanOf(time: string | null, zone = ''): TimeSpan | undefined {
  if (!time) return undefined;
  const unix = UNIX.exec(time);
  if (unix) return exactly(Number(`${unix[1]}.${unix[2] ?? unix[3] ?? 0}`));
  if (/^1[23]\d{16}$/.test(time)) return exactly(Number(time.slice(0, -4)) / 1000 + WINDOWS_EPOCH);

  let parts: Partial<Record<string, string>> | undefined;
  for (const spelling of SPELLINGS) if ((parts = spelling.exec(time)?.groups)) break;
  if (!parts?.year) return undefined;
  const { hour, minute = 0, second = '0', half } = parts;
  const [year, day] = [Number(parts.year), Number(parts.day)];
  const month = Number(parts.month) || MONTHS.indexOf(parts.month?.toLowerCase() ?? '') + 1;
  const days = [...midnight(year, month, day), ...(parts.open ? midnight(year, day, month) : [])];
  const hours = half ? (Number(hour) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hour ?? 0);
  if (days[0] === undefined || hours > 24 || Number(minute) > 59) return undefined;

  const local = hours * HOUR + Number(minute) * MINUTE + Number(second.replace(',', '.').slice(0, 6));
  const offset = offsetOf(parts.zone ?? zone) ?? offsetOfPlace(zone, days[0] + local);
  const clock = local - (offset ?? 0);
  return {
    earliest: Math.min(...days) + clock - (offset === undefined ? MOST_AHEAD : 0),
    latest: Math.max(...days) + clock + (offset === undefined ? MOST_BEHIND : 0) + (hour ? 0 : DAY - 1),
    likeliest: days[0] + clock,
  };
}
