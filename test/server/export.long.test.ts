import { parse } from 'csv-parse/sync';
import { expect, test, vi } from 'vitest';
import { STIX_MARKINGS } from '../../src/records/marking.js';
import { PEER_HEADER } from '../../src/records/relay.js';
import { deployDestinations, news, TYPES } from '../support/destinations.js';
import { API_TOKEN, ask } from '../support/http.js';
import { file, hosts, indicatorId, iso, pages } from '../support/intel.js';

const PUBLIC_TOKEN = 'a-token-without-private';
const AS_PUBLIC = { authorization: `Bearer ${PUBLIC_TOKEN}` };
const STRICT = `marking-definition--${STIX_MARKINGS['AMBER+STRICT']}`;

async function serve(...known) {
  const deployment = await deployDestinations({
    server: { api_tokens: [API_TOKEN, { token: PUBLIC_TOKEN, scopes: ['intel'] }] },
  });
  await deployment.learn(...known);
  const { url } = await deployment.run('--roles', 'server');
  async function get(path, headers) {
    const response = await ask(url + path, { headers });
    return { status: response.status, headers: Object.fromEntries(response.headers), text: await response.text() };
  }

  /** Resolves to a client that keeps its last tag, and resolves to the text if it has changed. */
  async function client(path) {
    let { etag } = (await get(path)).headers;
    return async () => {
      const { status, headers, text } = await get(path, { 'if-none-match': `"other", ${etag}` });
      expect(status).toBeOneOf([200, 304]);
      etag = headers.etag;
      return status === 200 ? text : undefined;
    };
  }
  return { ...deployment, get, client };
}

test('a tag holds until an indicator or an allowance changes or ends', async () => {
  const { learn, get, client, sql } = await serve(
    pages.listing('isac', '192.0.2.0/31', { last_seen: iso(1) }),
    pages.listing('isac', '192.0.2.9', { expires_at: iso(-1 / 48), last_seen: iso(2) }),
  );
  const path = '/v1/export/edl?type=ip&limit=9';
  const changed = await client(path);
  await learn(pages.listed('Emotet', file(1)), pages.listing('isac', 'evil.example'));
  expect(await changed()).toBeUndefined();

  const tag = { 'if-none-match': (await get(path)).headers.etag };
  for (const [other, headers] of [
    [`${path}9`],
    [`${path}&include_private=true`],
    [path, AS_PUBLIC],
    [path, { [PEER_HEADER]: '1' }],
  ])
    expect((await get(other, { ...tag, ...headers })).status).toBe(200);

  await learn(pages.allowed('192.0.2.1', iso(-1)));
  expect([await changed(), await changed()]).toEqual(['192.0.2.0\n192.0.2.9\n', undefined]);
  // The allowance runs out by the database's clock.
  await sql('UPDATE allow_decisions SET expires_at = now()');
  await sql('UPDATE indicator_queue SET due_at = now()');
  expect(await changed()).toBe('192.0.2.0/31\n192.0.2.9\n');

  const recent = await client(`/v1/export/edl?type=ip&since=${Math.ceil((Date.now() - Date.parse(iso(1))) / 1000) + 2400}s`);
  vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true, now: Date.parse(iso(-1 / 48)) + 1000 });
  expect([await changed(), await changed()]).toEqual(['192.0.2.0/31\n', undefined]);
  vi.setSystemTime(Date.now() + 2_400_000);
  expect(await recent()).toBe('');
});

test('the command and the route say what a list lacks, and another threatweir gets only what is first-hand', async () => {
  const { get, command } = await serve(
    ...hosts(),
    pages.listing('peer', '192.0.2.7', { is_relayed: true, expires_at: iso(-9) }),
    pages.listing('isac', '192.0.2.7', { expires_at: iso(-2) }),
  );
  expect((await get('/v1/export/suricata?type=ip&limit=2')).headers).toMatchObject({
    'x-truncated': 'true',
    'x-omitted': '1 (a range of more than 256 addresses)',
  });
  expect((await get('/v1/export/edl?type=ip&limit=4')).headers).not.toHaveProperty('x-truncated');
  const { status, stdout, stderr } = await command(['export', '--format', 'suricata', '--type', 'ip', '--limit', '1']);
  expect([status, stdout, stderr]).toEqual([0, '192.0.2.7\n', expect.stringMatching(/Left out for 1 .*range.*was cut/s)]);
  for (const query of ['edl?limit=0', 'edl?type=md5', 'rpz?after=0', 'csv?after=0&limit=5', 'stix?limit=5'])
    expect((await get(`/v1/export/${query}`)).status, query).toBe(400);

  for (const query of ['', '&after=0', '&include_inactive=true']) {
    const { headers, text } = await get(`/v1/export/csv?type=ip${query}`, { [PEER_HEADER]: '1' });
    const ends = Object.fromEntries(parse(text, { columns: true }).map((row) => [row.value, row.active_until]));
    expect([headers[PEER_HEADER], ends['192.0.2.7'], ends['2001:db8:1::/48']]).toEqual(['1', iso(-2), undefined]);
  }
});

test("no output understates a source's marking, or shows what is private without the right to it", async () => {
  const red = pages.listing('secret', 'red.example', { tlp: 'RED', is_private: true, families: ['Hush'] });
  const { get, client, learn } = await serve(...hosts(), red);
  const markings = {
    'csv?type=ip': 'AMBER',
    rpz: 'AMBER+STRICT',
    'stix?after=0': 'AMBER+STRICT',
    'zeek?include_private=true': 'RED',
  };
  for (const [query, tlp] of Object.entries(markings))
    expect((await get(`/v1/export/${query}`)).headers['x-tlp']).toBe(`TLP:${tlp}`);

  const domains = '/taxii2/intel/collections/domains/objects';
  const taxii = await get(domains);
  const { objects } = JSON.parse(taxii.text);
  expect(objects[0].id).toBe(STRICT);
  expect(objects.filter((one) => one.object_marking_refs?.includes(STRICT)).map(({ type }) => type)).toEqual([
    'malware',
    'indicator',
    'relationship',
  ]);

  const manifest = async () => Object.entries(JSON.parse((await get('/v1/misp/manifest.json')).text));
  const eventOf = async (title) => (await manifest()).find(([, { info }]) => info.startsWith(title));
  expect((await eventOf('Qakbot'))[1].Tag).toEqual([{ name: 'tlp:amber+strict' }]);
  const events = (await manifest()).map(([id]) => `/v1/misp/${id}.json`);
  for (const path of [domains, ...events, '/v1/export/stix?after=0', '/v1/export/edl?type=domain', '/v1/export/ecs'])
    expect((await get(path)).text).not.toMatch(/red\.example|Hush/);

  const [id, { Tag }] = await eventOf('Other domains');
  const clients = await Promise.all(['manifest.json', 'hashes.csv', `${id}.json`].map((name) => client(`/v1/misp/${name}`)));
  const changes = () => Promise.all(clients.map((changed) => changed()));
  expect([Tag, await changes()]).toEqual([[{ name: 'tlp:amber' }], [undefined, undefined, undefined]]);
  await learn(pages.listing('isac', 'bücher.example', { verdict: 'suspicious', tlp: 'AMBER+STRICT' }));
  expect(JSON.parse((await changes())[2]).Event.Tag).toEqual([{ name: 'tlp:amber+strict' }]);
  const later = await get(`${domains}?added_after=${taxii.headers['x-taxii-date-added-last']}`);
  expect(JSON.parse(later.text).objects).toMatchObject([{ object_marking_refs: [STRICT] }]);
});

test('every destination gets domains and addresses, a change of marking, and nothing private', async () => {
  const { add, learn, runOnce, pass, expectAsExported } = await deployDestinations();
  const receivers = [];
  for (const type of TYPES) receivers.push(await add(type));
  const addresses = await add('webhook', { name: 'addresses', indicator_type: 'ip' });
  const findings = await add('sentinel', { name: 'findings', send: ['findings'] });
  const seen = { first_seen: iso(2), last_seen: iso(1) };
  await learn(
    ...hosts(),
    pages.listing('isac', 'same.example', seen),
    pages.listing('secret', 'red.example', { tlp: 'RED', is_private: true }),
  );
  pass(1);
  await runOnce();
  for (const receiver of receivers) expect([await expectAsExported(receiver), news(receiver).length]).toEqual([7, 7]);
  expect(await expectAsExported(addresses, '--type', 'ip')).toBe(4);

  await learn(pages.listing('isac', 'same.example', { ...seen, tlp: 'GREEN' }), pages.allowed('198.51.0.0/16'));
  await runOnce();
  const wanted = [`indicator ${indicatorId('same.example')}`, `withdrawal ${indicatorId('198.51.100.0/24')}`];
  for (const receiver of receivers) expect(news(receiver).sort()).toEqual(wanted);

  await learn({ ...pages.listing('isac', file(1).sha1, { tlp: 'AMBER+STRICT' }), observed_at: new Date().toISOString() });
  await runOnce();
  expect(JSON.stringify(findings.received)).toContain(STRICT);
});
