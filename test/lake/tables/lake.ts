// One kind's lake and table, driven without a pipeline.
import { hash } from 'node:crypto';
import { onTestFinished } from 'vitest';
import { configSchema } from '../../../src/config/schema.js';
import { CATALOG } from '../../../src/config/catalog.js';
import { Committer } from '../../../src/lake/tables/committer.js';
import { compactTables, updateTables } from '../../../src/lake/tables/rounds.js';
import { closeServices, openServices } from '../../../src/pipeline/services.js';
import { detections } from '../../../src/records/detection.js';
import { LakeSink } from '../../../src/sinks/lake/lake.js';
import { writeEvents } from '../../../src/sinks/sink.js';
import { freshBackends, openMigrated, silentLog } from '../../support/backends.js';
import { feedEvents } from '../../support/events.js';
import { file } from '../../support/intel.js';

export const idsOf = (...events) =>
  events
    .flat()
    .map(({ event_id }) => event_id)
    .sort();

/** Detections number `from` up to, but not including, `to`, of one date. */
export const detectionsOn = (day, from, to) =>
  feedEvents(
    Array.from({ length: to - from }, (_, index) => ({ ...file(from + index), record_on: Date.parse(day) / 1000 + index })),
  );

export const digestOf = (bytes) => hash('sha256', bytes);

/** The same store, which calls `before` ahead of each write and delete. */
export function watched(objects, before) {
  const wrap = (name) => ({ value: async (key, ...rest) => (await before(key, name), objects[name](key, ...rest)) });
  return Object.create(objects, Object.fromEntries(['put', 'create', 'putFile', 'delete'].map((name) => [name, wrap(name)])));
}

/** A process on these backends. `with` gives another, in which something differs. */
function processOn(backends, lake, kind) {
  const config = configSchema.parse({ lake, outage_limit: '1s' });
  const services = openServices({ config, catalog: { ...CATALOG, kinds: [kind] }, backends, log: silentLog, once: true });
  onTestFinished(() => closeServices(services));
  const sink = new LakeSink(backends, { scope: async () => '', advance: async () => undefined }, config.lake);
  return {
    ...backends,
    services,
    write: (events) => writeEvents(sink, kind, events),
    commit: () => updateTables(services),
    compact: () => compactTables(services),
    /** One step without the lease and without retries, with every date counted as quiet. */
    async step() {
      const committer = new Committer(services, services.shutdown.closing);
      await committer.schedule.hasten(kind);
      return committer.step(kind, (await committer.schedule.tables())[0]);
    },
    with: ({ lake: more, kind: other = kind, ...own }) => processOn({ ...backends, ...own }, { ...lake, ...more }, other),
  };
}

export const openLake = async (lake = {}, kind = detections) => processOn(await openMigrated(await freshBackends()), lake, kind);
