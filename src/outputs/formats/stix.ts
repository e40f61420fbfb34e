// STIX 2.1.
import type { IntelOptions } from '../../config/intel.js';
import { isIpv6 } from '../../core/address.js';
import { indicatorOfFinding, type ListedFinding } from '../../intel/findings/list.js';
import { firstHandUntil, uuidOf, type Indicator } from '../../intel/indicator.js';
import { hashesOf } from '../../intel/subjects/file.js';
import { byType } from '../../intel/subjects/index.js';
import { STIX_MARKINGS, type Tlp } from '../../records/marking.js';
import { FIRST_HAND_UNTIL, NEVER_FIRST_HAND } from '../../records/relay.js';
import { isBad } from '../../records/verdict.js';
import { idOf, summaryOf } from './format.js';

/** Readers know STIX's own four markings. This one they must be given, as OASIS has published it. */
export const STRICT_MARKING = {
  type: 'marking-definition',
  spec_version: '2.1',
  id: `marking-definition--${STIX_MARKINGS['AMBER+STRICT']}`,
  created: '2022-10-01T00:00:00.000Z',
  name: 'TLP:AMBER+STRICT',
  extensions: {
    'extension-definition--60a3c5c5-0d10-413e-aab3-9e08dde9e88d': {
      extension_type: 'property-extension',
      tlp_2_0: 'amber+strict',
    },
  },
};

/** The `created` of every object but an indicator. It is the marking's, and is the same in every deployment. */
export const FIXED_CREATED = STRICT_MARKING.created;

export const STIX_MEDIA_TYPE = 'application/stix+json;version=2.1';

/** Gives an object's `created` by its id. */
export type CreatedOf = (id: string) => string;

const HASH_NAMES = { md5: 'MD5', sha1: "'SHA-1'", sha256: "'SHA-256'" };

const testsOf = byType<string[]>({
  file: (file) => hashesOf(file).map(({ type, hash }) => `file:hashes.${HASH_NAMES[type]} = '${hash}'`),
  url: ({ value }) => [`url:value = '${value.replace(/['\\]/g, '\\$&')}'`],
  domain: ({ value }) => [`domain-name:value = '${value}'`],
  ip: ({ value }) => [`${isIpv6(value) ? 'ipv6' : 'ipv4'}-addr:value = '${value}'`],
});

const INDICATOR_TYPES = {
  malicious: 'malicious-activity',
  suspicious: 'anomalous-activity',
  known: 'benign',
  unknown: 'unknown',
};

/** An object's marking and times. */
interface Stamp {
  tlp: Tlp;
  created: string;
  modified: string;
}

function common(type: string, id: string, { tlp, created, modified }: Stamp): object {
  const object_marking_refs = [`marking-definition--${STIX_MARKINGS[tlp]}`];
  return { type, spec_version: '2.1', id, created, modified: modified < created ? created : modified, object_marking_refs };
}

export function stixIndicator(indicator: Indicator, stamp: Stamp): object {
  const { subject, verdict, families, cves, first_seen, active_until } = indicator;
  return {
    ...common('indicator', idOf(indicator), stamp),
    name: subject.value,
    description: summaryOf(indicator),
    indicator_types: [INDICATOR_TYPES[verdict]],
    pattern: `[${testsOf(subject).join(' OR ')}]`,
    pattern_type: 'stix',
    valid_from: first_seen ?? stamp.created,
    valid_until: active_until ?? undefined,
    labels: isBad(verdict) ? [verdict, ...families, ...cves] : [verdict],
    [FIRST_HAND_UNTIL]: indicator.first_hand_until === undefined ? undefined : (firstHandUntil(indicator) ?? NEVER_FIRST_HAND),
  };
}

export const familyId = (name: string): string => `malware--${uuidOf(`malware ${name}`)}`;

export const stixFamily = (name: string, stamp: Stamp): object => ({
  ...common('malware', familyId(name), stamp),
  name,
  is_family: true,
});

/** That an indicator indicates a family. */
interface Link {
  id: string;
  source_ref: string;
  target_ref: string;
  family: string;
}

export function linksOf(indicator: Indicator): Link[] {
  return indicator.families.map((family) => {
    const [source_ref, target_ref] = [idOf(indicator), familyId(family)];
    return { id: `relationship--${uuidOf(`${source_ref} ${target_ref}`)}`, source_ref, target_ref, family };
  });
}

export function stixLink({ id, source_ref, target_ref }: Link, stamp: Stamp): object {
  return { ...common('relationship', id, stamp), relationship_type: 'indicates', source_ref, target_ref };
}

/** A finding as an indicator of its own, for a receiver that takes nothing else. */
export function stixFinding(finding: ListedFinding, { tlp, active_for }: IntelOptions): object {
  const { found_at, task_key, file_name, verdict, families } = finding;
  const indicator = {
    ...indicatorOfFinding(finding),
    active_until: new Date(found_at.getTime() + active_for * 1000).toISOString(),
  };
  return {
    ...stixIndicator(indicator, { tlp, created: indicator.updated_at, modified: indicator.updated_at }),
    description: `The task ${task_key} let ${file_name ?? 'it'} pass, and it has turned out to be a ${summaryOf(indicator)}`,
    labels: ['finding', verdict, ...families],
  };
}
