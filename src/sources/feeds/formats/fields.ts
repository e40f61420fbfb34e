// What the formats have in common: loosely typed JSON, values whose type is declared, tags, and what another threatweir adds.
import { hashTypeOf, type HashType } from '../../../core/hashes.js';
import { isJsonObject, type Json, type JsonObject } from '../../../core/json.js';
import { readTime } from '../../../core/time.js';
import { readOne, refang, whyNeverSeen } from '../../../core/value.js';
import { digest } from '../../../records/kind.js';
import { readTlp, strictest, type Tlp } from '../../../records/marking.js';
import { FIRST_HAND_UNTIL } from '../../../records/relay.js';
import { readListed, type Listed, type Statement } from '../statement.js';

export const textOf = (value: Json | undefined): string => (typeof value === 'string' ? value : '');

// Some producers write a list of one as its only member.
export const textsOf = (value: Json | undefined): string[] => [value].flat().filter((member) => typeof member === 'string');
export const objectsOf = (value: Json | undefined): JsonObject[] => [value].flat().filter(isJsonObject);

/** An id as the name of an entry. Text that is no id, and that Postgres might not hold or index, is replaced by its digest. */
export const entryOf = (id: string): string => (/^[\w-]{1,100}$/.test(id) ? id : digest(id));

export const distinct = (names: string[]): string[] | undefined => (names.length > 0 ? [...new Set(names)].sort() : undefined);

export type DeclaredType = HashType | 'url' | 'domain' | 'ip';

const NOUNS = { md5: 'an MD5', sha1: 'a SHA-1', sha256: 'a SHA-256', url: 'a URL', domain: 'a domain', ip: 'an IP address' };

/** The subjects of a value whose type the source declares, or why it has none. A URL is never taken for its whole host. */
export function readDeclared(type: DeclaredType, text: string): Listed[] | string {
  const given = text.trim();
  let found: Listed[];
  if (type === 'url') {
    const urls = /^[^/]*:\/\//.test(refang(given)) ? [given] : ['http', 'https'].map((scheme) => `${scheme}://${given}`);
    const isLocator = urls.length === 1 || readOne(given.replace(/[/?#][^]*/, ''));
    found = isLocator ? urls.flatMap((url) => readOne(url)?.forms[0] ?? []).map((value) => ({ type, value })) : [];
    const objection = found[0] && whyNeverSeen(found[0].value);
    if (objection) return objection;
  } else {
    // Producers often put an address where a host's name belongs.
    const fits = (one: Listed): boolean => [hashTypeOf(one.value) ?? one.type, one.type === 'ip' && 'domain'].includes(type);
    found = readListed(given).filter(fits);
  }
  return found.length > 0 ? found : `It is not ${NOUNS[type]}`;
}

const GAP = String.raw`[^a-z\d]{0,8}`;
const PROTOCOL = `tlp|traffic${GAP}light${GAP}protocol`;
const LEVEL = `amber${GAP}strict|amber|red|green|clear|white`;
const MENTION = new RegExp(PROTOCOL, 'i');
const MARKING = new RegExp(
  String.raw`(?<![a-z\d])(?:${PROTOCOL})(?:${GAP}(?:level|label|marking|classification|is|v?[12]\.0))?${GAP}(${LEVEL})(?![a-z\d])`,
  'gi',
);
const URL_PATH = /(?:\w\.\w+|:\/)\/[^\s,;|"]*/g;

/** The strictest TLP marking that the text names, however it is punctuated. The path of a URL names none. */
export function markingIn(text: string): Tlp | undefined {
  if (!MENTION.test(text)) return undefined;
  const levels = Array.from(text.replace(URL_PATH, ' ').matchAll(MARKING), ([, level = '']) => level);
  return strictest(...new Set(levels.map((level) => readTlp(level.replace(/[^a-z]*strict/i, '+strict')))));
}

export const tlpIn = (texts: string[]): Tlp | undefined => strictest(...new Set(texts.map(markingIn)));

const GALAXY_TAG = /^(?:misp-galaxy:|mitre-attack:)([\w-]+)="?([^"]+)"?$/;
const FAMILY_GALAXY = /^(?:malpedia|ransomware|banker|botnet|rat|stealer|backdoor|android|tool|wiper|cryptominers|exploit-kit)$/;
const MITRE_FAMILY_GALAXY = /^mitre-.*(?:malware|tool|software)$/;
const ACTOR_GALAXY = /^(?:threat-actor|microsoft-activity-group|360net-threat-actor|mitre-.*(?:intrusion-set|groups))$/;

/** The families and actors that MISP's galaxy tags name. MISP's STIX has those tags as labels. */
export function namesInTags(tags: string[]): Record<'families' | 'actors', string[]> {
  const clusters = tags.map((tag) => GALAXY_TAG.exec(tag.trim()) ?? []);
  const namesOf = (...galaxies: RegExp[]): string[] =>
    clusters.flatMap(([, galaxy = '', name = '']) =>
      galaxies.some((one) => one.test(galaxy)) ? name.replace(/ - [SG]\d{4}$/, '') : [],
    );
  return { families: namesOf(FAMILY_GALAXY, MITRE_FAMILY_GALAXY), actors: namesOf(ACTOR_GALAXY) };
}

/**
 * What another threatweir says of an indicator, which is nothing unless it has it at first hand. Its time of change is left out: that
 * rises whenever it reads us, so two that read each other would never come to rest.
 */
export function fromPeer<Said extends Omit<Statement, keyof Listed>>(object: JsonObject, said: Said): Said | undefined {
  const expires_at = FIRST_HAND_UNTIL in object ? (readTime(object[FIRST_HAND_UNTIL]) ?? 0) : said.expires_at;
  const isOver = expires_at !== undefined && expires_at <= Date.now() / 1000;
  return isOver ? undefined : { ...said, expires_at, last_seen: undefined, reason: undefined };
}
