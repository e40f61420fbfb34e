// The history is the events of the lake that Postgres does not hold, as after retention has deleted them.
import { LRUCache } from 'lru-cache';
import { queryInChunks } from '../../backends/database/by-index.js';
import type { Sql } from '../../backends/database/database.js';
import { chunks, groupBy } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { hashTypeOf } from '../../core/hashes.js';
import { parseJson, stringifyJson } from '../../core/json.js';
import type { Kind } from '../../records/kind.js';
import { currentFiles, whileFilesLast, type CurrentFiles, type Lake } from '../../sinks/lake/current-files.js';
import type { Row } from '../../sinks/lake/parquet.js';
import { TaskRows, underSeveralKeys, type TaskName } from '../../views/task-rows.js';
import { sightingsOfKind } from '../../views/sightings.js';
import type { History, PastSighting } from './past.js';
import { LakeSearch, type Wanted } from './search.js';

/** One search keeps no more than this many events in memory. */
const MAX_EVENTS = 200_000;

/** A search of a log asks for the same values again and again. */
const REMEMBERED_VALUES = 20_000;

/** A long search sees the lake as it was at most this long ago. */
const LISTING_MS = 60_000;

const columnOf = (value: string): string => hashTypeOf(value) ?? 'url';

const EVENTS_AT_ONCE = 2000;

/** The sightings of those of a kind's rows that Postgres does not hold. `names` are the hashes or the URL that each is found by. */
async function sightingsOf(sql: Sql, kind: Kind, rows: Row[]): Promise<(PastSighting & { names: (string | null)[] })[]> {
  const select = `SELECT event_id FROM threatweir.${kind.table} WHERE event_id = ANY ($1)`;
  const asked = rows.map(({ event_id }) => event_id as string);
  const ids = new Set((await queryInChunks<Row>(sql, select, asked)).map(({ event_id }) => event_id));
  const isJson = (name: string, value: unknown): value is string =>
    kind.columns[name]?.type === 'json' && typeof value === 'string';
  const eventOf = (row: Row): Row =>
    Object.fromEntries(Object.entries(row).map(([name, value]) => [name, isJson(name, value) ? parseJson(value) : value]));
  const statement = `SELECT subject, is_private, to_json(sighting)::text AS json, to_json(ARRAY[subject, sha256, md5]) AS names
    FROM (${sightingsOfKind(kind, `jsonb_populate_recordset(NULL::threatweir.${kind.table}, $1::text::jsonb)`)}) AS sighting WHERE role <> 'names'`;
  const found = [];
  const missing = rows.filter(({ event_id }) => !ids.has(event_id));
  for (const some of chunks(missing, EVENTS_AT_ONCE))
    found.push(await sql.query<PastSighting & { names: string[] }>(statement, [stringifyJson(some.map(eventOf))]));
  return found.flat();
}

/** Gives the rows that one task has under several names of its Worker the name that the task goes by. */
async function joinTasks(tasks: TaskRows, rows: Row[]): Promise<Row[]> {
  const ofTasks = rows.filter((row): row is Row & TaskName => 'task_key' in row);
  const names = await tasks.mainNames(underSeveralKeys(ofTasks).flatMap((group) => group.map(({ task_key }) => task_key)));
  return names.size > 0 ? rows.map((row) => ({ ...row, ...names.get(row.task_key as string) })) : rows;
}

/** Keeps what it has read of the lake's files, so a process should have only one. */
export class LakeHistory {
  private readonly search: LakeSearch;
  private readonly kinds: Kind[];

  constructor(
    private readonly lake: Lake,
    kinds: Kind[],
  ) {
    this.search = new LakeSearch(lake.backends.objects);
    this.kinds = kinds.filter(({ searchedBy }) => searchedBy.length > 0);
  }

  /** The history for one command or request, whose statements go through `sql`. */
  open(sql: Sql): History {
    const listings = new LRUCache<Kind, Promise<CurrentFiles>>({ max: this.kinds.length + 1, ttl: LISTING_MS });
    const remembered = new LRUCache<string, PastSighting[]>({ max: REMEMBERED_VALUES });
    const findIn = (kind: Kind, wanted: Wanted): Promise<Row[]> =>
      whileFilesLast(async () => {
        const listing = listings.get(kind) ?? currentFiles(this.lake, kind);
        listings.set(kind, listing, { noUpdateTTL: true });
        return listing
          .then((files) => this.search.find(kind, files, wanted))
          .catch((error: unknown) => {
            listings.delete(kind);
            throw error;
          });
      });

    return async (values) => {
      const found = new Map<string, PastSighting[]>();
      for (const value of values) if (remembered.get(value)?.length) found.set(value, remembered.get(value) ?? []);
      const byColumn = groupBy(
        values.filter((value) => !remembered.has(value)),
        columnOf,
      );
      const read = new Map<string, PastSighting[]>();
      await Promise.all(
        this.kinds.map(async (kind) => {
          const wanted: Wanted = new Map(
            kind.searchedBy.flatMap((column) => (byColumn.has(column) ? [[column, new Set(byColumn.get(column))]] : [])),
          );
          const rows = wanted.size > 0 ? await findIn(kind, wanted) : [];
          if (rows.length > MAX_EVENTS)
            throw new Failure('usage', `The lake has more than ${MAX_EVENTS} events of these values`, {
              remedy: 'Search for fewer at once, or use `threatweir lake query`.',
            });
          const joined = await joinTasks(new TaskRows(this.lake, sql), rows);
          for (const { names, ...sighting } of await sightingsOf(sql, kind, joined))
            for (const name of new Set(names))
              if (name && wanted.get(columnOf(name))?.has(name) && !read.get(name)?.push(sighting)) read.set(name, [sighting]);
        }),
      );
      for (const value of [...byColumn.values()].flat()) remembered.set(value, read.get(value) ?? []);
      for (const [value, sightings] of read) found.set(value, sightings);
      return found;
    };
  }
}
