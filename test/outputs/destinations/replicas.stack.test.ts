import { expect, test } from 'vitest';
import { backUpDatabase } from '../../support/accidents.js';
import { deployDestinations, listings } from '../../support/destinations.js';
import { file, pages } from '../../support/intel.js';

test('replicas share the work, and send nothing twice', async () => {
  const { add, learn, run, rows, expectAsExported } = await deployDestinations();
  const receivers = [await add('splunk_hec'), await add('elasticsearch')];
  await learn(...listings(3000));
  await Promise.all([run(), run(), run()]);
  for (let part = 0; part < 10; part++) await learn(...listings(100, 5000 + 100 * part));
  await expect.poll(() => rows('destinations', 'status')).toMatchObject([{ state: 'ok' }, { state: 'ok' }]);
  for (const receiver of receivers) expect([await expectAsExported(receiver), receiver.received.length]).toEqual([4000, 4000]);
});

test('a replica that wakes up after its successor has sent a withdrawal does not leave the indicator behind', async () => {
  const { add, learn, spawnRun, run } = await deployDestinations();
  await learn(...listings(2));
  const receiver = await add('webhook');
  receiver.server.faults.add({ delay_ms: 200 });
  const frozen = await spawnRun('--roles', 'sinks');
  await expect.poll(() => receiver.server.requests.length, { interval: 5 }).toBe(1);
  frozen.signal('SIGSTOP');
  await learn(pages.allowed(file(100).md5), pages.allowed(file(101).md5));
  await run('--roles', 'sinks');
  await expect.poll(() => receiver.held('withdrawal')).toHaveLength(2);
  frozen.signal('SIGCONT');
  // A receiver that ignores versions goes by the order of arrival.
  const kinds = () => receiver.received.map(({ type }) => type).join(' ');
  await expect.poll(kinds).toBe('indicator withdrawal withdrawal indicator withdrawal withdrawal');
  expect(receiver.held('indicator')).toEqual([]);
});

test('a database from a backup does not trust what it remembers of the receiver', async () => {
  const { add, feeds, clock, runOnce, rows, config, expectAsExported } = await deployDestinations();
  const list = (number) => (feeds.family('Examplebot').add(clock.now() + 1, { fields: file(number) }), clock.advance(120));
  const receiver = await add('elasticsearch');
  list(1);
  await runOnce();
  const restore = await backUpDatabase(config);
  list(2);
  await rows('allow', 'add', file(1).sha1, '--reason', 'ours');
  await runOnce();
  await rows('allow', 'remove', file(1).sha1);
  await rows('allow', 'add', file(2).sha1, '--reason', 'ours');
  await restore();
  await runOnce();
  expect(await expectAsExported(receiver)).toBe(1);
});
