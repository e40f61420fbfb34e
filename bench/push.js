// The first delivery to a real Elasticsearch, and how soon a callback's indicator is at a receiver.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool, request } from 'undici';
import { chunks } from '../dist/core/collections.js';
import { indexTemplate } from '../dist/outputs/destinations/receivers/index-template.js';
import { backfill } from './backfill.js';
import { percentile, sideBySide, timed } from './support/figures.js';
import { CALLBACK_TOKEN, post, report } from './support/reports.js';
import { expectCount, settle, withDeployment } from './support/stack.js';

/** As many as threatweir sends at once. */
const DOCUMENTS_IN_A_REQUEST = 2000;
const CALLBACKS = 30;

async function listen(handle) {
  const server = createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { server, port: server.address().port };
}

async function withElasticsearch(work) {
  const { server, port } = await listen();
  server.close();
  const directory = mkdtempSync(join(tmpdir(), 'threatweir-bench-'));
  chmodSync(directory, 0o755);
  const options = { detached: true, stdio: ['ignore', 'ignore', 'inherit'] };
  const child = spawn('bash', ['scripts/search-server.sh', 'elasticsearch', port, directory, '2g'], options);
  const closed = once(child, 'close');
  const kill = () => child.exitCode === null && child.signalCode === null && process.kill(-child.pid, 'SIGKILL');
  process.once('exit', kill);
  const url = `http://127.0.0.1:${port}`;
  async function call(method, path, body) {
    const answer = await request(url + path, { method, headers: { 'content-type': 'application/json' }, body });
    if (answer.statusCode >= 300) throw new Error(`${method} ${path}: ${await answer.body.text()}`);
    return answer.body.json();
  }
  try {
    while (!(await call('GET', '/_cluster/health').catch(() => undefined))) {
      if (child.exitCode !== null) throw new Error('Elasticsearch did not start');
      await sleep(500);
    }
    return await work(url, call);
  } finally {
    kill();
    await closed;
    rmSync(directory, { recursive: true });
  }
}

async function compare({ runs }, deployment, url, call) {
  const { output } = await deployment.start(['export', '--format', 'ecs']).ended;
  const documents = output.trim().split('\n');
  let indices = 0;

  async function intoNewIndex(load) {
    const index = `logs-ti_bench${++indices}`;
    await settle();
    const seconds = await load(index);
    await call('POST', `/${index}/_refresh`);
    expectCount('documents', (await call('GET', `/${index}/_count`)).count, documents.length);
    await call('DELETE', `/${index}`);
    return { seconds, rate: documents.length / seconds };
  }
  async function bulk(index) {
    const action = (text) =>
      JSON.stringify({ index: { _index: index, _id: JSON.parse(text).event.id, version: 1, version_type: 'external' } });
    const bodies = [...chunks(documents, DOCUMENTS_IN_A_REQUEST)].map((some) =>
      Buffer.from(some.map((text) => `${action(text)}\n${text}\n`).join('')),
    );
    await call('PUT', `/_index_template/${index}`, JSON.stringify(indexTemplate(index)));
    return timed(async () => {
      for (const body of bodies) await call('POST', '/_bulk?filter_path=errors', body);
    });
  }
  async function push(index) {
    // Or else the run would also audit the backfill.
    deployment.config.audit = { settle: '1d' };
    deployment.config.destinations = [{ name: index, type: 'elasticsearch', url, index, proxy: 'none' }];
    return (await deployment.start(['run', '--once', '--roles', 'sinks']).ended).seconds;
  }
  // The first load warms up the server's JVM.
  await intoNewIndex(bulk);
  return sideBySide(runs, { push: () => intoNewIndex(push), bulk: () => intoNewIndex(bulk) });
}

export async function measurePush(plan) {
  let medians;
  await backfill(plan, (deployment) =>
    withElasticsearch(async (url, call) => (medians = await compare(plan, deployment, url, call))),
  );
  return medians;
}

export async function measureCallbackToReceiver() {
  let heard = '';
  const { server, port } = await listen(async (incoming, response) => {
    heard += Buffer.concat(await incoming.toArray());
    response.end();
  });
  const webhook = { name: 'bench', type: 'webhook', url: `http://127.0.0.1:${port}`, secret: 'not-a-secret', proxy: 'none' };
  const config = {
    sources: { worker_callback: { token: CALLBACK_TOKEN } },
    destinations: [{ ...webhook, send: ['indicators'], include_private: true }],
  };
  return withDeployment(config, async (deployment) => {
    const running = await deployment.run();
    const pool = new Pool(running.url);
    const times = [];
    for (let id = 1; id <= CALLBACKS; id++) {
      const { body, sha1 } = report(id, { classification: 3 });
      // The callbacks come at all points between two looks at the queue.
      await sleep(200 + ((id * 137) % 500));
      times.push(
        1000 *
          (await timed(() =>
            post(pool, body).then(async () => {
              while (!heard.includes(sha1)) await sleep(5);
            }),
          )),
      );
    }
    await Promise.all([pool.close(), running.stop()]);
    return { callback_to_receiver_p50_ms: percentile(times, 0.5), callback_to_receiver_p99_ms: percentile(times, 0.99) };
  }).finally(() => server.close());
}
