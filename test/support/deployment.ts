import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import { configSchema } from '../../src/config/schema.js';
import { parseJson } from '../../src/core/json.js';
import { openBackends } from '../../src/backends/index.js';
import { freshBackends, silentLog } from './backends.js';
import { command, spawn, start } from './command.js';
import { API_TOKEN } from './http.js';
import { queryLake } from './lake.js';
import { detectionKey, simulate } from './simulator.js';

async function whenStarted(running) {
  await running.logged('Started');
  return Object.assign(running, { url: running.logs().find(({ url }) => url)?.url });
}

/** A simulator, empty backends and a config file that joins them, driven through commands as a user would. */
export async function deploy(sources, { simulator: simulatorOptions, blank, own, workers = 0, ...more } = {}) {
  const service = await simulate(simulatorOptions);
  for (let count = 0; count < workers; count++) await service.simulator.fleet.addWorker();
  const stores = await freshBackends({ blank, own });
  const file = join(stores.data_dir, 'threatweir.yaml');
  const config = {
    ...stores,
    workers: service.fleet.addresses,
    sources,
    ...more,
    server: { listen: '127.0.0.1:0', api_tokens: [API_TOKEN], ...more.server },
    cloud: { ...service.settings, ...more.cloud },
  };
  const withFile = (args) => (writeFileSync(file, stringify(config)), ['--config', file, ...args]);

  /** Closes them again at once, so that a command can become the owner of a database that is the test's `own`. */
  async function withBackends(work) {
    const backends = await openBackends(configSchema.parse(stores), silentLog);
    return work(backends).finally(() => backends.close());
  }

  const deployment = {
    ...service,
    /** Change it freely: it is written out before each command. */
    config,
    withBackends,
    start: (...args) => start(withFile(args)),
    spawn: (...args) => spawn(withFile(args)),
    command: (args, options) => command(withFile(args), options),
    sql: (statement, parameters) => withBackends(({ database }) => database.query(statement, parameters)),
    lake: (kind, sql) => withBackends(({ objects }) => queryLake(objects, kind, sql)),

    /** Runs a command that must succeed, and resolves to the rows that it prints. */
    async rows(...args) {
      const { status, stdout, stderr } = await deployment.command([...args, '--format', 'json']);
      expect(status, stderr).toBe(0);
      return parseJson(stdout);
    },

    runOnce: () => deployment.rows('run', '--once'),

    /** Starts `run` in this process, and resolves once it is ready. */
    run: (...args) => whenStarted(deployment.start('run', ...args)),

    /** The same in a process of its own, which can be sent signals. */
    spawnRun: (...args) => whenStarted(deployment.spawn('run', ...args)),

    /** Postgres and the lake each hold exactly these entries of the simulator's, once. */
    async expectDetections(entries = service.feeds.servable()) {
      const select = 'SELECT feed, record_on, sha1, container_hash FROM';
      await withBackends(async ({ database, objects }) => {
        expectSameKeys('Postgres', (await database.query(`${select} detections`)).map(detectionKey), entries.map(detectionKey));
        expectSameKeys(
          'the lake',
          (await queryLake(objects, 'detections', `${select} lake`)).map(detectionKey),
          entries.map(detectionKey),
        );
      });
    },
  };
  return deployment;
}

/** Like comparing sorted lists, but with a short report however long they are. */
export function expectSameKeys(where, found, wanted) {
  const [foundSet, wantedSet] = [new Set(found), new Set(wanted)];
  const report = {
    missing: wanted.filter((key) => !foundSet.has(key)).slice(0, 5),
    invented: found.filter((key) => !wantedSet.has(key)).slice(0, 5),
    count: found.length,
  };
  expect(report, where).toEqual({ missing: [], invented: [], count: wanted.length });
}
