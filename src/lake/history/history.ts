// The history is the events of the lake that Postgres does not hold, as after retention has deleted them.
import { LRUCache } from 'lru-cache';
import type { Sql } from '../../backends/database/database.js';
import { groupBy } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { hashTypeOf } from '../../core/hashes.js';
import { parseJson, stringifyJson } from '../../core/json.js';
import type { Kind } from '../../records/kind.js';
import { currentFiles, whileFilesLast, type CurrentFiles, type Lake } from '../../sinks/lake/current-files.js';
import type { Row } from '../../sinks/lake/parquet.js';
import { TaskRows, underSeveralKeys, type TaskName } from '../../views/task-rows.js';
import { queryInChunks } from '../../intel/sightings.js';
import type { History, PastEvent } from './past.js';
import { LakeSearch, type Wanted } from './search.js';

/** One search keeps no more than this many events in memory. */
const MAX_EVENTS = 200_000;

/** A search of a log asks for the same values again and again. */
const REMEMBERED_VALUES = 20_000;

/** A long search sees the lake as it was at most this long ago. */
const LISTING_MS = 60_000;

const columnOf = (value: string): string => hashTypeOf(value) ?? 'url';

function toEvent({ table, fields }: Kind, row: Row): PastEvent {
  const values = fields.map(({ name, type }) => [
    name,
    type === 'json' && typeof row[name] === 'string' ? parseJson(row[name]) : row[name],
  ]);
  const subject = (row.sha1 ?? row.sha256 ?? row.md5 ?? row.url) as string;
  return { table, id: row.event_id as string, subject, json: stringifyJson(Object.fromEntries(values)) };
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
    const remembered = new LRUCache<string, PastEvent[]>({ max: REMEMBERED_VALUES });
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
      const found = new Map<string, PastEvent[]>();
      for (const value of values) if (remembered.has(value)) found.set(value, remembered.get(value) ?? []);
      const byColumn = groupBy(
        values.filter((value) => !found.has(value)),
        columnOf,
      );
      const read = new Map<string, PastEvent[]>();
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
          const select = `SELECT event_id FROM threatweir.${kind.table} WHERE event_id = ANY ($1)`;
          const held = await queryInChunks<{ event_id: string }>(
            sql,
            select,
            rows.map(({ event_id }) => event_id as string),
          );
          const ids = new Set(held.map(({ event_id }) => event_id));
          for (const row of await joinTasks(new TaskRows(this.lake, sql), rows)) {
            const event = ids.has(row.event_id as string) ? undefined : toEvent(kind, row);
            for (const [column, some] of wanted) {
              const value = row[column] as string;
              if (!some.has(value)) continue;
              if (!read.has(value)) read.set(value, []);
              if (event) read.get(value)?.push(event);
            }
          }
        }),
      );
      for (const [value, events] of read) {
        remembered.set(value, events);
        found.set(value, events);
      }
      return found;
    };
  }
}
