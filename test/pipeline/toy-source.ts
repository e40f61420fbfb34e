// A source, a transform and a record kind that threatweir does not ship: the readings of some thermometers.
import { z } from 'zod';
import { CATALOG } from '../../src/config/catalog.js';
import * as option from '../../src/core/options.js';
import { double, text, time } from '../../src/records/columns.js';
import { defineKind, draft } from '../../src/records/kind.js';
import { rawPage } from '../../src/records/page.js';

const readings = defineKind({
  name: 'readings',
  columns: { sensor: text, taken_at: time, celsius: double },
  identity: (row) => [row.sensor, row.taken_at],
  identityTime: 'taken_at',
  key: (row) => row.sensor,
  retention: { column: 'taken_at', source: 'thermometers' },
  // This is all that it takes to be a source of indicators.
  sightings: () => [
    {
      ...{ type: 'url', subject: "'http://' || sensor || '.example/'", source: 'thermometers', names: ["'Heatwave'"] },
      ...{ verdict: "CASE WHEN celsius > 3 THEN 'malicious' ELSE 'known' END", said_at: 'taken_at' },
      ...{ first_seen: ['taken_at'], last_seen: ['taken_at'] },
    },
  ],
});

export const TOY_MIGRATION = `CREATE TABLE threatweir.readings (
  event_id text PRIMARY KEY, schema_version bigint NOT NULL, observed_at timestamptz NOT NULL, raw_ref text NOT NULL,
  sensor text NOT NULL, taken_at timestamptz NOT NULL, celsius float8 NOT NULL)`;

const transform = ({ body, context }) =>
  JSON.parse(body).map(({ taken_at, celsius }) => draft(readings, { sensor: context.sensor, taken_at, celsius }));

const PAGE_SIZE = 2;

/** `served` holds each sensor's readings. The source notes in `calls` which of its hooks the engine has called. */
export function toyCatalog(served, calls) {
  const thermometers = {
    options: z.strictObject({ sensors: z.array(option.text), retention: option.duration('1d', '365d') }),
    create: ({ sensors }) => ({
      schedule: '* * * * *',
      concurrency: 1,
      streams: sensors,
      async *poll(sensor, cursor) {
        for (let next = cursor ?? 0; next < served[sensor].length;) {
          const page = served[sensor].slice(next, next + PAGE_SIZE);
          next += page.length;
          const body = Buffer.from(JSON.stringify(page));
          yield { pages: [rawPage('thermometer', { sensor }, body)], cursor: next, position: Date.now() / 1000 };
        }
      },
      checks: { thermometers: async () => `${sensors.length} sensors` },
    }),
    prune: async () => void calls.push('prune'),
    afterReplay: async () => void calls.push('afterReplay'),
    retry: async ({ payload }) => ({ obstacle: `Recalibrate, and ignore ${JSON.parse(payload).celsius}` }),
    status: async ({ sensors }) => [{ part: 'batteries', name: 'all', state: 'ok', records: sensors.length, detail: 'Full.' }],
  };
  return {
    sources: { ...CATALOG.sources, thermometers },
    transforms: { ...CATALOG.transforms, thermometer: transform },
    kinds: [...CATALOG.kinds, readings],
  };
}
