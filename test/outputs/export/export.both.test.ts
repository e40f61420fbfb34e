import { EcsFlat } from '@elastic/ecs';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { delegate } from '../../../src/backends/database/database.js';
import {
  AWKWARD_URL,
  catchUp,
  databaseWith,
  daysAgo,
  defaults,
  enriched,
  exported,
  file,
  hosts,
  iso,
  pages,
  store,
  variety,
} from '../../support/intel.js';

const values = async (database, filter) =>
  parse(await exported(database, 'csv', filter), { columns: true })
    .map(({ value }) => value)
    .sort();
const sorted = (...all) => all.map((one) => (typeof one === 'number' ? file(one).sha1 : one)).sort();
const ODD = 'https://odd.example/';

test('an export holds what is bad, active, public and not allowed, unless a filter says otherwise', async () => {
  const database = await databaseWith(...variety());
  expect(await values(database, {})).toEqual(sorted(1, 2, AWKWARD_URL, ODD));
  expect(await values(database, { include_inactive: true, include_private: true, type: 'file' })).toEqual(sorted(1, 2, 3, 5));
  expect(await values(database, { family: ['emotet'] })).toEqual(sorted(1));
  expect(await values(database, { family: ['cve-2099-0001', 'none'] })).toEqual(sorted(1));
  expect(await values(database, { since: { ago: 10 * 86_400 }, verdict: 'malicious' })).toEqual(sorted(1, AWKWARD_URL));
  expect(await values(database, { type: 'md5' })).toEqual(sorted(1));
  expect(JSON.parse(await exported(database, 'stix', { family: ['none'] }))).toEqual({ type: 'bundle', id: expect.any(String) });
});

test('a file that is listed many times is exported once', async () => {
  const [first, middle, last] = sorted(1, 2, 3);
  const listings = [first, ...Array(2100).fill(middle), last].map((sha1, index) =>
    pages.listed('Emotet', { sha1 }, 1 + index / 1000),
  );
  expect(await values(await databaseWith(...listings), {})).toEqual([first, middle, last]);
});

test('the view, and an export by a user who may not write, have what still waits for the writer', async () => {
  const database = await databaseWith(...variety());
  await catchUp(database);
  await store(
    database,
    pages.allowed(file(1).md5),
    pages.listed('Emotet', file(7)),
    pages.listed('Other', { sha1: file(2).sha1 }),
  );
  const view = () => database.query('SELECT * FROM indicators ORDER BY value');
  const readOnly = delegate((call) =>
    database.transaction((sql) =>
      sql.script('SET TRANSACTION READ ONLY').then(() => call({ ...sql, transaction: (work) => work(sql) })),
    ),
  );
  const early = await view();
  expect(await values(readOnly, {})).toEqual(sorted(2, 7, AWKWARD_URL, ODD));
  await catchUp(database);
  expect(early).toEqual(await view());
});

test("a Worker's finding adds nothing to a public indicator", async () => {
  const database = await databaseWith(pages.listed('Emotet', { sha1: file(1).sha1 }, 5), pages.analysed('worker-1', 1, 3));
  for (const format of ['ecs', 'ocsf', 'stix', 'csv']) {
    const finding = new RegExp(`worker|Homegrown|${file(1).md5}`);
    const text = await exported(database, format);
    expect(text, format).toContain(file(1).sha1);
    expect(text, format).not.toMatch(finding);
    expect(await exported(database, format, { include_private: true }), format).toMatch(finding);
  }
});

test('the lists have the form that their readers want, and text stays text', async () => {
  const database = await databaseWith(...variety());
  const { md5, sha1, sha256 } = file(1);
  expect(parse(await exported(database, 'csv'), { columns: true }).find(({ value }) => value === file(2).sha1)).toMatchObject({
    families: `'=1+1,"x"\nFamily`,
    tlp: 'AMBER',
  });
  const description = 'malicious file: Emotet, CVE-2099-0001 (TLP:AMBER)';
  expect(parse(await exported(database, 'splunk', { family: ['Emotet'] }))).toEqual([
    ['description', 'file_hash', 'file_name', 'weight'],
    ...[sha256, sha1, md5].map((hash) => [description, hash, '', '80']),
  ]);
  expect(parse(await exported(database, 'splunk', { type: 'url', verdict: 'malicious' }))).toEqual([
    ['description', 'http_referrer', 'http_user_agent', 'url', 'weight'],
    ['malicious URL: Web.Hyperlink.Bad (TLP:AMBER)', '', '', AWKWARD_URL, '80'],
  ]);
  const [head, ...rows] = (await exported(database, 'zeek'))
    .trimEnd()
    .split('\n')
    .map((line) => line.split('\t'));
  expect(head).toEqual(['#fields', 'indicator', 'indicator_type', 'meta.source', 'meta.desc']);
  expect(rows.map(({ length }) => length)).toEqual([4, 4, 4, 4, 4, 4]);
  expect(rows).toContainEqual([md5, 'Intel::FILE_HASH', 'threatweir', description]);
  expect(rows.map(([value]) => value)).toContain(`evil.example/it's\\x5ca,"b"\\x09c?é='`);
  expect([await exported(database, 'suricata'), await exported(database, 'suricata', { type: 'md5' })]).toEqual([
    `${sha256}\n`,
    `${md5}\n`,
  ]);
  await expect(exported(database, 'suricata', { type: 'sha1' })).rejects.toThrow('no list of the type sha1');
});

test('a URL is exported for Zeek as Zeek sees it', async () => {
  const urls = [
    'http://a.example/two%20words%2541',
    'https://b.example/in#/step',
    'ftp://ann:pw@c.example:81/%C3%A9%09',
    'http://d.example/%FF%5c',
  ];
  const text = await exported(await databaseWith(...urls.map((url) => pages.url(url, 'malicious'))), 'zeek');
  expect(text.match(/^[^#][^\t]*(?=\tIntel)/gm).sort()).toEqual([
    'a.example/two words%41',
    'b.example/in',
    'c.example:81/é\\x09',
    'd.example/\\xff\\x5c',
  ]);
});

function leaves(value, path = '') {
  if (Array.isArray(value)) return value.flatMap((member) => leaves(member, path));
  return typeof value === 'object'
    ? Object.entries(value).flatMap(([key, member]) => leaves(member, path ? `${path}.${key}` : key))
    : [[path, value]];
}

test('every ECS field exists, and holds a value that ECS expects', async () => {
  const database = await databaseWith(...variety(), ...hosts());
  const log = `${JSON.stringify({ message: `${file(1).md5} from https://odd.example/` })}\n`;
  const lines =
    (await exported(database, 'ecs', {}, { ...defaults, tlp: 'AMBER+STRICT' })) + (await enriched(database, log)).text;
  const found = lines
    .trimEnd()
    .split('\n')
    .flatMap((line) => leaves(JSON.parse(line)));
  const expected = (name) => EcsFlat[name].expected_values ?? EcsFlat[name].allowed_values?.map((allowed) => allowed.name);
  // ECS has no field for how closely a match resembles its indicator, so that one is ours.
  expect(found.filter(([name, value]) => !EcsFlat[name] || expected(name)?.includes(value) === false)).toEqual(
    Array(2).fill(['threat.enrichments.matched.level', 'exact']),
  );
  for (const name of [
    'threat.group.name',
    'threat.indicator.ip',
    'threat.indicator.url.domain',
    'threat.enrichments.indicator.file.hash.md5',
    'threat.enrichments.indicator.url.full',
  ])
    expect(found.map(([path]) => path)).toContain(name);
});

test('since finds each indicator once, by whichever source saw it last', async () => {
  const [notified, judged] = ['http://notified.example/', 'http://judged.example/'];
  const reputation = { sources: [{ source: 'lab', detection: 'malicious', detect_time: iso(0.5) }] };
  const database = await databaseWith(
    ...[1, 2, 3, 4, 5].map((number) => pages.listed('Emotet', file(number), 20)),
    ...[0.1, 0.2].map((age) => pages.listed('Emotet', file(1), age)),
    pages.listed('Other', { ...file(2), last_seen_on: daysAgo(0.5) }, 20),
    pages.served(ODD, file(3), 0.5),
    pages.analysed('worker-1', 4, 1, 0.5),
    pages.url(notified, 'malicious', 20),
    pages.url(notified, 'malicious', 0.5),
    pages.url(judged, 'malicious', 0.5, { last_seen: undefined, third_party_reputations: reputation }),
    pages.url(ODD, 'malicious', 20),
  );
  const since = { ago: 86_400 };
  expect(await values(database, { since })).toEqual(sorted(1, 2, 3, notified, judged));
  expect(await values(database, { since, include_private: true, type: 'file' })).toEqual(sorted(1, 2, 3, 4));
});
