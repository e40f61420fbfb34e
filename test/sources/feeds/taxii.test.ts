import { describe, expect, test } from 'vitest';
import { describe as describeError } from '../../../src/core/failure.js';
import { feedReader } from '../../support/feed-reader.js';
import { simulate } from '../../support/simulator.js';
import { indicates, indicator, MARKINGS, onDay, stix, stixId } from '../../support/stix.js';

const domains = (...numbers: number[]) => numbers.map((number) => `d${number}.example`);

async function start() {
  const { simulator, clock } = await simulate();
  const { taxii, server, settings } = simulator.sharing;
  taxii.pageSize = 3;
  /** Adds a batch of indicators for each list of numbers. */
  const addBatches = (...batches: number[][]) =>
    batches.forEach((batch) => taxii.add(...batch.map((number) => indicator(number))));
  return { taxii, server, clock, addBatches, settings: settings.taxii, feed: feedReader(settings.taxii) };
}

describe('paging loses nothing where objects of one time span a border', () => {
  const BATCHES = [[1, 2], [3, 4], [5, 6], [7]];
  const ALL = domains(...BATCHES.flat());

  test.each([true, false])('with tokens: %s, also if the process dies after each step', async (givesTokens) => {
    const { taxii, feed, addBatches, settings } = await start();
    taxii.givesTokens = givesTokens;
    addBatches(...BATCHES);
    expect(await feedReader(settings).poll()).toEqual(ALL);
    for (let polls = 0; polls < BATCHES.length; polls++) await feed.poll(() => feed.restart() ?? false);
    expect([feed.values(), feed.unusable]).toEqual([ALL, []]);
  });

  test('when the server forgets its tokens, even within a batch that fills several pages', async () => {
    const { taxii, feed, addBatches } = await start();
    addBatches([1], [2, 3, 4, 5, 6, 7, 8, 9]);
    expect(await feed.poll(() => taxii.tokens.clear())).toEqual(domains(1, 2, 3, 4, 5, 6, 7, 8, 9));
  });

  test('and what a server without tokens cannot serve is on record', async () => {
    const { taxii, feed, addBatches } = await start();
    taxii.givesTokens = false;
    addBatches([1, 2, 3, 4], [5]);
    expect(await feed.poll()).toEqual(domains(1, 2, 3, 5));
    expect(feed.unusable).toMatchObject([{ reason: expect.stringContaining('no way to ask') }]);
  });
});

test('a poll that finds nothing new makes one request and no step', async () => {
  const { feed, addBatches, server, clock } = await start();
  addBatches([1, 2, 3, 4]);
  clock.advance(120);
  await feed.poll();
  server.requests.length = 0;
  await feed.poll(() => expect.unreachable());
  expect(server.requests).toMatchObject([{ url: expect.stringContaining('added_after=') }]);
});

test('an older version that arrives later undoes neither a change nor a revocation', async () => {
  const { taxii, feed, clock } = await start();
  taxii.add(indicator(1, { modified: onDay(3), revoked: true }), indicator(2, { modified: onDay(3), name: 'newer' }));
  clock.advance(120);
  await feed.poll();
  feed.restart();
  taxii.add(indicator(1), indicator(2), indicator(3));
  expect(await feed.poll()).toEqual(domains(2, 3));
  expect(feed.statements()[0]).toMatchObject({ reason: 'newer' });
});

test('families and markings count from any page and any poll', async () => {
  const { taxii, feed, clock, addBatches } = await start();
  const poll = () => (clock.advance(120), feed.poll());
  const [emotet, own] = [stix('malware', 1, { name: 'Emotet' }), stixId('marking-definition', 1)];
  taxii.add(indicator(1), indicator(2, { object_marking_refs: [own] }));
  addBatches([3, 4, 5]);
  taxii.add(
    indicates(1, emotet),
    emotet,
    stix('report', 1, { object_refs: [indicator(1).id], object_marking_refs: [MARKINGS.red] }),
  );
  await feed.poll(() => false);
  expect(feed.statements().slice(0, 2)).toMatchObject([{ families: ['Emotet'], tlp: 'RED' }, { tlp: 'RED' }]);
  expect(feed.unusable).toMatchObject([{ text: own }]);
  await poll();

  feed.restart();
  taxii.add(indicator(1, { modified: onDay(2), name: 'second' }), indicates(3, emotet));
  await poll();
  expect(feed.statements().slice(0, 3)).toMatchObject([{ families: ['Emotet'], reason: 'second' }, {}, { families: ['Emotet'] }]);

  taxii.add(indicates(1, emotet, { modified: onDay(2), revoked: true }), { ...emotet, name: 'Geodo', modified: onDay(2) });
  await poll();
  expect(feed.statements().slice(0, 3)).toMatchObject([{ families: undefined }, {}, { families: ['Geodo'] }]);

  taxii.add(stix('marking-definition', 1, { definition: { tlp: 'green' } }));
  await poll();
  expect(feed.statements()[1]).toMatchObject({ tlp: 'GREEN' });
});

test('a server that has no filters is read all the same', async () => {
  const { taxii, feed, server } = await start();
  server.faults.add({ path: 'match', times: 1000, status: 400 });
  const emotet = stix('malware', 1, { name: 'Emotet' });
  taxii.add(indicator(1));
  await feed.poll();
  taxii.add(emotet, indicates(1, emotet));
  await feed.poll();
  expect(feed.statements()).toMatchObject([{ families: ['Emotet'] }]);
});

test.each([
  [{ more: true, next: 'same', objects: [indicator(1)] }, /nothing new in 20 pages/],
  [{ more: true, next: 'same' }, /nothing new in 20 pages/],
  [{ more: true, objects: [indicator(1)] }, /neither next nor/],
  [{ title: 'Down for maintenance' }, /not a TAXII envelope/],
])('a server that always answers %j is an error', async (envelope, problem) => {
  const { feed, server } = await start();
  server.faults.add({ path: '/objects/', times: 1000, body: JSON.stringify(envelope) });
  await expect(feed.poll()).rejects.toThrow(problem);
});

test('a server that refuses each of its tokens is an error', async () => {
  const { feed, server, addBatches } = await start();
  addBatches([1, 2, 3, 4]);
  server.faults.add({ path: 'next=', times: 1000, status: 400 });
  await expect(feed.poll()).rejects.toThrow(/keeps refusing/);
});

test("the address is a collection's in any form, and any other gets the list of collections", async () => {
  const { addBatches, settings, server } = await start();
  const { url } = settings;
  addBatches([1]);
  for (const form of [url.slice(0, -1), `${url}objects`, `${url}objects/`]) {
    const feed = feedReader({ ...settings, url: form });
    expect([await feed.poll(), await feed.check()]).toEqual([domains(1), expect.stringContaining('Shared indicators')]);
  }
  for (const path of ['/taxii2', '/taxii2/group/', '/taxii2/group/collections/', '/taxii2/group/collections/wrong/']) {
    const feed = feedReader({ ...settings, url: server.url + path });
    for (const attempt of [feed.poll, feed.check]) expect(await attempt().catch(describeError)).toContain(`${url} ("Shared`);
  }
});

test('a collection of observables alone says why nothing is taken', async () => {
  const { taxii, feed } = await start();
  taxii.add(stix('domain-name', 1, { value: 'a.example' }));
  expect([await feed.poll(), feed.unusable]).toMatchObject([[], [{ text: 'observables' }]]);
});
