import { withFeed } from './support/feed.js';
import { servicesCpu, settle, withDeployment } from './support/stack.js';

/** One `run --once` over `count` entries, from empty backends. `then` may go on with what it has stored. */
export function backfill(feed, then) {
  return withFeed(feed, (source) =>
    withDeployment(source, async (deployment) => {
      await settle();
      const before = servicesCpu();
      const { seconds, megabytes, cpu } = await deployment.start(['run', '--once']).ended;
      const services = Object.entries(servicesCpu()).map(([service, used]) => [`${service}_cpu`, used - before[service]]);
      await deployment.expectRows('detections', feed.count);
      await deployment.expectLakeRows('detections', feed.count);
      await then?.(deployment);
      return { seconds, rate: feed.count / seconds, megabytes, cpu, ...Object.fromEntries(services) };
    }),
  );
}
