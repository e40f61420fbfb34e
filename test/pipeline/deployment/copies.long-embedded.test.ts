import { cpSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { installation } from '../../release/installation.js';
import { temporaryDirectory } from '../../support/backends.js';
import { deployDestinations, news } from '../../support/destinations.js';

test.each(['this version', 'a release that kept no lease'])(
  'a copy of a data_dir that %s wrote is refused until it is adopted',
  async (writer) => {
    const deployment = await deployDestinations({ own: true });
    const { config, arrive, runOnce, sql } = deployment;
    const siem = await deployment.add('elasticsearch');
    arrive(5);
    await runOnce();
    news(siem);
    if (writer !== 'this version') {
      await sql('UPDATE deployments SET lease = NULL');
      rmSync(join(config.data_dir, 'objects/deployment/lease.json'));
    }
    config.server.api_tokens = [];
    const { stdout: token } = await deployment.command(['token']);
    const data_dir = temporaryDirectory();
    cpSync(config.data_dir, data_dir, { recursive: true, preserveTimestamps: true, filter: (path) => !path.endsWith('.sock') });
    const copy = installation({ ...config, data_dir });
    const refusal = (words) => ({ status: 1, stderr: expect.stringContaining(words) });

    expect(await copy.launch('run', '--once').ended).toMatchObject(refusal('adopt --copy'));
    await copy.output('adopt', '--copy');
    expect(await copy.output('token')).not.toBe(token);
    expect(await copy.launch('run', '--once').ended).toMatchObject(refusal('the destination elasticsearch'));
    expect(await deployment.command(['adopt', '--copy'])).toMatchObject(refusal('is no copy'));
    expect(news(siem)).toEqual([]);

    // The copy is promoted.
    await copy.output('adopt', '--moved', '--yes');
    arrive(5);
    await copy.output('run', '--once');
    expect(siem.held('indicator')).toHaveLength(10);
  },
);
