// STIX 2.1.
import { randomUUID } from 'node:crypto';
import type { Tlp } from '../../config/intel.js';
import { isBad } from '../../records/verdict.js';
import { subjectOf, type Facts } from '../indicator.js';
import { hashesOf, idOf, summaryOf, uuidOf, type ExportFormat } from './format.js';

/** The ids of STIX's predefined TLP markings. STIX lacks AMBER+STRICT, so that id is from OASIS's TLP 2.0 extension. */
const MARKINGS: Record<Tlp, string> = {
  CLEAR: '613f2e26-407d-48c7-9eca-b8e91df99dc9',
  GREEN: '34098fce-860f-48ae-8e50-ebd3cc5e41da',
  AMBER: 'f88d31f6-486f-44da-b317-01333bde0b82',
  'AMBER+STRICT': '939a9414-2ddd-4d32-a0cd-375ea402b003',
  RED: '5e57c739-391a-4eb3-b6be-7d15ca92d5ed',
};

const HASH_NAMES = { md5: 'MD5', sha1: "'SHA-1'", sha256: "'SHA-256'" };

/** A STIX object without its timestamps. The feed stores it in this form, so fields may only be added. */
export type Content = { tlp: Tlp } & (
  | { type: 'indicator'; facts: Facts }
  | { type: 'malware'; name: string }
  | { type: 'relationship'; source_ref: string; target_ref: string }
);

export interface Entry {
  id: string;
  data: Content;
}

/** Returns an indicator, its malware families and the relationships between them. Each object follows those it refers to. */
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
  return [...families, { id: source_ref, data: { type: 'indicator', facts, tlp } }, ...links];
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
  const common = {
    type: data.type,
    spec_version: '2.1',
    id,
    created,
    modified,
    object_marking_refs: [`marking-definition--${MARKINGS[data.tlp]}`],
  };
  if (data.type === 'indicator') return { ...common, ...indicatorFields(data.facts, created) };
  if (data.type === 'malware') return { ...common, name: data.name, is_family: true };
  return { ...common, relationship_type: 'indicates', source_ref: data.source_ref, target_ref: data.target_ref };
}

export const stixBundle: ExportFormat = {
  mediaType: 'application/stix+json;version=2.1',
  open({ tlp, now }) {
    const families = new Set<string>();
    let written = 0;
    function write(facts: Facts): string {
      const created = [facts.first_seen ?? now, now].sort()[0] ?? now;
      const entries = entriesOf(facts, tlp).filter(({ id }) => !families.has(id));
      for (const { id, data } of entries) if (data.type === 'malware') families.add(id);
      // STIX forbids an empty `objects` list, so the key is written with the first object.
      return entries
        .map((entry) => `${written++ === 0 ? ',"objects":[' : ','}\n${JSON.stringify(stixObject(entry, created, now))}`)
        .join('');
    }
    return {
      head: `{"type":"bundle","id":"bundle--${randomUUID()}"`,
      write,
      withdraw: write,
      tail: () => (written > 0 ? '\n]}\n' : '}\n'),
    };
  },
};
