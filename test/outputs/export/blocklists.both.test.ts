import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { StoreWriter } from '../../../src/intel/store/writer.js';
import { exportIndicators, Shortfall } from '../../../src/outputs/export/export.js';
import { NewestLines } from '../../../src/outputs/export/newest.js';
import { databaseWith, defaults, exported, iso, pages, store } from '../../support/intel.js';

const bad = (value, age = 1) => pages.listing('isac', value, { last_seen: iso(age) });
const allowedByFeed = (value, action = 'allow') => pages.listing('popular', value, { action });

async function list(database, format, request) {
  const shortfall = new Shortfall();
  const parts = exportIndicators(database, new StoreWriter(database, defaults), format, request, defaults, shortfall);
  const lines = (await Readable.from(parts).toArray()).join('').split('\n').slice(0, -1);
  return { lines, sorted: lines.toSorted(), isCut: shortfall.isCut, omitted: Object.fromEntries(shortfall.omitted) };
}

test('a list of URLs has what a firewall can match, once, and counts what would block more or be skipped', async () => {
  const urls = [
    ...['http://a.example/x?id=1#top', 'https://ann:pw@a.example/x?id=1', 'https://b.example:8443/é b'],
    ...[
      'http://c.example/ok#top',
      'http://c.example/dir/',
      'http://c.example/di',
      'https://d.example/',
      'https://d.example/a/..',
    ],
    ...['http://e.example/*/a', 'http://e.example/^', 'ftp://f.example/a', `http://g.example/${'a'.repeat(246)}`],
  ];
  const allowed = [pages.allowed('https://c.example/ok'), allowedByFeed('https://c.example/dir/~good')];
  const database = await databaseWith(...urls.map((url) => pages.url(url, 'malicious')), ...allowed);
  const { sorted, omitted } = await list(database, 'edl', {});
  expect(sorted).toEqual(['a.example/x?id=1', 'b.example:8443/%C3%A9%20b', 'c.example/di']);
  expect(omitted).toEqual({
    'a URL whose entry would block an allowed one': 2,
    'a URL without a path would block its whole host': 2,
    'a URL with * or ^ would be read as a pattern': 2,
    'a URL that is not HTTP or HTTPS': 1,
    'a URL of more than 255 characters': 1,
  });
  expect((await exported(database, 'zeek')).match(/^a\.example/gm)).toHaveLength(1);
});

test('lists of domains and addresses leave out what is allowed, and keep the newest under a limit', async () => {
  const database = await databaseWith(
    ...[bad('evil.example', 2), bad('new.example', 1), bad('fine.example'), pages.allowed('fine.example')],
    ...[allowedByFeed('ok.evil.example'), allowedByFeed('notevil.example'), pages.allowed('was.new.example', iso(1))],
    ...[allowedByFeed('gone.new.example'), allowedByFeed('gone.new.example', 'disallow')],
    ...[bad('192.0.2.0/29', 2), bad('192.0.2.0', 3), bad('2001:db8::/127', 1), bad('2001:db8:1::/48', 4)],
    ...[pages.allowed('192.0.2.1'), allowedByFeed('192.0.2.4/30'), allowedByFeed('192.0.2.8')],
  );
  expect(await list(database, 'edl', { type: 'domain', limit: 3 })).toMatchObject({
    lines: ['new.example', '*.new.example', 'evil.example'],
    isCut: false,
    omitted: { 'the subdomains of a domain with an allowed one': 1 },
  });
  const networks = ['192.0.2.0', '192.0.2.2/31', '2001:db8:1::/48', '2001:db8::/127'];
  expect((await list(database, 'edl', { type: 'ip' })).sorted).toEqual(networks);
  expect(await list(database, 'edl', { type: 'ip', limit: 2 })).toMatchObject({ lines: [networks[3], networks[0]], isCut: true });
  expect(await list(database, 'suricata', { type: 'ip' })).toMatchObject({
    sorted: ['192.0.2.0', '192.0.2.2', '192.0.2.3', '2001:db8::', '2001:db8::1'],
    omitted: { 'a range of more than 256 addresses': 1 },
  });
  expect((await list(database, 'suricata', { type: 'domain' })).lines.map(atob).sort()).toEqual(['evil.example', 'new.example']);
  const zeek = (await list(database, 'zeek', {})).sorted.slice(1).map((line) => line.split('\t', 2).join(' '));
  expect(zeek).toEqual([
    ...networks.map((one) => `${one} Intel::${one.includes('/') ? 'SUBNET' : 'ADDR'}`),
    ...['evil.example Intel::DOMAIN', 'new.example Intel::DOMAIN'],
  ]);
  expect((await list(database, 'splunk', { type: 'ip' })).sorted).toEqual([
    'description,ip,weight',
    ...networks.map((one) => `malicious address (TLP:AMBER),${one},80`),
  ]);
  expect((await list(database, 'splunk', { type: 'domain', limit: 1 })).lines).toEqual([
    'description,domain,weight',
    'malicious domain (TLP:AMBER),new.example,80',
  ]);
  await expect(exported(database, 'stix', { limit: 1 })).rejects.toThrow('takes no limit');

  await store(database, bad(`${'a'.repeat(60)}.`.repeat(4) + 'example'));
  const zone = await list(database, 'rpz', { limit: 5 });
  expect([zone.lines.slice(3), Object.values(zone.omitted)]).toEqual([
    [
      ...['new.example CNAME .', '*.new.example CNAME .', 'evil.example CNAME .'],
      ...['ok.evil.example CNAME rpz-passthru.', '*.ok.evil.example CNAME rpz-passthru.'],
    ],
    [1],
  ]);
});

test('a limit keeps the same lines in whatever order they come', () => {
  const all = Array.from({ length: 100 }, (_, index) => (index * 37) % 100);
  for (const order of [all, all.toReversed()]) {
    const newest = new NewestLines(3);
    for (const n of order) newest.add({ last_seen: iso(n), id: n }, [{ text: `${n}`, key: `${Math.floor(n / 2)}` }]);
    expect([newest.lines().map(({ text }) => text), newest.isCut]).toEqual([['0', '2', '4'], true]);
  }
});
