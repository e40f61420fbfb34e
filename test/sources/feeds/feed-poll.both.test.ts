import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { groupBy } from '../../../src/core/collections.js';
import { DAY, HOUR } from '../../../src/core/time.js';
import { PostgresSink } from '../../../src/sinks/postgres.js';
import { writeEvents } from '../../../src/sinks/sink.js';
import { feeds } from '../../../src/sources/feeds/feeds.js';
import { removeListings } from '../../../src/sources/feeds/listings.js';
import { eventsOf } from '../../../src/transforms/events.js';
import { temporaryDirectory } from '../../support/backends.js';
import { EXPIRED_RAW_KEY } from '../../support/events.js';
import { databaseWith, exported, page, store } from '../../support/intel.js';
import { simulate } from '../../support/simulator.js';

afterEach(() => vi.useRealTimers());

const domains = (count, from = 0) => Array.from({ length: count }, (_, index) => `host-${from + index}.example`);
const wait = (seconds) => vi.setSystemTime(Date.now() + seconds * 1000);

/** Polls the simulator's list as the runner would, without an archive or topics. */
async function listFeed(options = {}) {
  const [{ simulator }, database] = await Promise.all([simulate(), databaseWith()]);
  const { list, server, settings } = simulator.sharing;
  let cursor = null;
  const context = { database, activeFor: 90 * DAY, hooks: {}, cursors: async () => new Map([['block', cursor]]) };
  const configured = () => feeds.options.parse([{ name: 'block', ...settings.list, retries: 0, ...options }]);

  /** With `crashes`, the first page is made and then lost. */
  async function poll({ crashes = false } = {}) {
    const source = feeds.create(configured(), context);
    onTestFinished(() => source.close());
    const [events, outcome] = [[], {}];
    try {
      for await (const step of source.poll('block', cursor, new AbortController().signal)) {
        const made = eventsOf({ source: 'feeds', stream: 'block', pages: step.pages }, EXPIRED_RAW_KEY);
        events.push(...made.map(({ event }) => event));
        if (crashes && made.length > 0) break;
        for (const [kind, some] of groupBy(made, (one) => one.kind))
          await writeEvents(
            new PostgresSink(database),
            kind,
            some.map(({ event }) => event),
          );
        cursor = step.cursor;
      }
    } catch (error) {
      outcome.error = error.message;
    }
    const said = events.map(({ action, value, reason, payload }) => (action ? `${action} ${value}` : (payload ?? reason)));
    return Object.defineProperty({ ...outcome, said: said.sort() }, 'events', { value: events });
  }
  return { database, list, server, options, poll, configured, status: (all = configured()) => feeds.status(all, context, []) };
}

test('an answer that cannot be believed withdraws nothing', async () => {
  const { list, server, options, poll } = await listFeed();
  list.set(domains(20));
  await poll();
  for (const [body, error] of [
    ['<!doctype html><title>Maintenance</title>', 'error page'],
    ['Too many requests, try again later\n', /no indicator|No column/],
    ['', 'is empty'],
    ['# Nothing today\n', 'is empty'],
    ['["host-1.example", "host-2', /cut|JSON/],
    [domains(15).join('\n').slice(0, -3), 'cut short'],
    [domains(9), 'shrunk from 20 entries to 9'],
  ]) {
    list.set(body);
    expect(await poll(), body).toEqual({ said: [], error: expect.stringMatching(error) });
  }
  server.faults.add({ damage: 'cut' });
  expect(await poll()).toEqual({ said: [], error: expect.stringContaining('cannot be reached') });

  list.set(domains(2, 19));
  expect(await poll()).toEqual({ said: ['add host-20.example'], error: expect.stringContaining('nothing is withdrawn') });
  list.set(domains(20));
  expect(await poll()).toEqual({ said: ['remove host-20.example'] });
  list.set('');
  options.max_loss = 100;
  expect((await poll()).said).toHaveLength(20);
});

test('a poll that is repeated after a crash makes the same events, even if the list has grown', async () => {
  const { list, poll } = await listFeed();
  list.set(domains(2));
  const lost = await poll({ crashes: true });
  wait(HOUR);
  list.set(domains(3));
  const idsOf = ({ events }) => events.map(({ event_id }) => event_id);
  expect(idsOf(await poll())).toEqual([...idsOf(lost), expect.any(String)]);
});

test('a list is compared although it is the same: when its options change, daily, and after an operator has emptied it', async () => {
  const { list, server, options, poll, status, database } = await listFeed();
  list.set(['a.example']);
  await poll();
  await poll();
  options.tlp = 'red';
  expect((await poll()).events).toMatchObject([{ tlp: 'RED', is_private: true }]);
  wait(DAY);
  expect(await poll()).toEqual({ said: [] });
  expect(server.requests.map((request) => request.status)).toEqual([200, 304, 200, 200]);
  expect(await status()).toEqual([]);
  expect(await status([])).toMatchObject([
    { name: 'block', state: 'warning', detail: expect.stringContaining('not in the config') },
  ]);

  const { removals } = await removeListings(database, { source: 'block', author: 'tester' }, 'all');
  await store(database, page('listings', {}, [...removals].flat(), 0));
  expect(await status([])).toEqual([]);
  expect(await poll()).toEqual({ said: ['add a.example'] });
});

test('a recent list withdraws nothing, keeps alive what it shows, and has a gap if it has moved on unseen', async () => {
  const { list, poll } = await listFeed({ recent: true, active_for: '8d' });
  list.set(domains(2));
  await poll();
  list.set(domains(2, 1));
  expect(await poll()).toEqual({ said: ['add host-2.example'] });
  wait(5 * DAY);
  const { said, events } = await poll();
  expect(said).toEqual(['add host-1.example', 'add host-2.example']);
  expect(Date.parse(events[0].expires_at)).toBe(Date.now() + 8 * DAY * 1000);
  wait(DAY);
  list.set(domains(1, 9));
  expect(await poll()).toEqual({ said: ['add host-9.example', 'list_moved_on'] });
});

test('what is left out goes on record once, within a limit, and without the key', async () => {
  const { list, poll, status, configured } = await listFeed();
  const bogons = Array.from({ length: 1100 }, (_, index) => `10.0.${index >> 8}.${index & 255}`);
  list.set(['a.example', `key:${configured()[0].token}`, ...bogons]);
  const { said } = await poll();
  expect(said).toHaveLength(1002);
  expect(said).toEqual(expect.arrayContaining(['key:[redacted]', expect.stringMatching(/^101 more entries/)]));
  expect(await status()).toMatchObject([{ state: 'warning', detail: expect.stringContaining('1101 of its 1102') }]);
  list.set(['b.example', 'a.example', `key:${configured()[0].token}`, ...bogons]);
  expect(await poll()).toEqual({ said: ['add b.example'] });
});

test('a file may be packed, and its entries may be allowed ones', async () => {
  const url = join(temporaryDirectory(), 'top.csv.gz');
  const { poll } = await listFeed({ url, action: 'allow' });
  expect((await poll()).error).toContain('cannot be read');
  writeFileSync(url, gzipSync('1,popular.example\n2,duckdns.org\n'));
  expect(await poll()).toEqual({ said: ['allow popular.example', 'duckdns.org'] });
});

test('a feed that is made private hides all that it has listed, even while it is down', async () => {
  const { database, list, options, poll, configured } = await listFeed({ recent: true });
  list.set(domains(2));
  await poll();
  list.set('<html>Maintenance</html>');
  options.tlp = 'red';
  expect(await poll()).toMatchObject({ said: ['add host-0.example', 'add host-1.example'], error: expect.any(String) });
  expect((await poll()).said).toEqual([]);
  expect(await exported(database, 'edl', { type: 'domain' })).toBe('');
  expect(await exported(database, 'edl', { type: 'domain', include_private: true })).toContain('host-1.example');
  options.action = 'allow';
  expect(configured).toThrow('cannot be allow for a private feed');
});
