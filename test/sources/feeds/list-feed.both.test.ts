import { expect, test } from 'vitest';
import { deploy } from '../../support/deployment.js';

test('a list is stored by its differences, and the stores agree with the archive', async () => {
  const { simulator, config, runOnce, rows, sql } = await deploy({});
  const { list, server, settings } = simulator.sharing;
  config.feeds = [{ name: 'block', ...settings.list, family: 'FauxRAT' }];
  list.set(['a.example', '192.0.2.0/24', 'hxxp://b[.]example/x', '10.0.0.1']);
  expect(await runOnce()).toMatchObject([{ source: 'feeds', records: 3, dead_letters: 1 }]);
  expect(await runOnce()).toMatchObject([{ records: 0, dead_letters: 0 }]);
  expect(server.requests.map(({ status }) => status)).toEqual([200, 304]);

  list.set(['10.0.0.1', 'c.example', 'hxxp://b[.]example/x', '192.0.2.0/24']);
  expect(await runOnce()).toMatchObject([{ records: 2, dead_letters: 0 }]);
  expect(await sql('SELECT value, families, sources FROM indicators WHERE active_until > now() ORDER BY value')).toEqual(
    ['192.0.2.0/24', 'c.example', 'http://b.example/x'].map((value) => ({ value, families: ['FauxRAT'], sources: ['block'] })),
  );
  const status = await rows('status', '--check');
  expect(status.filter(({ part }) => ['feeds', 'dead_letters'].includes(part))).toMatchObject([
    { name: 'block', state: 'ok' },
    { name: 'feeds', state: 'ok', records: 1, detail: expect.stringContaining('private') },
  ]);
  await rows('audit');
});
