import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { populateAccount } from '../../src/simulator/populate.js';
import { deploy } from '../support/deployment.js';

const [{ rules }] = parse(readFileSync('examples/alerts.yaml', 'utf8')).groups;

test('the runbook has one entry for each alert', () => {
  expect(readFileSync('docs/runbook.md', 'utf8').match(/(?<=^## ).*/gm)).toEqual(rules.map(({ alert }) => alert));
});

test('/metrics has every metric that an alert names, with the labels that it uses', async () => {
  const { simulator, run, runOnce, now, feeds, config } = await deploy(
    {
      family_feed: { families: ['Examplebot'], schedule: '* * * * * *' },
      usage: { start: '2d' },
      account: {},
      worker_telemetry: {},
    },
    { workers: 1, cloud: { rate_limits: { management: 1000, usage: 10_000 } } },
  );
  config.destinations = [{ name: 'elastic', ...(await simulator.addReceiver('elasticsearch')).settings }];
  populateAccount(simulator);
  simulator.usage.quotas[0].limit = 1;
  await runOnce();
  feeds.family('Examplebot').add(now - 5);
  const { url } = await run();

  async function missing() {
    const text = await (await fetch(`${url}/metrics`)).text();
    return rules.flatMap(({ expr }) => {
      const labels = [...expr.matchAll(/by \(job, (.*?)\)/g)].flatMap(([, names]) => names.split(', '));
      return expr.match(/threatweir_\w+/g).filter((name) => {
        const sample = text.split('\n').find((line) => line.startsWith(`${name}{`));
        return !sample || !labels.every((label) => new RegExp(`[{,]${label}="`).test(sample));
      });
    });
  }
  await expect.poll(missing).toEqual([]);
});
