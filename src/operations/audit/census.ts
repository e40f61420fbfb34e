// Finds every copy of every event. An archived event is first pending, then in the topics, then in a sink. The census looks
// at those places in the same order, so that an event which moves on meanwhile is still seen, and raises no false alarm.
import { chunks, mapConcurrently } from '../../core/collections.js';
import { describe } from '../../core/failure.js';
import { HOUR, isoTime } from '../../core/time.js';
import { storedEventsOf } from '../../pipeline/publishing/messages.js';
import { keptUntil, retentionOf, type Retention } from '../../pipeline/retention.js';
import type { Services } from '../../pipeline/services.js';
import type { Event, Kind } from '../../records/kind.js';
import { SINK_NAMES, type SinkName } from '../../sinks/index.js';
import { folderOf, rootOf } from '../../sinks/lake/lake.js';
import { readColumns } from '../../sinks/lake/parquet.js';
import { keysToReread, mayGainEvents, rawKeyOfDeadLetter } from '../reread.js';
import type { Spill } from './spill.js';

/** "to postgres" and "to lake" mean that the event is in a topic, and that sink has yet to commit it. */
export type Place = 'archive' | SinkName | `to ${SinkName}`;

/** One copy of an event, in one place. */
export interface Copy {
  kind: string;
  id: string;
  place: Place;
  /** The raw object that the copy came from. It is unknown for a message. */
  rawKey?: string;
  /** For a copy in the lake, its file. */
  file?: string;
  /** For a copy in the archive, the Unix second from which Postgres need not hold the event. */
  keptUntil?: number;
  /** For a snapshot in the archive, the columns by which retention finds a later snapshot of the same subject. */
  snapshot?: object;
}

export interface Census {
  /** The raw objects that are audited. */
  keys: Set<string>;
  /** The raw objects whose events may not have been published yet. */
  pending: Set<string>;
  /** The raw objects and lake files that are damaged. */
  unreadable: { key: string; problem: string }[];
}

const ROWS_AT_ONCE = 20_000;
const FILES_AT_ONCE = 8;

const rawKeyOf = (rawRef: unknown): string => String(rawRef).replace(/#\d+$/, '');

function eventIdIn(value: Buffer | null): string {
  return /"event_id":"(\w+)"/.exec(value?.toString('latin1', 0, 200) ?? '')?.[1] ?? '';
}

async function scanTopics(
  { backends: { topics, qualify }, catalog }: Services,
  copies: Spill<Copy>,
  toReread: Set<string>,
): Promise<void> {
  const kinds = new Map(catalog.kinds.map((kind) => [qualify(kind), kind.name]));
  for (const name of SINK_NAMES) {
    await topics.peek(qualify({ name }), [...kinds.keys()], (topic, values) => {
      for (const value of values) copies.add({ kind: kinds.get(topic) ?? '', id: eventIdIn(value), place: `to ${name}` });
      if (name === 'postgres' && kinds.get(topic) === 'dead_letters')
        for (const value of values) toReread.add(rawKeyOfDeadLetter(value));
    });
  }
}

async function scanPostgres({ backends: { database } }: Services, kind: Kind, since: number, copies: Spill<Copy>): Promise<void> {
  for (let after = ''; ;) {
    const rows = await database.query<{ event_id: string; raw_ref: string }>(
      `SELECT event_id, raw_ref FROM threatweir.${kind.table} WHERE event_id > $1 AND observed_at >= $2 ORDER BY event_id LIMIT ${ROWS_AT_ONCE}`,
      [after, since > 0 ? isoTime(since - HOUR) : '-infinity'],
    );
    for (const { event_id, raw_ref } of rows) {
      copies.add({ kind: kind.name, id: event_id, place: 'postgres', rawKey: rawKeyOf(raw_ref) });
      after = event_id;
    }
    if (rows.length < ROWS_AT_ONCE) return;
  }
}

async function scanLake(
  { backends: { objects } }: Services,
  kind: Kind,
  folder: string,
  copies: Spill<Copy>,
  census: Census,
): Promise<void> {
  const files: string[] = [];
  for await (const { key } of objects.list(folder)) if (key.endsWith('.parquet')) files.push(key);
  for (const some of chunks(files, 1000)) {
    await mapConcurrently(some, FILES_AT_ONCE, async (file) => {
      const bytes = await objects.get(file);
      const rows = await readColumns(bytes ?? Buffer.alloc(0), ['event_id', 'raw_ref']).catch((error: unknown) => {
        census.unreadable.push({ key: file, problem: describe(error) });
        return [];
      });
      for (const { event_id, raw_ref } of rows)
        copies.add({ kind: kind.name, id: String(event_id), place: 'lake', rawKey: rawKeyOf(raw_ref), file });
    });
  }
}

function archivedCopy(kind: Kind, event: Event, rawKey: string, retention: Retention | undefined): Copy {
  const columns = retention?.subject && ['event_id', retention.column, ...retention.subject];
  return {
    kind: kind.name,
    id: event.event_id,
    place: 'archive',
    rawKey,
    keptUntil: retention && keptUntil(event, retention),
    snapshot: columns && Object.fromEntries(columns.map((name) => [name, event[name]])),
  };
}

/** Adds to `copies` each copy of the events that were archived from the Unix second `since` on, and of those stored beside them. */
export async function takeCensus(
  services: Services,
  since: number,
  copies: Spill<Copy>,
  onProgress?: (done: number) => void,
): Promise<Census> {
  const { archive, catalog, config, retryBackend } = services;
  const keys = await archive.keys({ from: since });
  const census: Census = { keys: new Set(keys), pending: new Set(), unreadable: [] };
  const toReread = await keysToReread(services.backends.database);
  for await (const { key } of archive.pending()) census.pending.add(key);
  await scanTopics(services, copies, toReread);
  for (const key of await keysToReread(services.backends.database)) toReread.add(key);

  const lakeFolders = new Map<string, Kind>(since > 0 ? [] : catalog.kinds.map((kind) => [rootOf(kind), kind]));
  let done = 0;
  for await (const { key, set, problem } of archive.readAll(keys, retryBackend)) {
    if (!set) census.unreadable.push({ key, problem: describe(problem) });
    else if (toReread.has(key) && mayGainEvents(set)) census.pending.add(key);
    for (const { kind, event } of set ? await storedEventsOf(set, key, catalog) : []) {
      copies.add(archivedCopy(kind, event, key, retentionOf(kind, config)));
      if (since > 0) lakeFolders.set(kind.timeMayVary ? rootOf(kind) : folderOf(kind, event), kind);
    }
    onProgress?.((0.7 * ++done) / keys.length);
  }
  for (const kind of catalog.kinds) await scanPostgres(services, kind, since, copies);
  onProgress?.(0.8);
  for (const [folder, kind] of lakeFolders) await scanLake(services, kind, folder, copies, census);
  return census;
}
