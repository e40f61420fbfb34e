// Finds the time at which an event happened, among the other dates that it may hold.
import { isoTime, MINUTE } from '../core/time.js';
import { byName, plainName, type Field } from './extract/fields.js';
import type { LogRecord } from './log.js';
import { TIME_TEXT, timeSpanOf, type TimeSpan } from './time-text.js';

/** The usual names of an event's time, the likeliest first. */
const USUAL = 'timestamp utctime systemtime timegenerated eventtime ts time datetime rt devtime generatetime receivetime'.split(
  ' ',
);

/** Any other name counts if it is made of these words alone. So `EdgeStartTimestamp` does, and `not_after` and `file.created` do not. */
const AROUND =
  'event|log|record|result|source|meta|data|properties|fields|attributes|system|win|json|payload|transaction|' +
  'http|request|req|message|edge|context|dev(?:ice)?(?=time|receipt)|alert|detection|activity|click|download|query|session|' +
  'connection|visit|and|local|utc|gmt|iso8601|iso|unix|epoch';
const WHEN = 'timestamp|time|date|ts|rt|when|start|started|occurred|observed|detected|seen|published|logged';
const LESS_SURELY = 'generated|created|creation|received|receive|receipt';
const UNIT = 'at|on|ms|millis|msec|us|ns|sec|seconds';
const TIME_NAME = new RegExp(`^(?:${AROUND})*(?:${WHEN}|${LESS_SURELY})(?:${AROUND}|${WHEN}|${LESS_SURELY}|${UNIT})*$`);
const LESS_SURE = new RegExp(LESS_SURELY);

/** These names are also those of a file's dates. Only Microsoft 365's audit log is known to mean the event. */
const MAYBE_OF_FILE = /^creat(?:ed|ion)(?:utc)?(?:time|date)?(?:utc)?$/;

/** The fields that hold a whole line of a log. */
const LINE_NAME = /^(?:result|source)?(?:message|msg|raw|log|line|eventoriginal|textpayload|rawdata|syslogmessage)$/;
const ZONE_NAME = /^(?:event|log|device|d)?(?:tz|timezone|utcoffset)$/;

/** The ranks that follow those of `USUAL`. A table without a header has its time in an early column. */
const [NAMED, LESS_SURELY_NAMED, CREATION, DATE, LINE, COLUMN, ZONE, NONE] = [20, 21, 22, 23, 24, 25, 26, 27];

const rankOf = byName((name): number => {
  const plain = name.length > 100 ? '' : plainName(name);
  if (USUAL.includes(plain)) return USUAL.indexOf(plain);
  if (/^(?:event|log)?date$/.test(plain)) return DATE;
  if (MAYBE_OF_FILE.test(plain)) return CREATION;
  if (TIME_NAME.test(plain)) return LESS_SURE.test(plain) ? LESS_SURELY_NAMED : NAMED;
  if (/^column\d$/.test(plain)) return COLUMN;
  return LINE_NAME.test(plain) ? LINE : ZONE_NAME.test(plain) ? ZONE : NONE;
});

/** Before its time a line may have numbers, such as a priority or an address, and one word, such as a level or a machine. */
const LEAD = String.raw`^(?:[^a-z/=?]{0,60}?|[^a-z/=?]{0,20}(?!expir|valid|until|since|not)[a-z][\w.-]{0,63}[\]:,|]{0,2}\s[\s[*-]{0,8})(?<!\w)`;
const SYSLOG_TAG = String.raw`^[^"=]{0,200}? [\w./-]{1,48}(?:\[\d{1,10}\])?: `;

/** The places in a line where its own time stands, each with that time as its first group. */
const PLACES = [
  new RegExp(`${LEAD}(${TIME_TEXT.source})`, 'i'),
  // The time of an access log is in brackets, before the request.
  new RegExp(String.raw`^[^"]{0,600}? \[(?=\d\d?/[a-z]{3}/)(${TIME_TEXT.source})\]`, 'i'),
  /\baudit\((\d{10}\.\d+):\d+\)/,
  // A forwarder's header may stand before the line's own time.
  new RegExp(String.raw`${SYSLOG_TAG}\[?(${TIME_TEXT.source}|1\d{9}\.\d+\b)`, 'i'),
];

const timesIn = (line: string): string[] => PLACES.flatMap((place) => place.exec(line.slice(0, 1000))?.[1] ?? []);

/** The time of a JSON object that does not parse. */
const IN_BROKEN_JSON = /^\s*\{[^{]*?"@?(?:timestamp|ts|time)": ?"?([^",}]{8,40})[",}]/;

const CLOCK_ALONE = /^\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[a-z]{1,4}| ?[+-][\d:]{2,5})?$/i;

/** W3C's format and Microsoft 365's audit log have their times in UTC. */
const isInUtc = ([name]: Field): boolean => /^(?:(?:cs|sc)[-(]|[cs]-ip$|Workload$)/.test(name);

/** The texts that may be the event's time, the likeliest first, each with the zone that the event gives for it. */
function* candidates(record: LogRecord): Generator<[text: string, zone?: string]> {
  const all = record.fields?.() ?? [];
  const fields = all.filter(([name, value]) => value && rankOf(name) < NONE).sort(([a], [b]) => rankOf(a) - rankOf(b));
  const valueOf = (rank: number): string | undefined => fields.find(([name]) => rankOf(name) === rank)?.[1];
  let zone: string | undefined;
  const zoneOf = (name: string): string =>
    /utc|gmt/i.test(name) ? 'Z' : (zone ??= valueOf(ZONE) ?? (all.some(isInUtc) ? 'Z' : ''));
  for (const [index, [name, value]] of fields.entries()) {
    const rank = rankOf(name);
    if (rank === LINE || (rank === COLUMN && !timeSpanOf(value))) for (const time of timesIn(value)) yield [time];
    else if (rank === ZONE || value.length > 100 || (rank === CREATION && !all.some(isInUtc))) continue;
    else if (rank === COLUMN) {
      const next = fields[index + 1]?.[1] ?? '';
      // A number in a column without a name may be anything.
      if (index === 0 || /\D/.test(value)) yield [CLOCK_ALONE.test(next) ? `${value} ${next}` : value];
    } else yield [CLOCK_ALONE.test(value) ? `${valueOf(DATE) ?? ''} ${value}`.trim() : value, zoneOf(name)];
  }
  // JSON may stand behind a syslog header, and a record that did not parse has no fields.
  const head = record.raw.slice(0, 1000);
  if (!record.fields) yield [IN_BROKEN_JSON.exec(head)?.[1] ?? ''];
  if (!record.fields || head.indexOf('{"') > 0) for (const time of timesIn(head.split('{', 1)[0] ?? '')) yield [time];
}

/** Whether a time that has no zone is the moment `exact` on some clock. Zones differ by quarters of an hour. */
function agrees({ earliest, latest, likeliest }: TimeSpan, exact: number): boolean {
  const apart = Math.abs(likeliest - exact + MINUTE / 2) % (15 * MINUTE);
  return exact >= earliest && exact <= latest && (apart <= MINUTE || apart >= 14 * MINUTE);
}

/**
 * An event's time: in ISO 8601 if the log gives its zone or Unix time, and otherwise as the log has it. Where the likeliest text
 * lacks a year or a zone, a later one may supply it.
 */
export function timeOf(record: LogRecord): string | null {
  let best: { text: string; span?: TimeSpan } | undefined;
  for (const [text, zone] of candidates(record)) {
    const span = timeSpanOf(text, zone);
    const isExact = span && span.earliest === span.latest;
    if (isExact && (!best?.span || agrees(best.span, span.earliest))) return isoTime(span.earliest);
    if (span ? !best?.span : !best && /\d:\d\d/.test(text) && !/^0001-|:\/\//.test(text)) best = { text, span };
  }
  return best?.text ?? null;
}
