import { expect, test } from 'vitest';
import { deploy } from '../support/deployment.js';

test('url report, files and latest ask the cloud, and their help says who else may learn of the URL', async () => {
  const { simulator, config, now, rows, command } = await deploy({}, { blank: true });
  const url = 'http://bad.example/a';
  simulator.urls.facts.set(url, { classification: 'malicious', files: 1200 });
  simulator.notifications.timeline.scatter(1100, now - 3000, now);
  expect(await rows('url', 'report', url)).toMatchObject([
    { url, verdict: 'malicious', third_party_reputations: { statistics: { malicious: 1 } } },
  ]);
  expect(await rows('url', 'files', url)).toHaveLength(1200);
  expect(await rows('url', 'files', url, '--verdict', 'malicious')).toMatchObject([
    { verdict: 'malicious', malware_family: 'MockStealer' },
  ]);
  expect(await rows('url', 'latest')).toHaveLength(1100);
  simulator.notifications.timeline.add(now - 10, { fields: { analysis_time: 'never' } });
  expect(await command(['url', 'latest'])).toMatchObject({ status: 1, stderr: expect.stringContaining('is left out') });
  expect([...simulator.urls.shared]).toEqual([]);
  config.cloud.private = false;
  await rows('url', 'report', url);
  expect([...simulator.urls.shared]).toEqual([url]);
  for (const name of ['report', 'files', 'latest'])
    expect((await command(['url', name, '--help'])).stdout).toMatch(/third\s+parties/);
});
