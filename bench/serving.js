// What a running pipeline costs and how soon it answers, with detections stored.
import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { percentile, sideBySide, timed } from './support/figures.js';
import { CALLBACK_TOKEN, post, report } from './support/reports.js';
import { API_HEADERS, query } from './support/stack.js';

const LOOKUPS = 2000;
const CALLBACKS = 50;
const IDLE_SECONDS = 20;

async function isKnown(pool, value) {
  const { body } = await pool.request({ method: 'GET', path: '/v1/lookup', query: { q: value }, headers: API_HEADERS });
  return (await body.json()).found;
}

async function latencies(name, items, work) {
  const all = [];
  for (const item of items) all.push((await timed(() => work(item))) * 1000);
  return { [`${name}_p50_ms`]: percentile(all, 0.5), [`${name}_p99_ms`]: percentile(all, 0.99) };
}

export async function measureServing({ runs }, deployment) {
  // A pipeline that was still working the backfill into the TAXII feed would not be idle.
  Object.assign(deployment.config, { intel: { taxii: false }, sources: { worker_callback: { token: CALLBACK_TOKEN } } });
  const stored = await query(deployment.url, `SELECT sha1 FROM threatweir.detections ORDER BY random() LIMIT ${LOOKUPS / 2}`);
  const lookups = stored.flatMap(({ sha1 }) => [
    [sha1, true],
    [hash('sha1', sha1), false],
  ]);
  let task = 0;
  return sideBySide(runs, {
    async serving() {
      let running;
      const start_seconds = await timed(async () => (running = await deployment.run()));
      const pool = new Pool(running.url);
      await sleep(5000);
      const before = running.usage().cpu;
      await sleep(IDLE_SECONDS * 1000);
      const idle_cpu_percent = ((running.usage().cpu - before) / IDLE_SECONDS) * 100;
      const lookup = await latencies('lookup', lookups, async ([value, known]) => {
        if ((await isKnown(pool, value)) !== known) throw new Error(`The lookup of ${value} is wrong`);
      });
      const reports = Array.from({ length: CALLBACKS }, () => report(++task));
      const callback = await latencies('callback_to_lookup', reports, async ({ body, sha1 }) => {
        await post(pool, body);
        while (!(await isKnown(pool, sha1))) await sleep(5);
      });
      await Promise.all([pool.close(), running.stop()]);
      return { start_seconds, idle_cpu_percent, ...lookup, ...callback };
    },
  });
}
