// What the other objects of a STIX document or collection say about its indicators: their markings, families and actors.
import { isDeepStrictEqual } from 'node:util';
import { isJsonObject, type JsonObject } from '../../../core/json.js';
import { readTime } from '../../../core/time.js';
import { STIX_MARKINGS, strictest, TLPS, type Tlp } from '../../../records/marking.js';
import { objectsOf, textOf, textsOf, tlpIn } from './fields.js';

/** The markings that are used without a definition: STIX's own, those of TLP 2.0, and OpenCTI's AMBER+STRICT. */
const WELL_KNOWN = new Map<string, Tlp>([
  ...TLPS.map((tlp): [string, Tlp] => [STIX_MARKINGS[tlp], tlp]),
  ['94868c89-83c2-464b-929b-a1a8aa3c8487', 'CLEAR'],
  ['bab4a63c-aed9-4cf5-a766-dfca5abac2bb', 'GREEN'],
  ['55d920b0-5e8b-4f79-9ee9-91f868d9b421', 'AMBER'],
  ['e828b379-4e03-4974-9ac4-e53a884c97c1', 'RED'],
  ['826578e1-40ad-459f-bc73-ede076f81f37', 'AMBER+STRICT'],
]);

const FAMILY_TYPES = ['malware', 'tool', 'vulnerability'];
const ACTOR_TYPES = ['threat-actor', 'intrusion-set'];
const CONTAINER_TYPES = ['report', 'grouping', 'observed-data'];
export const CONTEXT_TYPES = ['marking-definition', 'relationship', ...FAMILY_TYPES, ...ACTOR_TYPES, 'report', 'grouping'];

/** A timestamp as Unix microseconds. */
export function microsecondsOf(time: string): number | undefined {
  const [, whole = time, fraction = '', zone = ''] = /^([^.]*)\.(\d+)(.*)$/.exec(time) ?? [];
  const seconds = readTime(whole + zone);
  return seconds === undefined ? undefined : seconds * 1e6 + Number(fraction.slice(0, 6).padEnd(6, '0'));
}

/** An object's `modified`. A revocation counts as a little later than another version of the same time. */
export const versionOf = ({ modified, created, revoked }: JsonObject): number =>
  (microsecondsOf(textOf(modified ?? created)) ?? 0) + (revoked === true ? 0.5 : 0);

/** How an object is marked: by the ids of definitions, and by its labels. A marking of one property counts for the whole object. */
interface Marks {
  refs: string[];
  labelled?: Tlp;
}

function marksOf({ object_marking_refs, granular_markings, labels }: JsonObject): Marks {
  const granular = objectsOf(granular_markings).flatMap(({ marking_ref }) => textsOf(marking_ref));
  return { refs: [...textsOf(object_marking_refs), ...granular], labelled: tlpIn(textsOf(labels)) };
}

/** The TLP level that a marking's definition gives. Other markings, such as a copyright, have none. */
function levelOf({ name, definition, definition_type, extensions, x_opencti_definition }: JsonObject): Tlp | undefined {
  const parts = [definition, ...(isJsonObject(extensions) ? Object.values(extensions) : [])].filter(isJsonObject);
  const levels = parts.flatMap(({ tlp, tlp_2_0 }) => textsOf([tlp ?? null, tlp_2_0 ?? null]).map((level) => `tlp:${level}`));
  const texts = [name, x_opencti_definition, definition, ...parts.map(({ statement }) => statement)].map(textOf);
  const isTlp = levels.length > 0 || /^tlp/i.test(textOf(definition_type)) || /^tlp\b/i.test(textOf(name));
  return tlpIn([...levels, ...texts]) ?? (isTlp ? 'RED' : undefined);
}

/** As much of an object as bears on indicators. A revoked one keeps only its marks. */
interface Fact extends Marks {
  level?: Tlp;
  name?: string;
  /** The family or actor that a relationship leads to. */
  target?: string;
  /** The indicator that a relationship leads from, or the objects in a report. */
  members: string[];
}

const typeOf = (id: string): string => id.split('--')[0] ?? '';

function factOf(object: JsonObject): Fact | undefined {
  const type = textOf(object.type);
  const fact = { ...marksOf(object), members: [] };
  if (type === 'marking-definition') return { ...fact, level: levelOf(object) };
  if (CONTAINER_TYPES.includes(type)) return { ...fact, members: textsOf(object.object_refs) };
  if (type !== 'relationship') {
    // The name of a single piece of malware is mostly its file's.
    const isNamed = object.revoked !== true && !(object.is_family === false && object.sample_refs);
    return CONTEXT_TYPES.includes(type) ? { ...fact, name: isNamed ? textOf(object.name).trim() : '' } : undefined;
  }
  if (object.relationship_type !== 'indicates') return undefined;
  return { ...fact, members: textsOf(object.source_ref), target: object.revoked === true ? '' : textOf(object.target_ref) };
}

export class StixContext {
  private readonly facts = new Map<string, { version: number; fact: Fact }>();
  /** The relationships and reports that have named an id, in any of their versions. */
  private readonly mentions = new Map<string, Set<string>>();
  /** The markings that were asked for, and that nothing had defined. */
  readonly undefinedMarkings = new Set<string>();

  /** Takes in an object, unless a later version of it is known. Returns whether that changes anything. */
  learn(object: JsonObject): boolean {
    const [id, fact, version] = [textOf(object.id), factOf(object), versionOf(object)];
    const known = this.facts.get(id);
    if (!fact || (known && known.version > version)) return false;
    this.facts.set(id, { version, fact });
    for (const other of [...fact.members, ...textsOf(fact.target || null)])
      this.mentions.set(other, (this.mentions.get(other) ?? new Set<string>()).add(id));
    return !isDeepStrictEqual(known?.fact, fact);
  }

  has(id: string): boolean {
    return this.facts.has(id);
  }

  /** The indicators that a relationship, report, family or actor bears on. */
  indicatorsOf(id: string): string[] {
    const facts = [...this.factsAbout(id).filter(({ target }) => target === id), this.facts.get(id)?.fact];
    return facts.flatMap((fact) => fact?.members ?? []).filter((member) => typeOf(member) === 'indicator');
  }

  /** An object's marking, or else that of the reports that it is in. MISP puts an event's marking only on its report. */
  tlpOf(object: JsonObject): Tlp | undefined {
    const id = textOf(object.id);
    const reports = (): Fact[] => this.factsAbout(id).filter(({ target }) => target === undefined);
    return this.resolve(marksOf(object)) ?? strictest(...new Set(reports().map((report) => this.resolve(report))));
  }

  /** What an indicator indicates. A name that is marked more strictly than `tlp` is left out, since it would travel with the indicator. */
  namesOf(id: string, tlp: Tlp = 'CLEAR'): Record<'families' | 'actors', string[]> {
    const links = this.factsAbout(id).filter(({ members }) => members[0] === id);
    const namesOf = (types: string[]): string[] =>
      links.flatMap(({ target = '', ...link }) => {
        const named = types.includes(typeOf(target)) ? this.facts.get(target)?.fact : undefined;
        if (!named?.name || (typeOf(target) === 'vulnerability' && !/^CVE-/i.test(named.name))) return [];
        return strictest(tlp, this.resolve(link), this.resolve(named)) === tlp ? named.name : [];
      });
    return { families: namesOf(FAMILY_TYPES), actors: namesOf(ACTOR_TYPES) };
  }

  private factsAbout(id: string): Fact[] {
    return [...(this.mentions.get(id) ?? [])].flatMap((other) => this.facts.get(other)?.fact ?? []);
  }

  /** A marking that nothing defines may be as strict as any, so it counts as RED. */
  private resolve({ refs, labelled }: Marks): Tlp | undefined {
    const levels = refs.map((ref) => {
      const [known, defined] = [WELL_KNOWN.get(ref.slice(-36).toLowerCase()), this.facts.get(ref)?.fact];
      if (known ?? defined) return known ?? defined?.level;
      this.undefinedMarkings.add(ref);
      return 'RED';
    });
    return strictest(labelled, ...new Set(levels));
  }
}
