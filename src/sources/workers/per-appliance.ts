import type { Appliance } from '../../api/worker/appliance.js';
import { Failure } from '../../core/failure.js';
import type { Json } from '../../core/json.js';
import type { PolledSource, Step } from '../source.js';

interface PerAppliance {
  poll(appliance: Appliance, cursor: Json, signal: AbortSignal): AsyncIterable<Step>;
  check(appliance: Appliance): Promise<string>;
}

const APPLIANCES_AT_ONCE = 16;

/** A source with one stream for each appliance. */
export function fleetSource(name: string, fleet: Appliance[], each: PerAppliance): Omit<PolledSource, 'schedule'> {
  if (fleet.length === 0)
    throw new Failure('usage', `sources.${name} has no Worker to poll`, { remedy: 'List them under workers.' });
  return {
    concurrency: APPLIANCES_AT_ONCE,
    streams: fleet.map((appliance) => appliance.name),
    async *poll(stream, cursor, signal) {
      for (const appliance of fleet) if (appliance.name === stream) yield* each.poll(appliance, cursor, signal);
    },
    checks: Object.fromEntries(fleet.map((appliance) => [`${name} ${appliance.name}`, () => each.check(appliance)])),
  };
}
