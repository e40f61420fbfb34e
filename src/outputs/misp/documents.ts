// The three kinds of file in a MISP feed: the manifest, an event, and the hashes by which MISP caches a feed.
import { hash } from 'node:crypto';
import type { Sql } from '../../backends/database/database.js';
import type { Tlp } from '../../config/intel.js';
import { isBad } from '../../records/verdict.js';
import { framed } from '../export/export.js';
import { IS_PUBLIC } from '../feed-reader.js';
import { hashesOf, PROVIDER, summaryOf, uuidOf } from '../formats/format.js';
import type { Facts } from '../../intel/indicator.js';
import { readEvents, type MispEvent } from './events.js';

const MEMBERS_AT_ONCE = 2000;

const ORGANISATION = { name: PROVIDER, uuid: uuidOf('misp organisation') };
const [ANALYSIS_COMPLETED, THREAT_LEVEL_MEDIUM] = ['2', '2'];

interface Member {
  id: string;
  event: string;
  ends: number;
  modified: Date;
  facts: Facts;
}

/** Pages through the indicators of one event, or of all. */
async function* membersOf(sql: Sql, withPrivate: boolean, event?: string): AsyncGenerator<Member[]> {
  for (let after: unknown[] | undefined = [event ?? '00000000-0000-0000-0000-000000000000', -1, '']; after;) {
    const page: (Omit<Member, 'facts'> & { facts: Facts | null })[] = await sql.query(
      `SELECT member.*, modified, facts FROM (
         SELECT * FROM threatweir.misp_members WHERE (event, ends, id) > ($1, $2, $3) AND ($4::uuid IS NULL OR event <= $4)
         ORDER BY event, ends, id LIMIT ${MEMBERS_AT_ONCE}) AS member
       LEFT JOIN LATERAL (SELECT modified, data -> 'facts' AS facts FROM threatweir.feed_objects
         WHERE id = member.id AND ($5 OR ${IS_PUBLIC}) LIMIT 1) AS object ON true
       ORDER BY event, ends, id`,
      [...after, event ?? null, withPrivate],
    );
    yield page.filter((member): member is Member => member.facts !== null);
    const last = page[MEMBERS_AT_ONCE - 1];
    after = last && [last.event, last.ends, last.id];
  }
}

function headOf({ day, title, timestamp }: MispEvent, tlp: Tlp): object {
  return {
    info: `${title}, first seen on ${day}`,
    date: day,
    timestamp: String(timestamp),
    analysis: ANALYSIS_COMPLETED,
    threat_level_id: THREAT_LEVEL_MEDIUM,
    Orgc: ORGANISATION,
    Tag: [{ name: `tlp:${tlp.toLowerCase()}` }],
  };
}

function valuesOf(facts: Facts): { type: string; value: string }[] {
  return facts.url === null
    ? hashesOf(facts).map(({ type, hash: value }) => ({ type, value }))
    : [{ type: 'url', value: facts.url }];
}

/** MISP takes a new version of an attribute only if its timestamp has risen, so a withdrawn one has the event's. */
function attributesOf({ id, ends, modified, facts }: Member, event: MispEvent): object[] {
  const to_ids = isBad(facts.verdict) && ends > event.timestamp;
  return valuesOf(facts).map(({ type, value }) => ({
    uuid: uuidOf(`${event.id} ${id} ${type}`),
    type,
    category: type === 'url' ? 'Network activity' : 'Payload delivery',
    value,
    to_ids,
    comment: summaryOf(facts),
    timestamp: String(to_ids ? Math.floor(modified.getTime() / 1000) : event.timestamp),
  }));
}

export async function manifest(sql: Sql, tlp: Tlp): Promise<object> {
  return Object.fromEntries((await readEvents(sql)).map((event) => [event.id, headOf(event, tlp)]));
}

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
    const attributes = attributesOf(member, event).map((attribute) => JSON.stringify(attribute));
    return `${written.add(member.id).size > 1 ? ',' : ''}\n${attributes.join(',\n')}`;
  }
  const frame = { head: `{"Event":${head.slice(0, -1)},"Attribute":[`, tail: () => '\n]}}\n' };
  return framed(frame, membersOf(sql, withPrivate, event.id), (page) => page.map(render).join(''));
}

export function hashesText(sql: Sql, withPrivate = false): AsyncGenerator<string> {
  const linesOf = ({ facts, event }: Member): string[] => valuesOf(facts).map(({ value }) => `${hash('md5', value)},${event}\n`);
  return framed({}, membersOf(sql, withPrivate), (page) => page.flatMap(linesOf).join(''));
}
