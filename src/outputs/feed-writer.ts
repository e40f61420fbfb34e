// Keeps `feed_objects` up to date with the records. Each sink transaction queues the subjects (file hashes and URLs) that it
// writes, and feed writers take from that queue under one lock. So `added` rises in commit order, however many sinks and writers
// there are.
import type { Database, Sql } from '../backends/database/database.js';
import type { IntelOptions, Tlp } from '../config/intel.js';
import { chunks } from '../core/collections.js';
import { stringifyJson } from '../core/json.js';
import { assessAll, readInputs, subjectsOf } from '../intel/find.js';
import { indicatorId } from './formats/format.js';
import { entriesOf, firstCreated, type Entry } from './formats/stix.js';
import { bareFacts, endedAt, factsOf, isActive, subjectOf, typeOf, type Facts, type Indicator } from '../intel/indicator.js';
import { byIndex } from '../intel/sightings.js';
import { knownCreated, removeFromFeed } from './stix-created.js';

const SUBJECTS_AT_ONCE = 1000;

/** One transaction takes about this many subjects from the queue, and writes them in parts. */
const SUBJECTS_IN_A_BATCH = 5000;

/** How long a request that reaches the end of the feed waits for the feed writer to add queued changes. */
export const CATCH_UP_MS = 2000;

async function takeSubjects(sql: Sql): Promise<string[] | undefined> {
  const taken = await sql.query<{ subjects: (string | null)[] }>(
    `DELETE FROM threatweir.feed_queue WHERE id IN (
       SELECT id FROM (
         SELECT id, sum(size) OVER (ORDER BY due_at, id) - size AS before
         FROM (SELECT id, due_at, cardinality(subjects) AS size FROM threatweir.feed_queue WHERE due_at <= now() ORDER BY due_at, id LIMIT 20) AS due
       ) AS counted WHERE before < ${SUBJECTS_IN_A_BATCH})
     RETURNING to_json(subjects) AS subjects`,
  );
  return taken.length > 0 ? taken.flatMap(({ subjects }) => subjects.filter((subject) => subject !== null)) : undefined;
}

/** The feed's stored settings. The process that started last sets them, and every writer uses them instead of its own config. */
type Settings = Pick<IntelOptions, 'active_for' | 'tlp' | 'publish_private' | 'indicator_topic'>;

const idsOf = (facts: Facts, ...types: string[]): string[] =>
  entriesOf(facts, 'RED').flatMap(({ id, data }) => (types.includes(data.type) ? id : []));

/**
 * Returns a final, expired version of each of `subjects` that the feed has published. If that may have been private, the final
 * version keeps only its identifier, its times and its TLP marking.
 */
async function finalVersions(
  sql: Sql,
  subjects: string[],
  indicators: Map<string, Indicator>,
  withPrivate: boolean,
  nowMs: number,
): Promise<{ facts: Facts; tlp: Tlp }[]> {
  if (subjects.length === 0) return [];
  const shown = await sql.query<{ data: { facts: Facts; tlp: Tlp } }>(
    'SELECT data FROM threatweir.feed_objects WHERE id = ANY ($1)',
    [subjects.map(indicatorId)],
  );
  const isHidden = (facts: Facts): boolean =>
    !indicators.has(subjectOf(facts)) || (!withPrivate && facts.sources.includes('workers'));
  const links = shown.flatMap(({ data: { facts } }) => (isHidden(facts) ? idsOf(facts, 'relationship') : []));
  if (links.length > 0) await sql.query(removeFromFeed('id = ANY ($1)'), [links]);
  return shown.map(({ data: { facts, tlp } }) => {
    const subject = subjectOf(facts);
    const { first_seen, last_seen, active_until, ...rest } = endedAt(facts, nowMs);
    const verdict = indicators.get(subject)?.verdict ?? 'unknown';
    return { tlp, facts: { ...(isHidden(facts) ? bareFacts(subject) : rest), verdict, first_seen, last_seen, active_until } };
  });
}

type Entries = Map<string, Entry & { collection: string; created: string }>;

/** Adds or replaces those of the entries, a JSON list, that differ from the feed's. */
async function store(sql: Sql, entries: string, nowMs: number): Promise<void> {
  await sql.query(
    `WITH changed AS (
       INSERT INTO threatweir.feed_objects AS object (id, collection, added, created, modified, data, publish_at)
       SELECT id, collection, (SELECT greatest(last_added, $2) FROM threatweir.feed_state) + row_number() OVER (ORDER BY place),
         coalesce(${knownCreated('entry.id COLLATE "C"')}, created),
         CASE data ->> 'type' WHEN 'marking-definition' THEN created ELSE $3::timestamptz END, data, CASE WHEN data ? 'facts' THEN now() END
       FROM ROWS FROM (jsonb_to_recordset($1::text::jsonb) AS (id text, collection text, created timestamptz, data jsonb))
         WITH ORDINALITY AS entry (id, collection, created, data, place)
       WHERE data IS DISTINCT FROM (SELECT data FROM threatweir.feed_objects WHERE (id, collection) = (entry.id, entry.collection))
       ON CONFLICT (id, collection) DO UPDATE SET added = excluded.added, data = excluded.data, publish_at = excluded.publish_at,
         modified = greatest(excluded.modified, object.modified + interval '1 millisecond')
       RETURNING added)
     UPDATE threatweir.feed_state SET last_added = greatest(last_added, (SELECT max(added) FROM changed))`,
    [entries, nowMs, new Date(nowMs).toISOString()],
  );
}

function addEntries(entries: Entries, facts: Facts, tlp: Tlp, now: string, withFamilies: boolean): void {
  const collection = typeOf(facts);
  for (const { id, data } of entriesOf(facts, tlp))
    if (withFamilies || (data.type !== 'malware' && data.type !== 'relationship'))
      entries.set(id + collection, { id, collection, created: firstCreated(data, now), data });
}

/** Writes the subjects in parts. While Postgres stores one part's entries, this process makes the next part's. */
async function writeSubjects(sql: Sql, subjects: string[], { active_for, tlp, publish_private }: Settings): Promise<void> {
  const nowMs = Date.now();
  const now = new Date(nowMs).toISOString();
  let unstored = '';
  for (const part of chunks(subjects, SUBJECTS_AT_ONCE)) {
    const inputs = await readInputs(sql, part, publish_private);
    const storing = unstored && store(sql, unstored, nowMs);
    const indicators = assessAll(inputs, active_for);
    const entries: Entries = new Map();
    const ended: string[] = [];
    for (const subject of part) {
      const indicator = indicators.get(subject);
      if (indicator && isActive(indicator, nowMs)) addEntries(entries, factsOf(indicator), tlp, now, true);
      else ended.push(subject);
    }
    await storing;
    for (const last of await finalVersions(sql, ended, indicators, publish_private, nowMs))
      addEntries(entries, last.facts, last.tlp, now, false);
    unstored = stringifyJson([...entries.values()]);
  }
  if (unstored) await store(sql, unstored, nowMs);
}

/**
 * Deletes the indicators that expired more than `seconds` ago. It also clears the queue if nobody has read it for that long, in
 * which case the next writer refills it.
 */
export async function pruneFeed(database: Database, seconds: number, { taxii, indicator_topic }: IntelOptions): Promise<void> {
  const before = new Date(Date.now() - seconds * 1000).toISOString();
  for (let more = true; more;) {
    more = await database.transaction(async (sql) => {
      await sql.query('SELECT FROM threatweir.feed_state FOR UPDATE');
      await sql.query(
        `WITH unread AS (UPDATE threatweir.feed_state SET settings = NULL
           WHERE EXISTS (SELECT FROM threatweir.feed_queue WHERE due_at > '-infinity' AND due_at < $1) RETURNING 1)
         DELETE FROM threatweir.feed_queue WHERE due_at <= now() AND EXISTS (SELECT FROM unread)`,
        [taxii || indicator_topic ? before : 'infinity'],
      );
      const ended = await sql.query<{ facts: Facts }>(
        `SELECT data -> 'facts' AS facts FROM threatweir.feed_objects
         WHERE data ? 'facts' AND data -> 'facts' ->> 'active_until' < $1 AND ($2 OR publish_at IS NULL) LIMIT ${SUBJECTS_AT_ONCE}`,
        [before, !indicator_topic],
      );
      const ids = ended.flatMap(({ facts }) => idsOf(facts, 'indicator', 'relationship'));
      const [pruned] = await sql.query<{ added: number | null }>(removeFromFeed('id = ANY ($1)'), [ids]);
      if (pruned?.added)
        await sql.query('UPDATE threatweir.feed_state SET pruned_added = greatest(pruned_added, $1)', [pruned.added]);
      return ended.length === SUBJECTS_AT_ONCE;
    });
  }
}

const isPrivate = (object: string): string => `${object}.data -> 'facts' -> 'sources' ? 'workers'`;

/**
 * Removes the families and relationships that may have come from a Worker, and puts the indicators that did first in the queue.
 * The writer adds again what public sources have said too.
 */
async function removePrivate(sql: Sql): Promise<void> {
  const all = 'threatweir.feed_objects';
  await sql.query(
    removeFromFeed(`data ->> 'type' = 'relationship' AND NOT EXISTS (
      SELECT FROM ${all} AS indicator, ${all} AS family
      WHERE indicator.id = object.data ->> 'source_ref' AND family.id = object.data ->> 'target_ref'
        AND indicator.data -> 'facts' -> 'families' ? (family.data ->> 'name') AND NOT ${isPrivate('indicator')})`),
  );
  await sql.query(
    removeFromFeed(`data ->> 'type' = 'malware' AND (id, collection) NOT IN (
      SELECT DISTINCT data ->> 'target_ref', collection FROM ${all} WHERE data ->> 'type' = 'relationship')`),
  );
  await sql.query(
    `INSERT INTO threatweir.feed_queue (due_at, subjects)
     SELECT '-infinity', array_agg(coalesce(facts ->> 'sha1', facts ->> 'sha256', facts ->> 'md5')) FROM (
       SELECT data -> 'facts' AS facts, row_number() OVER () / ${SUBJECTS_AT_ONCE} AS part FROM ${all} AS object WHERE ${isPrivate('object')}
     ) AS parts GROUP BY part`,
  );
}

export class FeedWriter {
  /** The write in progress. All callers of `catchUp` share it, so that they do not each hold a connection. */
  private writing?: Promise<void>;

  constructor(
    private readonly database: Database,
    private readonly options: IntelOptions,
    /** A command passes true, so that it stores its settings only if the feed has none. */
    public adopted = false,
  ) {}

  private get settings(): string {
    const { active_for, tlp, publish_private, indicator_topic } = this.options;
    return stringifyJson({ active_for, tlp, publish_private, indicator_topic } satisfies Settings);
  }

  /** For a pipeline that does not write the feed. If the feed's settings are not this process's, the next writer stores its own. */
  async dropOtherSettings(): Promise<void> {
    await this.database.query('UPDATE threatweir.feed_state SET settings = NULL WHERE settings <> $1', [this.settings]);
  }

  /** Stores this process's settings. If they differ from the stored ones, every subject is queued to be written again. */
  private async adoptSettings(): Promise<void> {
    await this.database.transaction(async (sql) => {
      const changed = await sql.query(
        'UPDATE threatweir.feed_state SET settings = $1 WHERE settings IS DISTINCT FROM $1 RETURNING 1',
        [this.settings],
      );
      if (changed.length === 0) return;
      await sql.script(`
        DELETE FROM threatweir.feed_queue WHERE due_at <= now();
        INSERT INTO threatweir.feed_queue (subjects)
        SELECT array_agg(subject) FROM (
          SELECT subject, row_number() OVER () / ${SUBJECTS_AT_ONCE} AS part FROM (
            SELECT coalesce(sha1, sha256, md5) AS subject FROM threatweir.file_sightings WHERE verdict IN ('malicious', 'suspicious')
            UNION ALL SELECT url FROM threatweir.url_reports WHERE verdict IN ('malicious', 'suspicious')) AS bad) AS parts
        GROUP BY part;
        UPDATE threatweir.feed_objects SET publish_at = now() WHERE publish_at > now()`);
      if (!this.options.publish_private) await removePrivate(sql);
    });
    this.adopted = true;
  }

  /** Whether the feed holds what our Workers have found. This process's settings are stored first, if that is due. */
  async isPrivate(sql: Sql): Promise<boolean> {
    const [state] = await sql.query<{ settings: string | null }>('SELECT settings FROM threatweir.feed_state');
    if (this.adopted && state?.settings) return (JSON.parse(state.settings) as Settings).publish_private;
    this.adopted = false;
    await this.catchUp(AbortSignal.timeout(CATCH_UP_MS), sql);
    return this.options.publish_private;
  }

  async isBehind(sql: Sql): Promise<boolean> {
    return (
      (
        await sql.query(
          'SELECT FROM threatweir.feed_state WHERE settings IS NULL OR EXISTS (SELECT FROM threatweir.feed_queue WHERE due_at <= now())',
        )
      ).length > 0
    );
  }

  /**
   * Works through the queue until it is empty, or until `signal` aborts. Resolves to whether there was anything to do.
   * A request passes its own `reader`, so that its looks at the queue count against the readers' share.
   */
  async catchUp(signal: AbortSignal, reader: Sql = this.database): Promise<boolean> {
    let worked = false;
    for (; !signal.aborted && (!this.adopted || (await this.isBehind(reader))); worked = true) {
      const step = (): Promise<void> =>
        this.adopted ? byIndex(this.database, (sql) => this.writeBatch(sql)) : this.adoptSettings();
      await (this.writing ??= step().finally(() => (this.writing = undefined)));
    }
    return worked;
  }

  private async writeBatch(sql: Sql): Promise<void> {
    const [state] = await sql.query<{ settings: string | null }>('SELECT settings FROM threatweir.feed_state FOR UPDATE');
    this.adopted = !!state?.settings;
    const queued = state?.settings && (await takeSubjects(sql));
    if (!queued || !state.settings) return;
    await writeSubjects(sql, await subjectsOf(sql, queued), JSON.parse(state.settings) as Settings);
  }
}
