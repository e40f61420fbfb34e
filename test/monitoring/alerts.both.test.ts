import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { populateAccount } from '../../src/simulator/populate.js';
import { deploy } from '../support/deployment.js';
import { ask } from '../support/http.js';

const [{ rules }] = parse(readFileSync('examples/alerts.yaml', 'utf8')).groups;
const { panels } = JSON.parse(readFileSync('deploy/helm/threatweir/files/dashboard.json', 'utf8'));
const queries = [...rules, ...panels.flatMap(({ targets }) => targets)].map(({ expr }) => expr);

test('the runbook has one entry for each alert', () => {
  expect(readFileSync('docs/runbook.md', 'utf8').match(/(?<=^## ).*/gm)).toEqual(rules.map(({ alert }) => alert));
});

test('/metrics has every metric that an alert or a panel of the dashboard names, with the labels that it uses', async () => {
  const { simulator, run, runOnce, now, feeds, config } = await deploy(
    {
      family_feed: { families: ['Examplebot'], schedule: '* * * * * *' },
      usage: { start: '2d' },
      account: {},
      worker_telemetry: {},
      worker_callback: { token: 'the-token-for-workers' },
    },
    { workers: 1, cloud: { rate_limits: { management: 1000, usage: 10_000 } } },
  );
  config.destinations = [{ name: 'elastic', ...(await simulator.addReceiver('elasticsearch')).settings }];
  populateAccount(simulator);
  simulator.usage.quotas[0].limit = 1;
  await runOnce();
  feeds.family('Examplebot').add(now - 5);
  simulator.cloud.faults.add({ path: '/Examplebot/', status: 404 });
  const { url } = await run();
  await fetch(`${url}/callbacks`, { method: 'POST' });

  async function missing() {
    const text = await (await ask(`${url}/metrics`)).text();
    return queries.flatMap((expr) => {
      // Prometheus itself adds the job and the instance.
      const labels = [...expr.matchAll(/by \((.*?)\)/g)]
        .flatMap(([, names]) => names.split(', '))
        .filter((name) => !['job', 'instance'].includes(name));
      return expr.match(/(threatweir|process)_\w+/g).filter((name) => {
        const sample = text.split('\n').find((line) => new RegExp(`^${name}[{ ]`).test(line));
        return !sample || !labels.every((label) => new RegExp(`[{,]${label}="`).test(sample));
      });
    });
  }
  await expect.poll(missing).toEqual([]);
});
