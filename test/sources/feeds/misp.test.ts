import { describe, expect, test } from 'vitest';
import type { JsonObject } from '../../../src/core/json.js';
import { readEvent } from '../../../src/sources/feeds/formats/misp.js';
import { Progress } from '../../../src/sources/feeds/misp/progress.js';
import { feedReader } from '../../support/feed-reader.js';
import { simulate } from '../../support/simulator.js';

const [MD5, OTHER_MD5, SHA256] = ['a'.repeat(32), 'b'.repeat(32), 'd'.repeat(64)];

const attribute = (type: string, value: string, more?: JsonObject) => ({ type, value, to_ids: true, ...more });
const tags = (...names: string[]) => names.map((name) => ({ name }));
const valuesOf = (event: JsonObject) => readEvent(event).statements.map(({ value }) => value);

describe('an event', () => {
  test.each([
    ['filename|sha256', `a|b.exe|${SHA256.toUpperCase()}`, [SHA256]],
    ['malware-sample', `a.exe|${MD5}`, [MD5]],
    ['domain|ip', 'a.example|192.0.2.1', ['a.example', '192.0.2.1']],
    ['ip-dst|port', '2001:db8::1|443', ['2001:db8::1']],
    ['hostname|port', 'a.example|443', ['a.example']],
    ['ip-src', '192.0.2.0/24', ['192.0.2.0/24']],
    ['url', 'hxxp://a[.]example/x|y', ['http://a.example/x|y']],
    ['url', 'a.example', ['http://a.example/', 'https://a.example/']],
  ])('gives the values of %s %s', (type, value, values) =>
    expect(valuesOf({ Attribute: [attribute(type, value)] })).toEqual(values),
  );

  test('reports what is for detection and cannot be used, and passes over the rest', () => {
    const unusable = [
      attribute('imphash', MD5),
      attribute('link', 'https://a.example/'),
      attribute('uri', '/x'),
      attribute('md5', 'x'),
    ];
    const others = [{ to_ids: false }, { to_ids: '0' }, { deleted: true }, { deleted: '1' }].map((more) =>
      attribute('md5', MD5, more),
    );
    const read = readEvent({
      Attribute: [...unusable, ...others],
      Object: [{ deleted: true, Attribute: [attribute('md5', MD5)] }],
    });
    expect(read).toMatchObject({ statements: [], unusable: unusable.map(({ value }) => ({ text: value })) });
  });

  test("takes a file object's hashes for one file, and no others", () => {
    const hashes = [attribute('md5', MD5), attribute('sha256', SHA256)];
    const file = { name: 'file', Attribute: [...hashes, attribute('ssdeep', '3:a:b'), attribute('malware-sample', `a|${MD5}`)] };
    expect(readEvent({ Object: [file] })).toMatchObject({ statements: [{ value: SHA256, md5: MD5 }], unusable: [] });
    expect(valuesOf({ Attribute: hashes })).toEqual([MD5, SHA256]);
    expect(valuesOf({ Object: [{ name: 'file', Attribute: [...hashes, attribute('md5', OTHER_MD5)] }] })).toHaveLength(3);
    expect(valuesOf({ Object: [{ name: 'pe-section', Attribute: hashes }] })).toEqual([]);
  });

  test('does not take the host of a URL object', () => {
    const Attribute = [attribute('url', 'https://docs.example/x'), attribute('domain', 'docs.example')];
    expect(valuesOf({ Object: [{ name: 'url', Attribute }] })).toEqual(['https://docs.example/x']);
  });

  test("gives an attribute the strictest marking, and its own and the event's galaxies", () => {
    const { statements } = readEvent({
      info: 'Campaign',
      timestamp: '100',
      Tag: tags('tlp:green', 'misp-galaxy:threat-actor="Sofacy"', 'misp-galaxy:mitre-attack-pattern="Phishing - T1566"'),
      Attribute: [
        attribute('md5', MD5, { Tag: tags('TLP:RED', 'misp-galaxy:malpedia="Emotet"'), comment: 'Dropper', timestamp: '50' }),
        attribute('md5', OTHER_MD5, { Tag: tags('tlp:white') }),
      ],
    });
    expect(statements).toMatchObject([
      { tlp: 'RED', families: ['Emotet'], actors: ['Sofacy'], reason: 'Dropper', last_seen: 50 },
      { tlp: 'GREEN', families: undefined, actors: ['Sofacy'], reason: 'Campaign', last_seen: 100 },
    ]);
  });
});

describe('a feed', () => {
  const domain = (number: number) => [attribute('domain', `d${number}.example`)];

  async function start(count: number, more?: object) {
    const { misp, server, settings } = (await simulate()).simulator.sharing;
    const uuids = Array.from({ length: count }, (_, number) => misp.publish(domain(number)));
    const fetched = () => server.requests.splice(0).flatMap(({ url }) => /[\w-]{36}/.exec(url) ?? []);
    return { misp, server, uuids, fetched, settings: settings.misp, feed: feedReader({ ...settings.misp, ...more }) };
  }

  test('is fetched where its timestamps have changed, also for an event that is published long after its last edit', async () => {
    const { misp, feed, uuids, fetched } = await start(3);
    await feed.poll();
    fetched();
    await feed.poll(() => expect.unreachable());
    const changed = [misp.publish(domain(7), { uuid: uuids[0] }), misp.publish(domain(8), { timestamp: '1000' })];
    misp.events.delete(uuids[1]);
    expect(await feed.poll()).toEqual(['d2.example', 'd7.example', 'd8.example']);
    expect(fetched().sort()).toEqual(changed.sort());
  });

  test.each([{ status: 404 }, { status: 500 }, { body: '<html>' }, { body: '{}' }, { damage: 'truncate' }])(
    'goes on past an event that answers %j, keeps what that had, and tries it again',
    async (fault) => {
      const { misp, feed, server, uuids, fetched } = await start(1);
      await feed.poll();
      misp.publish(domain(1), { uuid: uuids[0] });
      misp.publish(domain(2));
      server.faults.add({ path: uuids[0], ...fault });
      await expect(feed.poll()).rejects.toThrow("1 of the manifest's 2 events could not be read");
      expect(feed.values()).toEqual(['d0.example', 'd2.example']);
      fetched();
      expect([await feed.poll(), fetched()]).toEqual([['d1.example', 'd2.example'], uuids]);
    },
  );

  test('fetches an event again while it is older than the manifest says', async () => {
    const { misp, feed, server, uuids } = await start(1);
    server.faults.add({ path: uuids[0], body: JSON.stringify({ Event: misp.events.get(uuids[0]) }) });
    misp.publish(domain(1), { uuid: uuids[0] });
    expect([await feed.poll(), await feed.poll()]).toEqual([['d0.example'], ['d1.example']]);
  });

  test('that goes down is not asked for every event', async () => {
    const { feed, server, fetched } = await start(100);
    server.faults.add({ after: 1, times: 1000, status: 503 });
    await expect(feed.poll()).rejects.toThrow('503');
    expect(fetched()).toHaveLength(16);
  });

  test.each([
    ['{}', 'is empty'],
    ['[]', 'is empty'],
    ['{"error":{"code":1}}', 'not a MISP manifest'],
    ['', 'not JSON'],
  ])('withdraws nothing for the manifest %j', async (body, problem) => {
    const { feed, server } = await start(2);
    await feed.poll();
    server.faults.add({ path: 'manifest', body });
    await expect(feed.poll()).rejects.toThrow(problem);
    expect(feed.values()).toHaveLength(2);
  });

  test.each([50, 100])('that loses most events withdraws them only if max_loss allows it: %d', async (max_loss) => {
    const { misp, feed, uuids } = await start(4, { max_loss });
    await feed.poll();
    for (const uuid of uuids) misp.events.delete(uuid);
    misp.publish(domain(9));
    const problem = await feed.poll().then(() => '', String);
    expect([problem, feed.values().length]).toEqual(max_loss < 100 ? [expect.stringContaining('lost 4 events'), 5] : ['', 1]);
  });

  test('may be given by the address of its manifest, and asks for no path that a key of that names', async () => {
    const { misp, settings, server } = await start(1);
    misp.events.set('../list', { timestamp: 1 });
    const feed = feedReader({ ...settings, url: `${settings.url}manifest.json` });
    expect([await feed.poll(), feed.unusable]).toMatchObject([['d0.example'], [{ text: '../list' }]]);
    expect(server.requests).toHaveLength(2);
  });

  test('of 10,000 events has a small cursor, which still finds each change', () => {
    const manifest = Array.from({ length: 10_000 }, (_, number) => ({ uuid: `event-${number}`, timestamp: 1000 }));
    const first = new Progress(manifest, '');
    for (const entry of first.pending) if (entry.uuid !== 'event-1') first.pending.delete(entry);
    expect(first.cursor.length).toBeLessThan(35_000);
    manifest[2].timestamp++;
    const pending = [...new Progress(manifest, first.cursor).pending].map(({ uuid }) => uuid);
    expect(pending).toEqual(expect.arrayContaining(['event-1', 'event-2']));
    expect(pending.length).toBeLessThan(30);
  });
});
