// Keeps `feed_objects` up to date with the records. Each sink transaction queues the subjects (file hashes and URLs) that it
// writes, and feed writers take from that queue under one lock. So `added` rises in commit order, however many sinks and writers
// there are.
import { z } from 'zod';
import type { Database, Sql } from '../backends/database/database.js';
import type { IntelOptions, Tlp } from '../config/intel.js';
import { chunks } from '../core/collections.js';
import { stringifyJson } from '../core/json.js';
import { lazy } from '../core/lazy.js';
import { assessAll, readInputs, splitValues } from './find.js';
import { indicatorId } from './formats/format.js';
import { entriesOf, type Entry } from './formats/stix.js';
import { facts as factsSchema, isActive, subjectOf, typeOf, type Facts, type Indicator } from './indicator.js';
import { byIndex, resolveHashes } from './sightings.js';

const SUBJECTS_AT_ONCE = 1000;

/** One transaction takes about this many subjects from the queue, and writes them in parts. */
const SUBJECTS_IN_A_BATCH = 5000;

/** How long a request that reaches the end of the feed waits for the feed writer to add queued changes. */
export const CATCH_UP_MS = 2000;

const onlyFacts = lazy(() => z.compile(factsSchema));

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

function expireAt(facts: Facts, nowMs: number): Facts {
  if (!isActive(facts, nowMs)) return facts;
  const active_until = new Date(nowMs).toISOString();
  // STIX requires `valid_until` to be after `valid_from`, even if the service's clock is ahead of ours.
  const first_seen =
    facts.first_seen && facts.first_seen < active_until ? facts.first_seen : new Date(nowMs - 1000).toISOString();
  return { ...facts, first_seen, active_until };
}

/**
 * Returns a final, expired version of each of `subjects` that the feed has published. A subject that is missing from `indicators`
 * may have been private, so its final version keeps only its identifier and its TLP marking.
 */
async function finalVersions(
  sql: Sql,
  subjects: string[],
  indicators: Map<string, Indicator>,
  nowMs: number,
): Promise<{ facts: Facts; tlp: Tlp }[]> {
  if (subjects.length === 0) return [];
  const shown = await sql.query<{ data: { facts: Facts; tlp: Tlp } }>(
    'SELECT data FROM threatweir.feed_objects WHERE id = ANY ($1)',
    [subjects.map(indicatorId)],
  );
  const unknown = shown.filter(({ data }) => !indicators.has(subjectOf(data.facts)));
  if (unknown.length > 0)
    await sql.query('DELETE FROM threatweir.feed_objects WHERE id = ANY ($1)', [
      unknown.flatMap(({ data }) => idsOf(data.facts, 'relationship')),
    ]);
  return shown.map(({ data: { facts, tlp } }) => {
    const verdict = indicators.get(subjectOf(facts))?.verdict;
    const redacted = {
      ...(facts.sha1 && { sha256: null, md5: null }),
      size: null,
      sources: [],
      families: [],
      actors: [],
      cves: [],
      threat_names: [],
    };
    return { tlp, facts: { ...expireAt(facts, nowMs), verdict: verdict ?? 'unknown', ...(!verdict && redacted) } };
  });
}

type Entries = Map<string, Entry & { collection: string; created: string }>;

/** Adds or replaces those of the entries, a JSON list, that differ from the feed's. */
async function store(sql: Sql, entries: string, nowMs: number): Promise<void> {
  await sql.query(
    `WITH changed AS (
       INSERT INTO threatweir.feed_objects AS object (id, collection, added, created, modified, data, publish_at)
       SELECT id, collection, (SELECT greatest(last_added, $2) FROM threatweir.feed_state) + row_number() OVER (ORDER BY place),
         least(created, $3::timestamptz), $3, data, CASE WHEN data ? 'facts' THEN now() END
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

function addEntries(entries: Entries, facts: Facts, tlp: Tlp, withFamilies: boolean): void {
  const [collection, created] = [typeOf(facts), facts.first_seen ?? ''];
  for (const { id, data } of entriesOf(facts, tlp))
    if (withFamilies || data.type === 'indicator') entries.set(id + collection, { id, collection, created, data });
}

/** Writes the subjects in parts. While Postgres stores one part's entries, this process makes the next part's. */
async function writeSubjects(sql: Sql, subjects: string[], { active_for, tlp, publish_private }: Settings): Promise<void> {
  const nowMs = Date.now();
  let unstored = '';
  for (const part of chunks(subjects, SUBJECTS_AT_ONCE)) {
    const inputs = await readInputs(sql, part, publish_private);
    const storing = unstored && store(sql, unstored, nowMs);
    const indicators = assessAll(inputs, active_for);
    const entries: Entries = new Map();
    const ended: string[] = [];
    for (const subject of part) {
      const indicator = indicators.get(subject);
      if (indicator && isActive(indicator, nowMs)) addEntries(entries, onlyFacts().parse(indicator), tlp, true);
      else ended.push(subject);
    }
    await storing;
    for (const last of await finalVersions(sql, ended, indicators, nowMs)) addEntries(entries, last.facts, last.tlp, false);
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
      await sql.query(
        `WITH pruned AS (DELETE FROM threatweir.feed_objects WHERE id = ANY ($1) RETURNING added)
         UPDATE threatweir.feed_state SET pruned_added = greatest(pruned_added, (SELECT max(added) FROM pruned)) WHERE EXISTS (SELECT FROM pruned)`,
        [ids],
      );
      return ended.length === SUBJECTS_AT_ONCE;
    });
  }
}

export class FeedWriter {
  /** The write in progress. All callers of `catchUp` share it, so that they do not each hold a connection. */
  private writing?: Promise<void>;

  constructor(
    private readonly database: Database,
    private readonly options: IntelOptions,
    /** A command passes true, so that it stores its settings only if the feed has none. */
    private adopted = false,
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
    });
    this.adopted = true;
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
    const settings = JSON.parse(state.settings) as Settings;
    const { hashes, urls } = splitValues(queued);
    // The allow-list may name a file by any of its hashes.
    const others = await resolveHashes(
      sql,
      hashes.filter(({ length }) => length !== 40),
    );
    const subjects = [...new Set([...hashes, ...others.map(({ subject }) => subject), ...urls])];
    await writeSubjects(sql, subjects, settings);
  }
}
