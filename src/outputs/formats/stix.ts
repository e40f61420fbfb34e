// STIX 2.1.
import type { IntelOptions, Tlp } from '../../config/intel.js';
import { isBad } from '../../records/verdict.js';
import { factsOfFinding, type ListedFinding } from '../../intel/findings/list.js';
import { subjectOf, type Facts } from '../../intel/indicator.js';
import { hashesOf, idOf, summaryOf, uuidOf } from './format.js';

/** The ids of STIX's predefined TLP markings. STIX lacks AMBER+STRICT, so that id is from OASIS's TLP 2.0 extension. */
const MARKINGS: Record<Tlp, string> = {
  CLEAR: '613f2e26-407d-48c7-9eca-b8e91df99dc9',
  GREEN: '34098fce-860f-48ae-8e50-ebd3cc5e41da',
  AMBER: 'f88d31f6-486f-44da-b317-01333bde0b82',
  'AMBER+STRICT': '939a9414-2ddd-4d32-a0cd-375ea402b003',
  RED: '5e57c739-391a-4eb3-b6be-7d15ca92d5ed',
};

/** Readers know STIX's own four markings. This one they must be given, as OASIS has published it. */
export const STRICT_MARKING = {
  type: 'marking-definition',
  spec_version: '2.1',
  id: `marking-definition--${MARKINGS['AMBER+STRICT']}`,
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

/** A STIX object without its timestamps. The feed stores it in this form, so fields may only be added. */
export type Content = { tlp: Tlp } & (
  | { type: 'indicator'; facts: Facts }
  | { type: 'malware'; name: string }
  | { type: 'marking-definition' }
  | { type: 'relationship'; source_ref: string; target_ref: string }
);

export interface Entry {
  id: string;
  data: Content;
}

/** Returns an indicator, its marking, its malware families and the relationships to them. Each object follows those it refers to. */
export function entriesOf(facts: Facts, tlp: Tlp): Entry[] {
  const source_ref = idOf(facts);
  const families = facts.families.map((name): Entry => ({
    id: `malware--${uuidOf(`malware ${name}`)}`,
    data: { type: 'malware', name, tlp },
  }));
  const links = families.map(({ id: target_ref }): Entry => ({
    id: `relationship--${uuidOf(`${source_ref} ${target_ref}`)}`,
    data: { type: 'relationship', source_ref, target_ref, tlp },
  }));
  const marking: Entry[] = tlp === 'AMBER+STRICT' ? [{ id: STRICT_MARKING.id, data: { type: 'marking-definition', tlp } }] : [];
  return [...marking, ...families, { id: source_ref, data: { type: 'indicator', facts, tlp } }, ...links];
}

/** The `created` of an object that has never left. It outlives `intel.publish_private`, so it is never the time of a Worker's task. */
export function firstCreated(data: Content, now: string): string {
  if (data.type !== 'indicator') return FIXED_CREATED;
  const { first_seen, sources } = data.facts;
  return first_seen && first_seen < now && !sources.includes('workers') ? first_seen : now;
}

function indicatorFields(facts: Facts, created: string): object {
  const { url, verdict, families, cves, first_seen, active_until } = facts;
  const tests =
    url === null
      ? hashesOf(facts).map(({ type, hash }) => `file:hashes.${HASH_NAMES[type]} = '${hash}'`)
      : [`url:value = '${url.replace(/['\\]/g, '\\$&')}'`];
  return {
    name: subjectOf(facts),
    description: summaryOf(facts),
    indicator_types: [
      { malicious: 'malicious-activity', suspicious: 'anomalous-activity', known: 'benign', unknown: 'unknown' }[verdict],
    ],
    pattern: `[${tests.join(' OR ')}]`,
    pattern_type: 'stix',
    valid_from: first_seen ?? created,
    valid_until: active_until ?? undefined,
    labels: isBad(verdict) ? [verdict, ...families, ...cves] : [verdict],
  };
}

export function stixObject({ id, data }: Entry, created: string, modified: string): object {
  if (data.type === 'marking-definition') return STRICT_MARKING;
  const common = {
    type: data.type,
    spec_version: '2.1',
    id,
    created,
    modified: modified < created ? created : modified,
    object_marking_refs: [`marking-definition--${MARKINGS[data.tlp]}`],
  };
  if (data.type === 'indicator') return { ...common, ...indicatorFields(data.facts, created) };
  if (data.type === 'malware') return { ...common, name: data.name, is_family: true };
  return { ...common, relationship_type: 'indicates', source_ref: data.source_ref, target_ref: data.target_ref };
}

export function stixIndicator(facts: Facts, tlp: Tlp, createdOf: CreatedOf, modified: string): object {
  const id = idOf(facts);
  return stixObject({ id, data: { type: 'indicator', facts, tlp } }, createdOf(id), modified);
}

/** A finding as an indicator of its own, for a receiver that takes nothing else. */
export function stixFinding(uuid: string, finding: ListedFinding, { tlp, active_for }: IntelOptions): object {
  const { found_at, task_key, file_name, verdict, families } = finding;
  const facts = { ...factsOfFinding(finding), active_until: new Date(found_at.getTime() + active_for * 1000).toISOString() };
  return {
    ...stixObject(
      { id: `indicator--${uuid}`, data: { type: 'indicator', facts, tlp } },
      found_at.toISOString(),
      found_at.toISOString(),
    ),
    description: `The task ${task_key} let ${file_name ?? 'it'} pass, and it has turned out to be a ${summaryOf(facts)}`,
    labels: ['finding', verdict, ...families],
  };
}
