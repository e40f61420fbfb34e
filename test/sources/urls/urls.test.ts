import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readEnvelope } from '../../../src/api/document.js';
import { notificationPage, urlReport } from '../../../src/api/cloud/url-documents.js';
import { DAY, HOUR, isoTime } from '../../../src/core/time.js';
import { normaliseUrl } from '../../../src/index.js';
import { advance, currentPass, LATENESS, withoutToken } from '../../../src/sources/urls/notification-cursor.js';
import { nextDue } from '../../../src/sources/urls/fetch-reports.js';

const seeded = { seed: 20261225, numRuns: 500 };

test.each([
  ['example.com', 'http://example.com/', 'example.com'],
  [' HTTPS://User:PW@Example.COM:443?Q=A#Top ', 'https://User:PW@example.com/?Q=A#Top', 'example.com'],
  ['example.com:8080/a/../B%2f c?u=http://X', 'http://example.com:8080/a/../B%2f c?u=http://X', 'example.com'],
  ['https://example.com:80/', 'https://example.com:80/', 'example.com'],
  ['//Bücher.example/Ü', 'http://xn--bcher-kva.example/Ü', 'xn--bcher-kva.example'],
  ['http://[2001:DB8::1]:80', 'http://[2001:db8::1]/', '[2001:db8::1]'],
  ['FTP://Files.example:21', 'ftp://files.example/', 'files.example'],
  ['http://', 'http://', null],
  ['Not a URL', 'Not a URL', null],
  ['mailto:Someone@example.com', 'mailto:Someone@example.com', null],
  ['http://example.com:99999/', 'http://example.com:99999/', null],
])('%s is stored as %s', (given, url, host) => {
  expect(normaliseUrl(given)).toEqual({ url, host });
});

test('normalising twice changes nothing, and a path and query stay as they are', () => {
  const piece = fc.constantFrom(...'http:// HTTPS:// // / : :80 @ ? # . .. A b é %41 \\ [ ] 0x7f'.split(' '), ' ');
  const property = fc.property(
    fc.array(piece).map((pieces) => pieces.join('')),
    (text) => {
      expect(normaliseUrl(normaliseUrl(text).url)).toEqual(normaliseUrl(text));
      expect(normaliseUrl(`Example.com/${text}x`).url).toBe(`http://example.com/${text}x`);
    },
  );
  fc.assert(property, seeded);
});

test('a last page may lack both its list and its token, but an error document is no page', () => {
  const read = (text) => readEnvelope({ body: Buffer.from(text) }, notificationPage);
  for (const text of ['{"rl": {}}', '{"rl": {"next_page": ""}}', '{"rl": {"urls": [], "next_page": null}}', '<rl/>'])
    expect(read(text)).toEqual({ urls: [], next_page: null });
  for (const text of [
    '{}',
    '{"errors": [{"message": "x"}]}',
    '{"error": {"code": 1}}',
    '{"error": "x"}',
    '<html><body>Down</body></html>',
  ])
    expect(() => read(text)).toThrow();
});

const PAGE = 10;

/** Polls a feed whose tokens name a place in it. `accidents` says at which requests a token is refused, or the process dies. */
function play(entries, waits, accidents = []) {
  const sorted = entries
    .map((entry, id) => ({ ...entry, id }))
    .sort((a, b) => a.time - b.time)
    .map((entry, place) => ({ ...entry, place }));
  const seen = new Set();
  let [cursor, now, requests] = [{ settled: 0, lead: 0, pass: null }, 0, 0];
  for (const wait of waits) {
    now += wait;
    do {
      const accident = accidents[requests++];
      if (accident === 'crash') break;
      if (accident === 'refusal') cursor = withoutToken(cursor);
      const { start, token } = currentPass(cursor);
      const visible = sorted.filter(({ time, lateBy, place }) => time >= start && time + lateBy <= now && place >= Number(token));
      const page = visible.slice(0, PAGE);
      for (const { id } of page) seen.add(id);
      cursor = advance(cursor, {
        times: page.map(({ time }) => time),
        token: visible[PAGE] ? String(visible[PAGE].place) : null,
        now,
      });
    } while (cursor.pass);
  }
  return { seen, requests };
}

test('a notification that is up to an hour late is picked up, through crashes and refused tokens', () => {
  const entries = fc.array(fc.record({ time: fc.nat(4 * HOUR), lateBy: fc.oneof(fc.constant(0), fc.nat(HOUR)) }), {
    maxLength: 300,
    size: 'max',
  });
  const accidents = fc.array(fc.constantFrom(undefined, undefined, undefined, 'crash', 'refusal'), {
    maxLength: 40,
    size: 'max',
  });
  const property = fc.property(
    entries,
    fc.array(fc.nat(HOUR), { maxLength: 30, size: 'max' }),
    accidents,
    (all, waits, planned) => {
      const lastPolls = [5 * HOUR + LATENESS, ...planned.map(() => 1), 1];
      expect(play(all, [...waits, ...lastPolls], planned).seen.size).toBe(all.length);
    },
  );
  fc.assert(property, seeded);
});

test('one wrong time on a page neither ends the trailing pass nor moves its fallback', () => {
  const served = { times: [100, 200, 9 * HOUR], token: 'next', now: 10 * HOUR - 1 };
  const cursor = advance({ settled: 0, lead: 9.5 * HOUR, pass: null }, served);
  expect(cursor).toMatchObject({ settled: 0, pass: { trailing: true, token: 'next' } });
  expect(currentPass(withoutToken(cursor)).start).toBe(100);
});

test.each([3, 10, 45])('with %i notifications a poll, it costs about twice a single pass', (perPoll) => {
  const polls = 100;
  const entries = Array.from({ length: polls * perPoll }, (_, index) => ({
    time: Math.floor((index * 300) / perPoll),
    lateBy: 0,
  }));
  const singlePass = polls * Math.ceil((perPoll + 1) / PAGE);
  expect(play(entries, Array(polls).fill(300)).requests).toBeLessThanOrEqual(2.2 * singlePass);
});

test('a report is asked for again while it settles or lags, and while its URL is bad and active', () => {
  const rules = { settle_time: 1800, refresh_interval: DAY, active_for: 90 * DAY };
  const due = (classification, lastAnalysis, now) =>
    nextDue(
      urlReport.parse({ classification, analysis: { last_analysis: { analysis_time: isoTime(lastAnalysis) } } }),
      5000,
      now,
      rules,
      7000,
    );
  expect([due('known', 5000, 5060), due('known', 5000, 7000)]).toEqual([6800, null]);
  expect([due('known', 1000, 7000), due('known', 1000, 5000 + DAY)]).toEqual([8800, null]);
  expect([due('malicious', 5000, 7000), due('malicious', 5000, 91 * DAY)]).toEqual([7000 + DAY, null]);
  expect([due('malicious', 9000 * DAY, 7000), due('malicious', 9000 * DAY, 91 * DAY)]).toEqual([8800, null]);
  const undated = (now) => nextDue(urlReport.parse({ classification: 'malicious' }), null, now, rules, 100 * DAY);
  expect([undated(189 * DAY), undated(191 * DAY)]).toEqual([190 * DAY, null]);
});
