// The reasons why a search of the indicators may find nothing although the logs hold threats.
import type { Sql } from '../backends/database/database.js';
import { groupBy } from '../core/collections.js';
import { DAY, HOUR, isoTime } from '../core/time.js';
import { findIndicators } from '../intel/find.js';
import { isActive } from '../intel/indicator.js';
import type { Warning } from '../logs/report.js';
import { factsFor } from '../intel/store/reader.js';
import { Deployment } from '../pipeline/deployment/deployment.js';
import { Checkpoints } from '../pipeline/polling/checkpoints.js';
import type { Services } from '../pipeline/services.js';
import type { SubjectType } from '../records/sighting.js';
import { isBad } from '../records/verdict.js';
import { patienceFor } from './stalls.js';

type Store = Pick<Services, 'config' | 'backends'>;

/** The polled sources that bring indicators. */
const SOURCES = ['family_feed', 'url_notifications', 'worker_tasks'];

/** A source is stale after this long, or after the time that its schedule allows if that is longer. */
const STALE_AFTER = 6 * HOUR;

/** If this many indicators of each place are all allowed or superseded, the rest are taken to be so too. */
const MOST_CANDIDATES = 10_000;

const FACTS = `(${factsFor(true)})`;

/** A listing has an end of its own, however long ago it was made. */
const LASTS = `greatest(${FACTS}.expires_at, ${FACTS}.relayed_until) >= CASE WHEN $1 > 'epoch'::timestamptz THEN now() ELSE $1 END`;

/** Each gives up to $2 subjects: stored bad ones that were last seen since $1, those that wait for the store's writer, and older listings. */
const CANDIDATES = [
  `SELECT type, value FROM threatweir.indicator_store
   WHERE ${FACTS}.last_seen >= $1 AND (${FACTS}.listed_at >= $1 OR ${LASTS}) ORDER BY ${FACTS}.last_seen DESC LIMIT $2`,
  'SELECT type, unnest(subjects) AS value FROM threatweir.indicator_queue WHERE $1::timestamptz IS NOT NULL ORDER BY id DESC LIMIT $2',
  `SELECT type, value FROM threatweir.indicator_store WHERE ${LASTS} LIMIT $2`,
];

export async function hasIndicators(sql: Sql, active_for: number, includeInactive: boolean): Promise<boolean> {
  const since = isoTime(includeInactive ? 0 : Math.max(0, Date.now() / 1000 - active_for));
  for (const statement of CANDIDATES) {
    for (let limit = 10; limit <= MOST_CANDIDATES; limit *= 10) {
      const rows = await sql.query<{ type: SubjectType; value: string | null }>(statement, [since, limit]);
      for (const [type, some] of groupBy(rows, (row) => row.type)) {
        const values = some.flatMap(({ value }) => value ?? []);
        const found = await findIndicators(sql, { [type]: values }, { active_for, private: true });
        if ([...found.values()].some((one) => (includeInactive ? isBad(one.verdict) : isActive(one, Date.now())))) return true;
      }
      if (rows.length < limit) break;
    }
  }
  return false;
}

function warnIfStale(name: string, caughtUp: number, schedule?: string): string[] {
  if (Date.now() / 1000 - caughtUp <= Math.max(STALE_AFTER, schedule ? patienceFor(schedule) : DAY)) return [];
  const when = caughtUp > 0 ? `was last caught up at ${isoTime(Math.floor(caughtUp))}` : 'has never caught up';
  return [`The ${name} is stale: it ${when}, so indicators may be missing. \`threatweir status\` says why.`];
}

/** A config without any of these sources, such as an analyst's, goes by the streams that the database knows. */
async function staleSources({ config, backends }: Store): Promise<string[]> {
  const sections = config.sources as Record<string, { schedule?: string; families?: string[] } | undefined>;
  const states = await new Checkpoints(backends.database, new Deployment(backends, config), config.takeover).states();
  const configured = SOURCES.filter((source) => sections[source]);
  const timeOf = (source: string, stream: string): number =>
    Number(states.find((state) => state.source === source && state.stream === stream)?.succeeded_at ?? 0) / 1000;
  const ofFeeds = config.feeds.flatMap(({ name, schedule }) => warnIfStale(`feed ${name}`, timeOf('feeds', name), schedule));
  const ofSources = (configured.length > 0 ? configured : SOURCES).flatMap((source) => {
    const { schedule, families } = sections[source] ?? {};
    const own = states.filter((state) => state.source === source);
    if (own.length === 0 && !sections[source]) return [];
    const times = (families ?? own.map(({ stream }) => stream)).map((stream) => timeOf(source, stream));
    return warnIfStale(`source ${source}`, families ? Math.min(...times) : Math.max(0, ...times), schedule);
  });
  return [...ofSources, ...ofFeeds];
}

async function emptyStore({ backends, config }: Store, includeInactive: boolean): Promise<Warning[]> {
  const has = (inactiveToo: boolean): Promise<boolean> => hasIndicators(backends.database, config.intel.active_for, inactiveToo);
  if (await has(includeInactive)) return [];
  const fails = includeInactive || !(await has(true));
  const text = `The store has no ${fails ? '' : 'active '}indicators, so nothing can match. \`threatweir run\` fetches them.`;
  return [{ text, fails }];
}

/** `hasHistory` says that the lake is searched too, and has indicators that the database has lost. */
export async function storeWarnings(store: Store, includeInactive: boolean, hasHistory = false): Promise<Warning[]> {
  const empty = hasHistory ? [] : await emptyStore(store, includeInactive);
  return [...empty, ...(await staleSources(store)).map((text) => ({ text }))];
}
