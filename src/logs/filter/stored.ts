// The filter of all that the database holds. It follows the store's numbers and its queue. A copy is kept in the database, so that
// the next command need not build it.
import { queryInChunks, withoutSeqScan } from '../../backends/database/by-index.js';
import { isReadOnly, queryRow, type Database, type Sql } from '../../backends/database/database.js';
import { groupBy, sum } from '../../core/collections.js';
import { lazy } from '../../core/lazy.js';
import { digest } from '../../records/kind.js';
import { readQueue } from '../../intel/store/writer.js';
import { SUBJECT_TYPES, type SubjectType } from '../../records/sighting.js';
import { sightingsView } from '../../views/sightings.js';
import { newBloom, type Bloom } from './bloom.js';
import { ADD, BLOOMS, compact, expectHashes, isCrowded, KEY_DIGITS, LEAST_LOG_BYTES, newFilter, type Filter } from './filter.js';

/** Building the filter from this many bytes of tables takes about as long as searching one byte of a log without it. */
const TABLE_BYTES_PER_LOG_BYTE = 30;

/** Adding one subject costs about as much as building the filter for this many of its keys. */
const KEYS_PER_CHANGE = 50;

/** The copy is saved again once this many subjects have been added. */
const CHANGES_WORTH_SAVING = 2000;

/** How far the filter has followed the database. */
interface Position {
  seq: number;
  /** The rows of the writer's queue whose subjects it has. */
  queued: number[];
}

/** A row that was due when it was queued counts, even if the clock has gone back since. */
const POSITION = `SELECT last_seq AS seq, to_json(ARRAY(SELECT id FROM threatweir.indicator_queue WHERE due_at <= greatest(now(), queued_at))) AS queued
  FROM threatweir.indicator_state`;

/** For each type, the SQL for what the filter takes from a sighting. */
const KEYS: Record<SubjectType, string[]> = {
  // Every file counts, since one source may call it bad by its MD5, and another that finds it harmless may give its SHA-256.
  file: ['subject', 'sha256', 'md5'].map((hash) => `${hash}::varchar(${KEY_DIGITS})`),
  url: [
    `translate(CASE WHEN host IS NULL THEN subject ELSE 'http://' || split_part(subject, '/', 3) || '/' END, E'\\n', E'\\t')`,
  ],
  domain: ['subject'],
  ip: ['subject'],
};

/** The keys of hashes follow each other, and the others have a line each. */
function addAll(filter: Filter, type: SubjectType, keys: string): void {
  for (const line of keys.split('\n')) ADD[type](filter, line);
}

const SAMPLES: Record<SubjectType, string> = {
  file: '0123456789abcdef'.repeat(3),
  url: 'http://a-1.b_c.example/\nhttp://word/\nhttp://a!b.example/\nhttp://a:b:c/path',
  domain: 'www.sample.example',
  ip: '192.0.2.1\n198.18.0.0/15\n2001:db8::1\n2001:db8:8000::/33',
};

/** A digest of how keys are made. A saved filter whose keys were made in another way would lose matches, and is not used. */
const version = lazy(() => {
  const filter = newFilter(256);
  for (const type of SUBJECT_TYPES) addAll(filter, type, SAMPLES[type]);
  return { digest: digest(JSON.stringify([KEYS, BLOOMS.map((name) => toBase64(filter[name]))])) };
});

/** One statement gives the keys of at most about this many bytes of tables, which bounds the memory. */
const TABLE_BYTES_AT_ONCE = 2e9;

const TABLE_BYTES = `SELECT sum(pg_relation_size(oid))::float8 AS bytes FROM pg_class
  WHERE relnamespace = 'threatweir'::regnamespace AND relkind = 'r' AND relname NOT IN ('indicator_store', 'deliveries')`;

/** Its one row has some texts of keys, any of which may be null. */
type Keys = Record<string, string | null>;

function selectKeys(type: SubjectType, where: string): string {
  const between = type === 'file' ? '' : '\n';
  const columns = KEYS[type].map(
    (text, index) => `string_agg(${type === 'url' ? 'DISTINCT' : ''} ${text} COLLATE "C", '${between}') AS keys${index}`,
  );
  return `SELECT ${columns.join(', ')} FROM ${sightingsView(type)} WHERE ${where}`;
}

const textsIn = (rows: Keys[]): string[] => rows.flatMap((row) => Object.values(row).flatMap((text) => text ?? []));

async function build(sql: Sql, tableBytes: number): Promise<Filter> {
  const filter = newFilter();
  const parts = Math.ceil(tableBytes / TABLE_BYTES_AT_ONCE);
  for (let part = 0; part < parts; part++) {
    const where = parts > 1 ? `abs(hashtext(subject) % ${parts}) = ${part}` : 'true';
    await Promise.all(
      SUBJECT_TYPES.map(async (type) => {
        const texts = textsIn(await sql.query<Keys>(selectKeys(type, where)));
        if (type === 'file' && part === 0) expectHashes(filter, (parts * sum(texts.map(({ length }) => length))) / KEY_DIGITS);
        for (const text of texts) addAll(filter, type, text);
      }),
    );
  }
  return compact(filter);
}

type Saved = Omit<Filter, (typeof BLOOMS)[number]> & Position & Record<(typeof BLOOMS)[number], number>;

const toBase64 = ({ words }: Bloom): string => Buffer.from(words.buffer).toString('base64');

function fromBase64(text: string, count: number): Bloom {
  const bloom = newBloom(Buffer.byteLength(text, 'base64'), count);
  Buffer.from(bloom.words.buffer).write(text, 'base64');
  return bloom;
}

export class StoredFilter {
  private held?: { filter: Filter; position: Position };
  private tableBytes?: number;
  /** Resolves once the copy has been saved, if that is under way. */
  saving = Promise.resolve();

  constructor(private readonly database: Database) {}

  /**
   * The filter with all that has been committed by now, or nothing while a log of `logBytes` is searched sooner without it. The
   * caller must wait for one call before it makes the next.
   */
  async current(logBytes: number): Promise<Filter | undefined> {
    if (logBytes < LEAST_LOG_BYTES) return undefined;
    const isFirst = this.tableBytes === undefined;
    this.tableBytes ??= (await queryRow<{ bytes: number }>(this.database, TABLE_BYTES)).bytes;
    if (isFirst) this.held = await this.load();
    const mayBuild = logBytes * TABLE_BYTES_PER_LOG_BYTE >= this.tableBytes;
    if (!this.held && !mayBuild) return undefined;
    const position = await queryRow<Position>(this.database, POSITION);
    const added = this.held && (await this.follow(this.held.filter, this.held.position, position));
    if (added === undefined && !mayBuild) return (this.held = undefined);
    const filter = (added !== undefined && this.held?.filter) || (await build(this.database, this.tableBytes));
    this.held = { filter, position };
    if (added === undefined || (isFirst && added >= CHANGES_WORTH_SAVING)) this.saving = this.save(filter, position);
    return filter;
  }

  /** The search does not depend on this. A user who may only read builds the filter each time, unless another has saved it. */
  private async save(filter: Filter, position: Position): Promise<void> {
    const state: Saved = { ...filter, ...position, hashes: filter.hashes.count, hosts: filter.hosts.count };
    const upsert = `INSERT INTO threatweir.log_filter VALUES ($1, $2::text::json, $3, $4)
      ON CONFLICT (is_single) DO UPDATE SET version = excluded.version, state = excluded.state, hashes = excluded.hashes, hosts = excluded.hosts`;
    const parameters = [version().digest, JSON.stringify(state), toBase64(filter.hashes), toBase64(filter.hosts)];
    await this.database.query(upsert, parameters).catch(() => undefined);
  }

  private async load(): Promise<StoredFilter['held']> {
    const select = `SELECT state, hashes, hosts FROM threatweir.log_filter WHERE version = $1`;
    const [row] = await this.database
      .query<{ state: Saved; hashes: string; hosts: string }>(select, [version().digest])
      .catch((error: unknown) => {
        if (isReadOnly(error)) return [];
        throw error;
      });
    if (!row) return undefined;
    const { seq, queued, hashes, hosts, ...flags } = row.state;
    const filter = { ...flags, hashes: fromBase64(row.hashes, hashes), hosts: fromBase64(row.hosts, hosts) };
    return { filter, position: { seq, queued } };
  }

  /** Adds what has changed between two positions. Resolves to how many subjects that is, or to nothing if the filter should be built anew. */
  private async follow(filter: Filter, from: Position, to: Position): Promise<number | undefined> {
    if (to.seq < from.seq) return undefined;
    const had = new Set(from.queued);
    const queued = to.queued.filter((id) => !had.has(id));
    if (queued.length === 0 && to.seq === from.seq) return 0;
    const most = CHANGES_WORTH_SAVING + Math.floor((filter.hashes.count + filter.hosts.count) / KEYS_PER_CHANGE);
    const changed: { type: SubjectType; value: string }[] = [];
    for await (const { type, values } of readQueue(this.database, queued)) {
      for (const value of values) changed.push({ type, value });
      if (changed.length > most) return undefined;
    }
    // The store is read last, and with no upper bound, since the writer may have taken rows from the queue meanwhile.
    const select = `SELECT type, value FROM threatweir.indicator_store WHERE seq > $1 AND value IS NOT NULL ORDER BY seq LIMIT ${most + 1}`;
    const all = changed.concat(await this.database.query(select, [from.seq]));
    if (all.length > most) return undefined;
    for (const [type, some] of groupBy(all, (one) => one.type)) {
      const values = some.map(({ value }) => value);
      const read = (sql: Sql): Promise<Keys[]> => queryInChunks(sql, selectKeys(type, 'subject = ANY ($1)'), values);
      for (const keys of textsIn(await withoutSeqScan(this.database, read))) addAll(filter, type, keys);
    }
    return isCrowded(filter) ? undefined : all.length;
  }
}
