import { onTestFinished } from 'vitest';
import { Simulator } from '../../src/simulator/index.js';

/** A simulator whose clock stands still, at `now`. */
export async function simulate(options) {
  const simulator = await Simulator.start(options);
  onTestFinished(() => simulator.close());
  simulator.clock.freeze();
  const { cloud, feeds, fleet, clock, credentials } = simulator;
  const settings = { url: cloud.url, ...credentials, retry_delay: '5ms' };
  return { simulator, cloud, feeds, fleet, clock, faults: cloud.faults, now: clock.now(), settings };
}

/** What identifies a detection, from the simulator's entry or from a row. */
export function detectionKey({ feed, record_on, sha1, container_hash }) {
  return `${feed} ${record_on instanceof Date ? record_on.getTime() / 1000 : record_on} ${sha1} ${container_hash}`;
}
