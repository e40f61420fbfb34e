// Sorts the feed's indicators into MISP events. An indicator stays in the event that it was first put in, because MISP keeps an
// attribute that is no longer served, and could then never be told that it was withdrawn.
import type { Database, Sql } from '../../backends/database/database.js';
import { readFeed, type FeedObject } from '../feed-reader.js';
import { uuidOf } from '../formats/format.js';
import type { Facts } from '../../intel/indicator.js';
import { byIndex } from '../../intel/sightings.js';

const OBJECTS_AT_ONCE = 5000;

export interface MispEvent {
  id: string;
  day: string;
  title: string;
  /** In Unix seconds. It rises whenever one of the event's indicators changes or expires. */
  timestamp: number;
}

/** The SQL for the timestamp of a row of `misp_events`, at the Unix second $1. */
const TIMESTAMP = `greatest(misp_events.changed,
  (SELECT max(ends) FROM threatweir.misp_members WHERE event = misp_events.id AND ends <= $1))`;

const nowSeconds = (): number => Math.floor(Date.now() / 1000);

export function readEvents(sql: Sql, id?: string): Promise<MispEvent[]> {
  const select = `SELECT id, day, title, ${TIMESTAMP} AS timestamp FROM threatweir.misp_events WHERE $2::uuid IS NULL OR id = $2 ORDER BY day, id`;
  return sql.query(select, [nowSeconds(), id ?? null]);
}

/** An event outlives `intel.publish_private`, so it is never named after a family that only a Worker may have named. */
function titleOf({ families, cves, sources, url }: Facts): string {
  const [name] = sources.includes('workers') ? [] : [...families, ...cves];
  return name ?? (url === null ? 'Other files' : 'Other URLs');
}

function membersOf(objects: FeedObject[]): object[] {
  return objects.flatMap(({ id, created, data }) => {
    if (data.type !== 'indicator') return [];
    const [day, title] = [created.toISOString().slice(0, 10), titleOf(data.facts)];
    const ends = Math.floor(Date.parse(data.facts.active_until ?? '') / 1000) || 0;
    return { id, ends, day, title, event: uuidOf(`misp ${day} ${title}`) };
  });
}

/** Follows the feed for one page. Resolves to whether there may be more. */
async function followPage(sql: Sql): Promise<boolean> {
  const [{ after, upTo } = { after: 0, upTo: 0 }] = await sql.query<{ after: number; upTo: number }>(
    'SELECT last_added AS after, (SELECT last_added FROM threatweir.feed_state) AS "upTo" FROM threatweir.misp_state FOR UPDATE',
  );
  if (after >= upTo) return false;
  const read = (collection: string): Promise<FeedObject[]> =>
    readFeed(sql, collection, { after, upTo, withPrivate: true }, OBJECTS_AT_ONCE);
  const pages = [await read('file'), await read('url')];
  const end = Math.min(upTo, ...pages.map((page) => page[OBJECTS_AT_ONCE - 1]?.added ?? upTo));
  await sql.query(
    `WITH given AS (SELECT * FROM json_to_recordset($2::text::json) AS given (id text, ends bigint, day text, title text, event uuid)),
       placed AS (
         INSERT INTO threatweir.misp_members SELECT id, event, ends FROM given
         ON CONFLICT (id) DO UPDATE SET ends = excluded.ends RETURNING event)
     INSERT INTO threatweir.misp_events
     SELECT event, coalesce(day, ''), coalesce(title, ''), $1
     FROM (SELECT DISTINCT event FROM placed) AS changed LEFT JOIN (SELECT DISTINCT event, day, title FROM given) AS named USING (event)
     ON CONFLICT (id) DO UPDATE SET changed = greatest(${TIMESTAMP} + 1, $1)`,
    [nowSeconds(), JSON.stringify(membersOf(pages.flat().filter(({ added }) => added <= end)))],
  );
  await sql.query('UPDATE threatweir.misp_state SET last_added = $1', [end]);
  return end < upTo;
}

/** Brings the events up to date with the feed, unless `signal` aborts first. */
export async function followFeed(database: Database, signal: AbortSignal): Promise<void> {
  while (await byIndex(database, followPage)) signal.throwIfAborted();
}

/** Forgets the indicators that ended more than `seconds` ago, as the feed does, and the events that this empties. */
export function pruneEvents(database: Database, seconds: number): Promise<void> {
  return database.transaction(async (sql) => {
    await sql.query('SELECT FROM threatweir.misp_state FOR UPDATE');
    await sql.query(
      `DELETE FROM threatweir.misp_members WHERE id = ANY (ARRAY(
         SELECT old.id FROM threatweir.misp_events,
           LATERAL (SELECT id FROM threatweir.misp_members WHERE event = misp_events.id AND ends < $1 OFFSET 0) AS old))`,
      [nowSeconds() - seconds],
    );
    await sql.query(
      'DELETE FROM threatweir.misp_events WHERE NOT EXISTS (SELECT FROM threatweir.misp_members WHERE event = misp_events.id)',
    );
  });
}
