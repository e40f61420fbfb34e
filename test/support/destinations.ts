import { parse } from 'csv-parse/sync';
import { expect } from 'vitest';
import { expectSameKeys } from './deployment.js';
import { deployFamily } from './feed.js';
import { file, pages, store } from './intel.js';

export const TYPES = ['elasticsearch', 'splunk_hec', 'sentinel', 'webhook'];

/** Pages that list the files with the numbers from `first` on. */
export const listings = (count, first = 100) =>
  Array.from({ length: count }, (_, index) => pages.listed('Emotet', file(first + index)));

/** A page that lists the file, and is fetched after every task so far. */
export const listedNow = (family, number) => ({
  ...pages.listed(family, file(number), 0),
  observed_at: new Date().toISOString(),
});

/** The rows of `export --format csv` with these flags. */
export async function exportedRows({ command }, ...flags) {
  const { status, stdout, stderr } = await command(['export', '--format', 'csv', ...flags]);
  expect(status, stderr).toBe(0);
  return parse(stdout, { columns: true });
}

/** A deployment with one Worker, whose stand-ins for destinations are added one by one. */
export async function deployDestinations(more) {
  const deployment = await deployFamily({ workers: 1, sources: { worker_tasks: {} }, destinations: [], ...more });
  const { simulator, config, fleet, clock } = deployment;
  await deployment.runOnce();
  return Object.assign(deployment, {
    learn: (...all) => deployment.withBackends(({ database }) => store(database, ...all)),

    /** Resolves to the stand-in, whose `options` are its part of the config. */
    async add(type, options) {
      const receiver = await simulator.addReceiver(type);
      receiver.options = { name: type, ...receiver.settings, send: ['indicators'], ...options };
      config.destinations.push(receiver.options);
      return receiver;
    },

    /** Has the Worker let a file pass. It becomes a finding once the file is listed. */
    pass: (number, given) =>
      fleet.workers[0].add({ submitted: clock.now() - 60, hashes: file(number), classification: 1, files: 1, ...given }),

    async expectAsExported(receiver, ...flags) {
      const wanted = (await exportedRows(deployment, ...flags)).map(({ id }) => id);
      expectSameKeys(
        receiver.options.name,
        receiver.held('indicator').map(({ id }) => id),
        wanted,
      );
      return wanted.length;
    },
  });
}

/** What a stand-in has received since the last call, as "type id". */
export const news = (receiver) => receiver.received.splice(0).map(({ type, id }) => `${type} ${id}`);
