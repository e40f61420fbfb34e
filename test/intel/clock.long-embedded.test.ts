import { expect, test } from 'vitest';
import { shiftedClock } from '../support/clock.js';
import { deploy } from '../support/deployment.js';
import { exportedRows } from '../support/destinations.js';
import { cursorFollower, mispFollower } from '../support/followers.js';
import { ask } from '../support/http.js';
import { file, iso, pages, store } from '../support/intel.js';
import { spawn } from '../support/command.js';

test("the outputs come right after the database's clock was far ahead for a moment", async () => {
  const deployment = await deploy({}, { own: true });
  const { config, withBackends, sql, runOnce } = deployment;
  const learn = (...all) => withBackends(({ database }) => store(database, ...all));
  await runOnce();
  // The embedded database runs in this process, and so has its clock.
  const clock = shiftedClock();
  const running = spawn(['--config', `${config.data_dir}/threatweir.yaml`, 'run', '--roles', 'server'], { env: clock.env });
  await running.logged('Started');
  const { url } = running.logs().find((line) => line.url);
  const [changes, misp] = [cursorFollower(deployment), mispFollower()];
  const shift = async (days) => {
    clock.set(days * 86_400);
    await expect
      .poll(async () => Math.abs((await sql('SELECT now()'))[0].now - Date.now() - days * 86_400_000))
      .toBeLessThan(60_000);
  };
  await learn(pages.listed('Emotet', file(1)), pages.listed('Emotet', file(2)), pages.allowed(file(2).md5, iso(-30)));
  expect([await changes(), await misp(url)]).toEqual([[`${file(1).sha1} malicious`], Object.values(file(1)).sort()]);

  await shift(100);
  await learn(pages.listed('Emotet', file(3)));
  expect(await misp(url)).toEqual([]);
  await shift(0);

  const active = [1, 3].map((number) => file(number).sha1).sort();
  expect((await exportedRows(deployment)).map(({ value }) => value).sort()).toEqual(active);
  expect(await changes()).toEqual(active.map((value) => `${value} malicious`));
  expect((await misp(url)).filter(({ length }) => length === 40)).toEqual(active);
  const { objects } = await (await ask(`${url}/taxii2/intel/collections/files/objects/?match[type]=indicator`)).json();
  expect(
    objects
      .filter(({ valid_until }) => Date.parse(valid_until) > Date.now())
      .map(({ name }) => name)
      .sort(),
  ).toEqual(active);
});
