import { isoTime, readTime } from '../core/time.js';
import { plainName } from './extract/split-urls.js';
import type { LogRecord } from './log.js';
import { timeSpanOf, type TimeSpan } from './time-text.js';

/** The fields that hold an event's time, the likeliest first. */
const TIME_FIELDS = (
  'timestamp utctime systemtime timegenerated eventtime ts time datetime rt devtime receivetime generatetime start ' +
  'resulttime sourcetimestamp metadataeventcreationtime eventcreated createddatetime date'
).split(' ');

/** A date with a time as ISO 8601, firewalls, web servers or syslog write it, or Unix time. */
export const TIME_TEXT =
  /\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?|\d\d?\/\w{1,3}\/\d{4}[: ]\d\d?:\d\d(?::\d\d)?(?: [+-]\d{4})?|[A-Z][a-z]{2} [ \d]?\d (?:\d{4} )?\d\d:\d\d:\d\d|^1\d{9}(?:\.\d+|\d{3})?\b/;

/** An event's time: in ISO 8601 if it names its zone or is Unix time, and otherwise as the log has it. */
export function timeOf(record: LogRecord): string | null {
  const fields = new Map(record.fields?.().map(([name, value]) => [plainName(name), value]));
  const [date, time] = [fields.get('date'), fields.get('time')];
  const named =
    date && time
      ? `${date} ${time}`
      : TIME_FIELDS.map((name) => fields.get(name)).find((value) => value && /\d{4}|\d:\d\d/.test(value));
  const text = named?.slice(0, 100) ?? TIME_TEXT.exec(record.raw.slice(0, 1000))?.[0];
  if (!text) return null;
  // Unix time may be in seconds, or in any smaller unit.
  const unix = /^\d{13,19}$/.test(text) ? `${text.slice(0, 10)}.${text.slice(10, 13)}` : text;
  const seconds = /^\d{10}(?:\.\d+)?$|(?:Z|[+-]\d\d:?\d\d)$/.test(unix) ? readTime(unix) : undefined;
  return seconds === undefined ? text : isoTime(seconds);
}

export { timeSpanOf, type TimeSpan };
