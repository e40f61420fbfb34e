// Elastic Common Schema 9.4.
import { isIP } from 'node:net';
import type { Tlp } from '../../config/intel.js';
import { factsOfFinding, type ListedFinding } from '../../intel/findings/list.js';
import { subjectOf, typeOf, type Facts } from '../../intel/indicator.js';
import { hashesOf, idOf, PROVIDER, summaryOf, unlessEmpty, type Exported, type RenderOptions } from './format.js';

const ECS_VERSION = '9.4.0';

export type EcsDocument = Record<string, unknown> & { event: object };

const ecsHashes = (facts: Facts): object => Object.fromEntries(hashesOf(facts).map(({ type, hash }) => [type, hash]));

const ecsSoftware = ([name, ...others]: string[]): object | undefined =>
  name ? { name, alias: unlessEmpty(others), type: 'Malware' } : undefined;

/** The fields under `threat.indicator`, and under the `indicator` of an enrichment. */
export function ecsIndicator(indicator: Exported, tlp: Tlp): object {
  const { url, host, size, verdict, first_seen, last_seen, updated_at } = indicator;
  return {
    type: typeOf(indicator),
    name: subjectOf(indicator),
    description: summaryOf(indicator),
    confidence: verdict === 'malicious' ? 'High' : 'Medium',
    provider: PROVIDER,
    first_seen: first_seen ?? undefined,
    last_seen: last_seen ?? undefined,
    modified_at: updated_at,
    marking: { tlp },
    ...(url === null
      ? { file: { hash: ecsHashes(indicator), size: size ?? undefined } }
      : { url: { original: url, full: url, domain: host ?? undefined } }),
  };
}

/** The `indicator` of an enrichment that is only context: the host of this bad URL. */
export function ecsHost({ host, url }: Exported, tlp: Tlp): object {
  const type = isIP(host ?? '') ? 'ipv4-addr' : host?.startsWith('[') ? 'ipv6-addr' : 'domain-name';
  return {
    type,
    name: host,
    description: `host of the listed URL ${url}`,
    confidence: 'None',
    provider: PROVIDER,
    marking: { tlp },
  };
}

/** `@timestamp` is the time of writing, because Elastic's rules look back only 30 days. */
export function ecsDocument(indicator: Exported, { tlp, now }: RenderOptions): EcsDocument {
  const { verdict, families, actors, cves, active_until } = indicator;
  return {
    '@timestamp': now,
    ecs: { version: ECS_VERSION },
    event: {
      id: idOf(indicator),
      kind: 'enrichment',
      category: ['threat'],
      type: ['indicator'],
      module: `ti_${PROVIDER}`,
      dataset: `ti_${PROVIDER}.indicator`,
      end: active_until ?? undefined,
    },
    tags: [verdict],
    threat: {
      feed: { name: PROVIDER },
      indicator: ecsIndicator(indicator, tlp),
      software: ecsSoftware(families),
      group: actors[0] && { name: actors[0], alias: unlessEmpty(actors.slice(1)) },
    },
    vulnerability: cves[0] && { id: cves },
  };
}

/** A finding as an alert. The whole of it is under `threatweir`. */
export function ecsFinding(finding: ListedFinding): EcsDocument {
  const { found_at, event_id, worker, task_key, file_name, file_path, verdict, families } = finding;
  const facts = factsOfFinding(finding);
  return {
    '@timestamp': found_at,
    ecs: { version: ECS_VERSION },
    message: `The task ${task_key} let pass a ${summaryOf(facts)}`,
    event: {
      id: event_id,
      kind: 'alert',
      category: ['malware'],
      type: ['info'],
      module: PROVIDER,
      dataset: `${PROVIDER}.finding`,
    },
    tags: [verdict],
    observer: { name: worker },
    file: {
      name: file_name ?? undefined,
      path: file_path ?? undefined,
      hash: ecsHashes(facts),
    },
    threat: families[0] && { software: ecsSoftware(families) },
    [PROVIDER]: finding,
  };
}
