import { expect, test } from 'vitest';
import { deploy } from '../support/deployment.js';

test('health_listen serves the probes and the metrics in every role, without a token, and nothing else', async () => {
  const server = { listen: '127.0.0.1:0', health_listen: '127.0.0.1:0', api_tokens: ['a-token-for-the-api'] };
  const { run } = await deploy({ worker_callback: { token: 'the-token-for-workers' } }, { server });
  for (const role of ['sources', 'sinks', 'server', 'enrich']) {
    const running = await run('--roles', role);
    const { health_url } = running.logs().find((line) => line.health_url);
    const status = async (path, init) => (await fetch(health_url + path, init)).status;
    for (const path of ['/healthz', '/readyz', '/metrics']) await expect.poll(() => status(path), { message: role }).toBe(200);
    const withToken = { headers: { authorization: 'Bearer a-token-for-the-api' } };
    const others = ['/', '/v1/lookup?q=a.example', '/v1/console/health', '/taxii2/'].map((path) => status(path, withToken));
    expect(
      await Promise.all([...others, status('/callbacks?token=the-token-for-workers', { method: 'POST', body: '{}' })]),
    ).toEqual(Array(5).fill(404));
    expect(running.url && (await fetch(`${running.url}/metrics`)).status).toBe(role === 'server' ? 401 : undefined);
    expect(await running.stop()).toMatchObject({ status: 0 });
  }
});
