import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { parseJson } from '../../src/core/json.js';
import { temporaryDirectory } from '../support/backends.js';
import { spawn, start } from '../support/command.js';

/** The commands of one build, on `config`. Those of a release, in the folder `build`, run as processes, and this checkout's in the test's. */
export function installation(config, build) {
  const file = join(temporaryDirectory(), 'threatweir.yaml');
  writeFileSync(file, stringify(config));
  const launch = (...args) => (build ? spawn : start)(['--config', file, ...args], { build });
  const output = (...args) => launch(...args).succeeded();

  return {
    launch,
    output,
    rows: async (...args) => parseJson(await output(...args, '--format', 'json')),

    /** Does `work`, with the server's address, beside a `run` of these roles. That keeps the embedded database open, which saves each command a second or two. */
    async whileRunning(roles, work) {
      const running = launch('run', '--roles', roles);
      await running.logged('Started');
      const result = await work(running.logs().find(({ url }) => url)?.url);
      await running.stop();
      await running.succeeded();
      return result;
    },
  };
}
