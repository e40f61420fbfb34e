import { expect, test } from 'vitest';
import { Search } from '../../src/logs/extract/search.js';
import { openReader } from '../../src/logs/readers/index.js';
import { timeSpanOf } from '../../src/logs/time-text.js';
import { timeOf } from '../../src/logs/time.js';

/** The time of an event, which is an object, a line, or a format with a row. */
function timeIn(event) {
  const [format, text] = Array.isArray(event)
    ? event
    : typeof event === 'string'
      ? ['lines', event]
      : ['ndjson', JSON.stringify(event)];
  return timeOf(openReader(format, { search: new Search([], false), tlp: 'AMBER' }, text).read(text, 0, true));
}

const TEN = '2026-11-05T10:00:00.000Z';
const UNIX = Date.parse(TEN) / 1000;
const OTHER = '2030-01-01T00:00:00Z';

test('a time with a zone is given in UTC', () => {
  const events = [
    ...[
      ...[UNIX, UNIX * 1000, `${UNIX}000000000`, `/Date(${UNIX}000)/`, `${UNIX + 11_644_473_600}0000000`],
      ...['2026-11-05T12:00:00+02:00', '2026-11-05 05:00:00,000-05', '2026-11-05 10:00:00 +0000 UTC', '20261105T100000Z'],
      ...['Nov 05 2026 15:30:00 GMT+05:30', 'Thu, 05 Nov 2026 10:00:00 GMT', 'Thu Nov  5 11:00:00 CET 2026'],
      ...['05/Nov/2026:05:00:00 --0500', '5.11.2026 10:00 UTC', 'November 5, 2026 2:00:00 AM PST'],
    ].map((time) => ({ not_after: OTHER, time })),
    { file: { created: OTHER }, seen_ms: UNIX * 1000 },
    { EdgeStartTimestamp: TEN },
    { Event: { System: { TimeCreated: { '#attributes': { SystemTime: TEN } } } } },
    { CreationUtcTime: '2020-01-01 00:00:00.000', UtcTime: '2026-11-05 10:00:00.000' },
    { CreationTime: '2026-11-05T10:00:00', Workload: 'Exchange' },
    { date: '2026-11-05', time: '10:00:00', 'cs-method': 'GET' },
    { timestamp: '2026-11-05 11:00:00', time: TEN },
    { time: '2026-11-05 11:00:00', timezone: 'Europe/Berlin' },
    { time: 1234, message: `${TEN} started` },
    'date=2026-11-05 time=05:00:00 tz="-0500"',
    `type=EXECVE msg=audit(${UNIX}.000:7): argc=1`,
    `node=a type=EXECVE msg=audit(${UNIX}.000:7): argc=1`,
    `<14>1 ${TEN} gw app - - - valid until ${OTHER}`,
    `<14>1 ${TEN} gw app - - - {"expires":"${OTHER}"}`,
    `https ${TEN} app/a`,
    `[INFO] [${TEN}] hello`,
    `Nov  5 12:00:00 gw web: 192.0.2.1 - - [05/Nov/2026:12:00:00 +0200] "GET /?t=${OTHER} HTTP/1.1"`,
    `Nov  5 12:00:00 gw squid[1]: ${UNIX}.000 5 192.0.2.1`,
    `${UNIX}.000 5 192.0.2.1`,
    ['csv', `a,${TEN},http://a.example/,${OTHER}`],
    ['ndjson', `{"ts":"${TEN}","cut":"${OTHER}`],
  ];
  expect(events.map((event) => [event, timeIn(event)]).filter(([, time]) => time !== TEN)).toEqual([]);
});

test.each([
  [{ time: '2026-11-05 10:00:00', geo: { timezone: 'Asia/Tokyo' }, received_at: '2026-11-05T10:07:00Z' }, '2026-11-05 10:00:00'],
  ['date=2026-11-05 time=10:00:00 timezone="IST"', '2026-11-05 10:00:00'],
  [{ time: '05/11/2026 10:00:00 +0100' }, '05/11/2026 10:00:00 +0100'],
  [{ time: '11/5/26 10:00' }, '11/5/26 10:00'],
  [`<14>Nov  5 10:00:00 gw app: the licence ends ${OTHER}`, 'Nov  5 10:00:00'],
  ['[Thu Nov 05 10:00:00.123 2026] [error] no', 'Thu Nov 05 10:00:00.123 2026'],
])('a time that lacks its zone or the order of its date stays as it is: %j', (event, time) => expect(timeIn(event)).toBe(time));

test('no other date is taken for the time', () => {
  const events = [
    { url: `http://a.example/?t=${OTHER}`, certificate: { not_after: OTHER, start: OTHER }, licence_ends: OTHER },
    {
      file: { created: OTHER, timestamp: OTHER },
      CreationTime: OTHER,
      LastWriteTime: OTHER,
      first_seen: OTHER,
      headers: { date: OTHER },
    },
    { time: 1234, epoch: UNIX, timestamp: '0001-01-01T00:00:00Z' },
    `http://a.example/${OTHER}`,
    `a.example/?t=${OTHER}`,
    `the certificate of a.example ends ${OTHER}`,
    `expires ${OTHER}`,
    `expires=${OTHER} host=a.example`,
    ['ndjson', `{"expires":"${OTHER}","cut`],
  ];
  expect(events.filter((event) => timeIn(event) !== null)).toEqual([]);
});

test('a time spans all that it may be', () => {
  const hoursOf = (time) => Object.values(timeSpanOf(time) ?? {}).map((second) => Math.round((second - UNIX) / 3600));
  expect(hoursOf(TEN)).toEqual([0, 0, 0]);
  expect(hoursOf('2026/11/05 10:00:00')).toEqual([-14, 12, 0]);
  expect(hoursOf('2026-11-05')).toEqual([-24, 26, -10]);
  expect(hoursOf('11/05/2026 10:00:00 AM UTC')).toEqual([-178 * 24, 0, 0]);
  expect([null, 'Nov  5 10:00:00', '2026-02-30 10:00:00', 'soon'].flatMap(hoursOf)).toEqual([]);
});
