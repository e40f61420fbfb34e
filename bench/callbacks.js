import { Pool } from 'undici';
import { sideBySide, timed } from './support/figures.js';
import { start } from './support/process.js';
import { CALLBACK_TOKEN, FILES_IN_A_REPORT, post, report } from './support/reports.js';
import { settle, withDeployment } from './support/stack.js';

const CONNECTIONS = 64;

/** Resolves to the seconds until all are acknowledged. */
async function send(url, bodies) {
  const pool = new Pool(url, { connections: CONNECTIONS });
  const waiting = bodies.values();
  async function connection() {
    for (const body of waiting) await post(pool, body);
  }
  return timed(() => Promise.all(Array.from({ length: CONNECTIONS }, connection))).finally(() => pool.close());
}

export function measureCallbacks({ runs, count: entries }) {
  const count = entries / 50;
  const bodies = Array.from({ length: count }, (_, id) => report(id + 1).body);
  return sideBySide(runs, {
    callbacks: () =>
      withDeployment({ sources: { worker_callback: { token: CALLBACK_TOKEN } } }, async (deployment) => {
        const running = await deployment.run();
        await settle();
        const seconds = await send(running.url, bodies);
        const draining = await timed(() => running.stop());
        for (const [kind, rows] of Object.entries({ worker_tasks: count, worker_files: count * FILES_IN_A_REPORT })) {
          await deployment.expectRows(kind, rows);
          await deployment.expectLakeRows(kind, rows);
        }
        const rate_to_rows = count / (seconds + draining);
        return {
          rate: count / seconds,
          rate_to_rows,
          rows_per_second: rate_to_rows * (1 + FILES_IN_A_REPORT),
          bytes: bodies[0].length,
        };
      }),
    async bare() {
      const server = start(['bench/programs/bare-handler.js']);
      await settle();
      return { rate: count / (await send(await server.line('http'), bodies).finally(() => server.stop())) };
    },
  });
}
