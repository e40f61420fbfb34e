import { expect } from 'vitest';
import { keysIn } from './backends.js';
import { deploy } from './deployment.js';

/** A deployment that reads one family. `arrive` gives the feed a new batch of entries. */
export async function deployFamily({ schedule, sources, ...more } = {}) {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'], start: '3d', schedule }, ...sources }, more);
  const { feeds, clock, command, withBackends } = deployment;
  const objects = (work) => withBackends((backends) => work(backends.objects));
  return Object.assign(deployment, {
    objects,
    keys: (folder) => objects((store) => keysIn(store, folder)),
    deleteObjects: (keys) => objects((store) => Promise.all(keys.map((key) => store.delete(key)))),

    arrive(count = 100) {
      feeds.family('Examplebot').add(clock.now() + 1, { count });
      clock.advance(120);
    },

    /** Polls a new batch, and leaves it unread in the topics. */
    async arriveUnread(count) {
      deployment.arrive(count);
      await deployment.rows('run', '--once', '--roles', 'sources');
    },

    /** Resolves to the rows of `status` that are warnings or failures, and checks that `--check` agrees. */
    async troubles() {
      const { status, stdout, stderr } = await command(['status', '--check', '--format', 'json']);
      const found = JSON.parse(stdout).filter(({ state }) => ['warning', 'failing'].includes(state));
      expect(status, stdout + stderr).toBe(found.length > 0 ? 1 : 0);
      return found.map(({ part, name, detail }) => `${part} ${name}: ${detail}`);
    },

    /** Both stores hold each entry once, and `status --check` passes. */
    async expectComplete() {
      await deployment.expectDetections();
      expect(await deployment.troubles()).toEqual([]);
    },

    async expectRefusal(args, ...words) {
      const { status, stderr } = await command(args);
      expect(status, stderr).toBe(1);
      for (const word of words) expect(stderr).toContain(word);
    },
  });
}
