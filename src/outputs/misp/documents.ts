// The three kinds of file in a MISP feed: the manifest, an event, and the hashes by which MISP caches a feed.
import { hash } from 'node:crypto';
import type { Sql } from '../../backends/database/database.js';
import { FIRST_ID } from '../../intel/store/reader.js';
import { strictest, type Tlp } from '../../records/marking.js';
import { firstHandUntil, tlpOf, uuidOf } from '../../intel/indicator.js';
import { hashesOf } from '../../intel/subjects/file.js';
import { byType } from '../../intel/subjects/index.js';
import { FIRST_HAND_UNTIL, NEVER_FIRST_HAND, PEER_FACTS } from '../../records/relay.js';
import { framed } from '../export/export.js';
import { idOf, PROVIDER, summaryOf, unlessEmpty } from '../formats/format.js';
import { readVersions, type Version } from '../versions.js';
import { oldestEnd, type MispEvent } from './events.js';

const MEMBERS_AT_ONCE = 2000;

const ORGANISATION = { name: PROVIDER, uuid: uuidOf('misp organisation') };
const [ANALYSIS_COMPLETED, THREAT_LEVEL_MEDIUM] = ['2', '2'];

interface Member {
  id: string;
  event: string;
  ends: number;
  changed: number | null;
  version: Version;
}

/** Pages through the indicators of one event, or of all. */
async function* membersOf(sql: Sql, withPrivate: boolean, event?: string): AsyncGenerator<Member[]> {
  for (let after: unknown[] | undefined = [event ?? FIRST_ID, -1, '']; after;) {
    const page: Omit<Member, 'version'>[] = await sql.query(
      `SELECT * FROM threatweir.misp_members WHERE (event, ends, id) > ($1, $2, $3) AND ($4::uuid IS NULL OR event <= $4)
       ORDER BY event, ends, id LIMIT ${MEMBERS_AT_ONCE}`,
      [...after, event ?? null],
    );
    const oldest = oldestEnd();
    const ids = page.flatMap(({ id, ends }) => (ends >= oldest ? id.slice(-36) : []));
    const versions = new Map(
      (await readVersions(sql, withPrivate, 'id = ANY ($1::uuid[])', [ids])).map((one) => [idOf(one), one]),
    );
    yield page.flatMap((member) => (versions.has(member.id) ? { ...member, version: versions.get(member.id) as Version } : []));
    const last = page[MEMBERS_AT_ONCE - 1];
    after = last && [last.event, last.ends, last.id];
  }
}

const tagsOf = (tlp: Tlp): object[] => [{ name: `tlp:${tlp.toLowerCase()}` }];

/** A galaxy tag has no way to hold a quotation mark. */
const actorTag = (name: string): object => ({ name: `misp-galaxy:threat-actor="${name.replaceAll('"', "'")}"` });

function headOf({ day, title, timestamp, markings }: MispEvent, usual: Tlp): object {
  return {
    info: `${title}, first seen on ${day}`,
    date: day,
    timestamp: String(timestamp),
    analysis: ANALYSIS_COMPLETED,
    threat_level_id: THREAT_LEVEL_MEDIUM,
    Orgc: ORGANISATION,
    Tag: tagsOf(strictest(usual, ...markings) as Tlp),
  };
}

const valuesOf = byType<{ type: string; category: string; value: string }[]>({
  file: (file) => hashesOf(file).map(({ type, hash: value }) => ({ type, category: 'Payload delivery', value })),
  url: ({ value }) => [{ type: 'url', category: 'Network activity', value }],
  domain: ({ value }) => [{ type: 'domain', category: 'Network activity', value }],
  ip: ({ value }) => [{ type: 'ip-dst', category: 'Network activity', value }],
});

/** MISP takes a new version of an attribute only if its timestamp has risen, so a withdrawn one has the event's. */
function attributesOf({ id, ends, changed, version }: Member, event: MispEvent, usual: Tlp): object[] {
  const { verdict, families, cves, actors } = version;
  const to_ids = !version.isEnded && ends > event.expired_at;
  return valuesOf(version.subject).map(({ type, category, value }) => ({
    uuid: uuidOf(`${event.id} ${id} ${type}`),
    type,
    category,
    value,
    to_ids,
    comment: summaryOf(version),
    Tag: unlessEmpty([...(version.marking ? tagsOf(tlpOf(version, usual)) : []), ...actors.map(actorTag)]),
    [FIRST_HAND_UNTIL]: firstHandUntil(version) ?? NEVER_FIRST_HAND,
    [PEER_FACTS]: { id: version.id, verdict, families: [...families, ...cves], actors: unlessEmpty(actors) },
    timestamp: String(to_ids ? (changed ?? Math.floor(Date.parse(version.updated_at) / 1000)) : event.timestamp),
  }));
}

export const manifest = (events: MispEvent[], tlp: Tlp): object =>
  Object.fromEntries(events.map((event) => [event.id, headOf(event, tlp)]));

export function eventText(sql: Sql, event: MispEvent, tlp: Tlp, withPrivate = false): AsyncGenerator<string> {
  const head = JSON.stringify({
    uuid: event.id,
    ...headOf(event, tlp),
    published: true,
    publish_timestamp: String(event.timestamp),
  });
  // An indicator whose end moves while the pages are read may come up twice.
  const written = new Set<string>();
  function render(member: Member): string {
    if (written.has(member.id)) return '';
    const attributes = attributesOf(member, event, tlp).map((attribute) => JSON.stringify(attribute));
    return `${written.add(member.id).size > 1 ? ',' : ''}\n${attributes.join(',\n')}`;
  }
  const frame = { head: `{"Event":${head.slice(0, -1)},"Attribute":[`, tail: () => '\n]}}\n' };
  return framed(frame, membersOf(sql, withPrivate, event.id), (page) => page.map(render).join(''));
}

export function hashesText(sql: Sql, withPrivate = false): AsyncGenerator<string> {
  const linesOf = ({ version, event }: Member): string[] =>
    valuesOf(version.subject).map(({ value }) => `${hash('md5', value)},${event}\n`);
  return framed({}, membersOf(sql, withPrivate), (page) => page.flatMap(linesOf).join(''));
}
