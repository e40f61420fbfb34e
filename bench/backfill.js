import { setTimeout as sleep } from 'node:timers/promises';
import { withFeed } from './support/feed.js';
import { expectCount, query, servicesCpu, settle, withDeployment } from './support/stack.js';

/** Measures a pipeline that `work` runs to its end over the feed, from empty backends. CPU is in seconds a million entries. */
function measure(feed, work, then) {
  return withFeed(feed, (source) =>
    withDeployment(source, async (deployment) => {
      await settle();
      const before = servicesCpu();
      const { seconds, megabytes, cpu } = await work(deployment);
      const services = Object.entries(servicesCpu()).map(([service, used]) => [service, used - before[service]]);
      const cpus = [['threatweir', cpu], ...services].map(([name, used]) => [`${name}_cpu`, (used * 1e6) / feed.count]);
      await deployment.expectRows('detections', feed.count);
      await deployment.expectLakeRows('detections', feed.count);
      await then?.(deployment);
      return { seconds, rate: feed.count / seconds, megabytes, ...Object.fromEntries(cpus) };
    }),
  );
}

/** One `run --once`. `then` may go on with what it has stored. */
export function backfill(feed, then) {
  return measure(
    feed,
    (deployment) => deployment.start(['run', '--once']).ended,
    async (deployment) => {
      const [{ rows }] = await query(deployment.url, "SELECT rows FROM threatweir.lake_tables WHERE kind = 'detections'");
      expectCount('detections in the table', rows, feed.count);
      await then?.(deployment);
    },
  );
}

/** `run`, which is stopped once its TAXII feed has every indicator. */
export function backfillWithTaxii(feed) {
  const isDone = `SELECT WHERE (SELECT sum(records) FROM threatweir.streams) = ${feed.count}
    AND NOT EXISTS (SELECT FROM threatweir.indicator_queue) AND (SELECT count(*) FROM threatweir.detections) = ${feed.count}`;
  const counts = `SELECT (SELECT count(DISTINCT sha1) FROM threatweir.detections) AS files,
    (SELECT count(*) FROM threatweir.indicator_store WHERE added IS NOT NULL) AS indicators`;
  return measure(
    feed,
    async (deployment) => {
      const running = await deployment.run();
      while ((await query(deployment.url, isDone)).length === 0) await sleep(500);
      return running.stop();
    },
    async ({ url }) => {
      const [{ files, indicators }] = await query(url, counts);
      expectCount('indicators in the feed', indicators, Number(files));
    },
  );
}
