// Finds every copy of every event. An archived event is first pending, then in the topics, then in a sink. The census looks
// at those places in the same order, so that an event which moves on meanwhile is still seen, and raises no false alarm.
import { setImmediate } from 'node:timers/promises';
import type { Catalog } from '../../config/catalog.js';
import { chunks } from '../../core/collections.js';
import { LARGE_BODY_BYTES } from '../../core/thread.js';
import { storedEventsOf } from '../../pipeline/publishing/messages.js';
import { keptUntil, retentionOf, type Retention } from '../../pipeline/retention.js';
import type { Services } from '../../pipeline/services.js';
import type { Event, Kind } from '../../records/kind.js';
import type { PageSet } from '../../records/page.js';
import { SINK_NAMES } from '../../sinks/index.js';
import { claimFolderOf, folderOf, rootOf } from '../../sinks/lake/layout.js';
import type { KindEvent } from '../../transforms/events.js';
import { keysToReread, mayGainEvents, rawKeyOfDeadLetter } from '../reread.js';
import { checkTables } from './check-tables.js';
import { copyOf, type Copy } from './copy.js';
import { listFiles, listFilesOf, scanLake, type KindsByFolder } from './scan-lake.js';
import { scanPostgres } from './scan-postgres.js';
import type { Spill } from './spill.js';

/** The raw objects that were archived between two Unix seconds, with both ends included. `keys` may name further ones. */
export interface Slice {
  from: number;
  to: number;
  keys: string[];
}

export interface CensusOptions {
  /** Whether to look for the events that are still on their way to a sink. Otherwise they count as missing. */
  findInFlight?: boolean;
  /** The lake files that were listed and gone in an earlier attempt. If one is still listed, it counts as unreadable. */
  gone?: Set<string>;
  signal?: AbortSignal;
  onProgress?: (done: number) => void;
}

export interface Census {
  /** The raw objects that were read. */
  read: Set<string>;
  /** The raw objects whose events may not have been published yet. */
  pending: Set<string>;
  /** The raw objects and lake files that are damaged or gone, each with the reason. */
  unreadable: Map<string, string>;
  /** The lake files that could not be read to their end. The copies from them do not count. */
  unfinished: Set<string>;
}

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

function archivedCopy(kind: Kind, event: Event, retention: Retention | undefined): Copy {
  const columns = retention?.subject && ['event_id', retention.column, ...retention.subject];
  return {
    ...copyOf(kind, event, 'archive'),
    keptUntil: retention && keptUntil(event, retention),
    snapshot: columns && Object.fromEntries(columns.map((name) => [name, event[name]])),
  };
}

/** A few pages' events at a time, so that a large set neither fills the heap nor holds up the event loop. */
async function* eventsInParts(set: PageSet, key: string, catalog: Catalog): AsyncIterable<KindEvent[]> {
  let first = 0;
  for (const pages of chunks(set.pages, LARGE_BODY_BYTES, ({ body }) => body.length)) {
    yield await storedEventsOf({ ...set, pages }, key, catalog, first);
    first += pages.length;
    await setImmediate();
  }
}

function* archivedIds(copies: Spill<Copy>): Iterable<string> {
  for (const groups of copies.parts())
    for (const group of groups) if (group.some(({ place }) => place === 'archive')) yield group[0].id;
}

/** Adds to `copies` each copy of the slice's events, and of those that are stored beside them. */
export async function takeCensus(services: Services, slice: Slice, copies: Spill<Copy>, options: CensusOptions): Promise<Census> {
  const { archive, backends, catalog, config, retryBackend } = services;
  const { signal, onProgress } = options;
  const census: Census = { read: new Set(), pending: new Set(), unreadable: new Map(), unfinished: new Set() };
  const toReread = new Set<string>();
  if (options.findInFlight) {
    for (const key of await keysToReread(backends.database)) toReread.add(key);
    for await (const { key } of archive.pending()) census.pending.add(key);
    await scanTopics(services, copies, toReread);
    for (const key of await keysToReread(backends.database)) toReread.add(key);
  }

  const lakeFolders: KindsByFolder = new Map();
  for await (const { key, set, problem } of archive.readAll(slice.keys, retryBackend)) {
    signal?.throwIfAborted();
    if (set) census.read.add(key);
    else census.unreadable.set(key, problem);
    if (set && toReread.has(key) && mayGainEvents(set)) census.pending.add(key);
    for await (const events of set ? eventsInParts(set, key, catalog) : []) {
      for (const { kind, event } of events) {
        copies.add(archivedCopy(kind, event, retentionOf(kind, config)));
        lakeFolders.set(claimFolderOf(kind, folderOf(kind, event)), kind);
      }
    }
    onProgress?.((0.5 * census.read.size) / slice.keys.length);
  }

  for (const kind of catalog.kinds) {
    for await (const found of scanPostgres(backends.database, kind, slice.from, slice.to)) {
      signal?.throwIfAborted();
      for (const copy of found) copies.add(copy);
    }
  }
  onProgress?.(0.75);

  const isWhole = slice.from === 0 && slice.to === Infinity;
  if (isWhole && config.lake.tables)
    for (const [key, problem] of await checkTables(services, signal)) census.unreadable.set(key, problem);
  const files = isWhole
    ? await listFiles(services, new Map(catalog.kinds.map((kind) => [rootOf(kind), kind])))
    : await listFilesOf(services, lakeFolders, archivedIds(copies));
  for (const [file, problem] of await scanLake(services, files, (copy) => copies.add(copy), options)) {
    census.unreadable.set(file, problem);
    census.unfinished.add(file);
  }
  return census;
}
