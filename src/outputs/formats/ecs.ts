// Elastic Common Schema 9.4.
import { isIP } from 'node:net';
import type { Tlp } from '../../records/marking.js';
import { isIpv6 } from '../../core/address.js';
import { indicatorOfFinding, type ListedFinding } from '../../intel/findings/list.js';
import { tlpOf, type Indicator } from '../../intel/indicator.js';
import { byType, fieldsOf, type Subject } from '../../intel/subjects/index.js';
import { idOf, PROVIDER, summaryOf, unlessEmpty, type RenderOptions } from './format.js';

const ECS_VERSION = '9.4.0';

export type EcsDocument = Record<string, unknown> & { event: object };

function ecsHashes(subject: Subject): object {
  const { sha256, sha1, md5 } = fieldsOf(subject);
  return { sha256: sha256 ?? undefined, sha1: sha1 ?? undefined, md5: md5 ?? undefined };
}

const ecsSubject = byType<{ type: string; file?: object; url?: object; ip?: string }>({
  file: (file) => ({ type: 'file', file: { hash: ecsHashes(file), size: file.size ?? undefined } }),
  url: ({ value, host }) => ({ type: 'url', url: { original: value, full: value, domain: host ?? undefined } }),
  domain: ({ value }) => ({ type: 'domain-name', url: { domain: value } }),
  // The field `ip` takes no network. That is in `name`.
  ip: ({ value }) => ({ type: isIpv6(value) ? 'ipv6-addr' : 'ipv4-addr', ip: value.includes('/') ? undefined : value }),
});

const ecsSoftware = ([name, ...others]: string[]): object | undefined =>
  name ? { name, alias: unlessEmpty(others), type: 'Malware' } : undefined;

/** The fields under `threat.indicator`, and under the `indicator` of an enrichment. */
export function ecsIndicator(indicator: Indicator, tlp: Tlp): object {
  const { subject, verdict, first_seen, last_seen, updated_at } = indicator;
  const { type, file, url, ip } = ecsSubject(subject);
  return {
    type,
    name: subject.value,
    description: summaryOf(indicator),
    confidence: verdict === 'malicious' ? 'High' : 'Medium',
    provider: PROVIDER,
    first_seen: first_seen ?? undefined,
    last_seen: last_seen ?? undefined,
    modified_at: updated_at,
    marking: { tlp: tlpOf(indicator, tlp) },
    file,
    url,
    ip,
  };
}

/** The `indicator` of an enrichment that is only context: the host of this bad URL. */
export function ecsHost(indicator: Indicator, tlp: Tlp): object {
  const { host, url } = fieldsOf(indicator.subject);
  const type = isIP(host ?? '') ? 'ipv4-addr' : host?.startsWith('[') ? 'ipv6-addr' : 'domain-name';
  return {
    type,
    name: host,
    description: `host of the listed URL ${url}`,
    confidence: 'None',
    provider: PROVIDER,
    marking: { tlp: tlpOf(indicator, tlp) },
  };
}

/** `@timestamp` is the time of writing, because Elastic's rules look back only 30 days. */
export function ecsDocument(indicator: Indicator, { tlp, now }: RenderOptions): EcsDocument {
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
  const indicator = indicatorOfFinding(finding);
  return {
    '@timestamp': found_at,
    ecs: { version: ECS_VERSION },
    message: `The task ${task_key} let pass a ${summaryOf(indicator)}`,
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
      hash: ecsHashes(indicator.subject),
    },
    threat: families[0] && { software: ecsSoftware(families) },
    [PROVIDER]: finding,
  };
}
