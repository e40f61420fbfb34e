// The places outside a deployment that its config has it write to. A copy of the deployment must not write to the same ones.
import { digest } from '../records/kind.js';
import type { Destination } from './destinations.js';
import type { Config } from './schema.js';

export interface Output {
  /** As messages name it. */
  name: string;
  /** Digests of where it writes. Two outputs that share one write to the same place. */
  marks: string[];
}

const markOf = (...parts: unknown[]): string => digest(JSON.stringify(parts));
const withoutQuery = (url: string): string => url.replace(/\/*(\?.*)?$/, '');

/** A digest of where a destination's messages end up. A new key for the same place is no new address. */
export function addressOf(destination: Destination): string {
  const { type, index, findings_index, workspace_id, sourcetype } = destination as Record<string, unknown>;
  return markOf(type, withoutQuery(destination.url), index, findings_index, workspace_id, sourcetype);
}

function marksOf(destination: Destination): string[] {
  const { type, index, findings_index = index, workspace_id } = destination as Record<string, unknown>;
  const url = withoutQuery(new URL(destination.url).href);
  const targets = destination.send.map((what) => markOf(type, url, workspace_id, what === 'findings' ? findings_index : index));
  return [addressOf(destination), ...targets];
}

export function outputsOf({ destinations, intel, kafka, lake: { glue }, s3 }: Config): Output[] {
  const topic = (key: string, name: string): Output => ({
    name: `the topic ${name} (${key})`,
    marks: kafka?.brokers.map((broker) => markOf(broker.toLowerCase(), name)) ?? [],
  });
  return [
    ...destinations.map((destination) => ({ name: `the destination ${destination.name}`, marks: marksOf(destination) })),
    ...(intel.indicator_topic ? [topic('intel.indicator_topic', intel.indicator_topic)] : []),
    ...intel.enrich.map(({ to }) => topic('intel.enrich', to)),
    ...(glue ? [{ name: 'lake.glue', marks: [markOf(glue.endpoint, glue.region ?? s3?.region, glue.database)] }] : []),
  ];
}
