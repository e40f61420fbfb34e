import { expect, test } from 'vitest';
import { sized } from '../../support/backends.js';
import { deploy } from '../../support/deployment.js';
import { deadPort } from '../../support/network.js';
import { expectAllReports } from '../../support/workers.js';

const token = 'the-callback-token';
const REPORTS = sized({ full: 5000, small: 600 });

test(
  `${REPORTS} reports of three Workers land once, with callbacks dropped and doubled and the receiver killed`,
  { timeout: 600_000 },
  async () => {
    const listen = `127.0.0.1:${await deadPort()}`;
    const sources = { worker_callback: { token }, worker_tasks: { schedule: '*/4 * * * * *' } };
    const deployment = await deploy(sources, { own: true, workers: 3, server: { listen }, lake: { flush_rows: REPORTS * 0.3 } });
    const { workers } = deployment.fleet;
    for (const worker of workers)
      worker.callback = { url: `http://${listen}/callbacks/${worker.name}?token=${token}`, drop: 0.2, duplicate: 0.1 };
    function analyse(count) {
      for (let index = 0; index < count; index++) workers[index % 3].add();
      return Promise.all(workers.map((worker) => worker.sendCallbacks()));
    }

    const first = await deployment.spawnRun();
    for (let round = 0; round < 4; round++) await analyse(REPORTS / 10);
    const midway = analyse(REPORTS / 5);
    await expect
      .poll(() => workers[0].history.filter(({ callbacks }) => callbacks?.length).length, { interval: 5 })
      .toBeGreaterThan(REPORTS * 0.124);
    await first.stop('SIGKILL');
    await midway;
    const second = await deployment.run();
    for (let round = 0; round < 4; round++) await analyse(REPORTS / 10);
    expect(await second.stop()).toMatchObject({ status: 0 });
    await deployment.runOnce();

    const outcomes = workers.flatMap(({ history }) => history.map(({ callbacks }) => callbacks));
    const share = (wanted) => outcomes.filter(wanted).length / REPORTS;
    expect(outcomes).toHaveLength(REPORTS);
    expect(share(({ length }) => length === 0)).toBeCloseTo(0.2, 1);
    expect(share(({ length }) => length === 2)).toBeCloseTo(0.1, 1);
    expect(share((statuses) => statuses.includes(0))).toBeGreaterThan(0);
    expect(share((statuses) => statuses.includes(200))).toBeGreaterThan(0.6);
    await expectAllReports(deployment);
    expect(await deployment.sql('SELECT reason FROM gaps UNION ALL SELECT reason FROM dead_letters')).toEqual([]);
    expect(await deployment.runOnce()).toMatchObject([{ source: 'worker_tasks', records: 0 }]);
  },
);
