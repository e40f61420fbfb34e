// A large file is cut into ranges for the cores. Here the ranges are tiny, so that the cuts fall everywhere.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { planTasks } from '../../src/logs/hunt/plan.js';
import { temporaryDirectory } from '../support/backends.js';
import { hunted, knowing, unfiltered } from '../support/logs.js';

const known = knowing('http://bad.example/a');
const events = (from, to) =>
  Array.from({ length: to - from }, (_, index) => ({
    n: String(from + index),
    host: (from + index) % 37 === 0 ? 'bad.example' : 'good.example',
    uri: '/a',
  }));
const EVENTS = events(0, 3000);
const lines = (some, write, ending = '\n') => some.map((one) => write(one) + ending).join('');
const zeek = (some, names) =>
  `#fields\t${names.join('\t')}\n${lines(some, (one) => names.map((name) => one[name]).join('\t'))}#close\n`;
const xml = (between) => (one) =>
  `<Event>${Object.entries(one)
    .map(([name, value]) => `<Data Name='${name}'>${value}</Data>`)
    .join(between)}</Event>`;

const LOGS = {
  ndjson: `\ufeff${lines(EVENTS, JSON.stringify, '\r\n\r\n')}`,
  'an array with an event on each line': `{"value":[\n${EVENTS.map((one) => JSON.stringify(one)).join(',\n')}\n],"next":null}`,
  'an array that is indented': JSON.stringify(EVENTS, null, 1),
  csv: `Export\nn,host,uri\n${lines(EVENTS, (one) => Object.values(one).join())}`,
  'csv with later cells that span lines': `n,host,uri,note\n${lines(EVENTS, (one) => `${Object.values(one)},"${one.n > 1500 ? '\n0,bad.example,/b,\n'.repeat(3) : ''}"`)}`,
  zeek: zeek(events(0, 1500), ['n', 'host', 'uri']) + zeek(events(1500, 3000), ['n', 'host', 'uri']),
  'zeek whose columns change':
    zeek(events(0, 2900), ['n', 'host', 'uri']) +
    zeek(events(2900, 3000), ['uri', 'n', 'host']) +
    zeek(events(3000, 6000), ['uri', 'n', 'host']),
  xml: lines(EVENTS, xml('')),
  'xml that spans lines': lines(EVENTS, xml('\n')),
  kv: lines(EVENTS, ({ n, host, uri }) => `n=${n} host=${host} uri=${uri}`).trimEnd(),
};

test('a file that is searched in ranges gives the rows, lines and counts that it gives in one piece', async () => {
  const [folder, taskBytes] = [temporaryDirectory(), { least: 9000, most: 9000 }];
  const paths = Object.entries(LOGS).map(([name, log]) => (writeFileSync(join(folder, name), log), join(folder, name)));
  const place = { name: paths[0], size: LOGS.ndjson.length, kind: 'file' };
  expect(planTasks([place], 2, taskBytes).length).toBeGreaterThan(10);
  const [split, whole] = [
    await hunted(known, { paths, show: ['n'], taskBytes }),
    await hunted(unfiltered(known), { paths, show: ['n'] }),
  ];
  const { rows, events: count, matched, unparsed, partial, unreadable } = whole;
  expect(split).toMatchObject({ rows, events: count, matched, unparsed, partial, unreadable });
  expect([count, matched, unparsed, partial, unreadable]).toEqual([33_000, 9 * 82 + 163, 0, 0, []]);
  expect(rows.filter(({ event, shown: [n] }) => event !== Number(n) + 1)).toEqual([]);
  expect(split.scanned).toBeGreaterThan(30_000);
});
