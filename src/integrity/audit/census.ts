// Finds every copy of every event. An archived event is first pending, then in the topics, then in a sink. The census looks
// at those places in the same order, so that an event which moves on meanwhile is still seen, and raises no false alarm.
import { setImmediate } from 'node:timers/promises';
import { chunks, mapConcurrently } from '../../core/collections.js';
import { inThread, LARGE_BODY_BYTES } from '../../core/thread.js';
import { retentionOf } from '../../pipeline/retention.js';
import type { Services } from '../../pipeline/services.js';
import type { Kind } from '../../records/kind.js';
import { sizeOf } from '../../records/page.js';
import { SINK_NAMES } from '../../sinks/index.js';
import { rootOf } from '../../sinks/lake/layout.js';
import { threadsHave } from '../../transforms/index.js';
import { keysToReread, mayGainEvents, rawKeyOfDeadLetter } from '../reread.js';
import copiesOfPages, { type ArchivedCopies, type ArchivedPages } from './archive-thread.js';
import { checkTables } from './check-tables.js';
import { listFiles, listFilesOf, scanLake, type KindsByFolder, type LakeFile } from './scan-lake.js';
import { scanPostgres } from './scan-postgres.js';
import type { Spill } from './spill.js';

const copiesInThread = inThread<ArchivedPages, ArchivedCopies[]>('integrity/audit/archive-thread');

/** Starting a thread takes about as long as making the events of this many bytes. */
const BYTES_BEFORE_A_THREAD = 10_000_000;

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
  copies: Spill,
  toReread: Set<string>,
): Promise<void> {
  const kinds = new Map(catalog.kinds.map((kind) => [qualify(kind), kind.name]));
  for (const name of SINK_NAMES) {
    await topics.peek(qualify({ name }), [...kinds.keys()], (topic, values) => {
      const unknown = { rawKeys: [], rawKeyIndexes: new Uint32Array(), checksums: new Uint8Array() };
      copies.add({ kind: kinds.get(topic) ?? '', place: `to ${name}`, ids: values.map(eventIdIn), ...unknown });
      if (name === 'postgres' && kinds.get(topic) === 'dead_letters')
        for (const value of values) toReread.add(rawKeyOfDeadLetter(value));
    });
  }
}

function* archivedIds(copies: Spill): Iterable<string> {
  for (const [, byId] of copies.parts()) for (const [id, own] of byId) if (own.some(({ place }) => place === 'archive')) yield id;
}

/** Adds to `copies` each copy of the slice's events, and of those that are stored beside them. */
export async function takeCensus(services: Services, slice: Slice, copies: Spill, options: CensusOptions): Promise<Census> {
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

  /** Resolves to the folders of the lake that may hold the events. */
  async function inArchive(): Promise<KindsByFolder> {
    const kinds = new Map(catalog.kinds.map((kind) => [kind.name, kind]));
    const retentions = new Map(catalog.kinds.map((kind) => [kind.name, retentionOf(kind, config)]));
    const lakeFolders: KindsByFolder = new Map();
    let bytes = 0;
    for await (const { key, set, problem } of archive.readAll(slice.keys, retryBackend)) {
      signal?.throwIfAborted();
      if (!set) {
        census.unreadable.set(key, problem);
        continue;
      }
      census.read.add(key);
      if (toReread.has(key) && mayGainEvents(set)) census.pending.add(key);
      let first = 0;
      // A few pages at a time, so that a large set neither fills the heap nor holds up the event loop.
      for (const pages of chunks(set.pages, LARGE_BODY_BYTES, ({ body }) => body.length)) {
        const [part, size] = [{ set: { ...set, pages }, key, first, retentions }, sizeOf({ pages })];
        bytes += size;
        const useThread = (size > LARGE_BODY_BYTES || bytes > BYTES_BEFORE_A_THREAD) && threadsHave(catalog.transforms);
        for (const found of useThread
          ? await copiesInThread(part)
          : await setImmediate(copiesOfPages(part, catalog.transforms))) {
          copies.add(found);
          for (const folder of found.folders) lakeFolders.set(folder, kinds.get(found.kind) as Kind);
        }
        first += pages.length;
      }
      onProgress?.((0.8 * census.read.size) / slice.keys.length);
    }
    return lakeFolders;
  }

  async function inPostgres(): Promise<void> {
    for (const kind of catalog.kinds)
      for await (const found of scanPostgres(backends.database, kind, slice.from, slice.to)) {
        signal?.throwIfAborted();
        copies.add(found);
      }
  }

  async function inLake(files: LakeFile[]): Promise<void> {
    for (const [file, problem] of await scanLake(services, files, (found) => copies.add(found), options)) {
      census.unreadable.set(file, problem);
      census.unfinished.add(file);
    }
  }

  async function inWholeLake(): Promise<void> {
    for (const [key, problem] of config.lake.tables ? await checkTables(services, signal) : [])
      census.unreadable.set(key, problem);
    await inLake(await listFiles(services, new Map(catalog.kinds.map((kind) => [rootOf(kind), kind]))));
  }

  const inArchiveAndItsLake = async (): Promise<void> =>
    inLake(await listFilesOf(services, await inArchive(), archivedIds(copies)));
  const isWhole = slice.from === 0 && slice.to === Infinity;
  const scans: (() => Promise<unknown>)[] = isWhole ? [inArchive, inPostgres, inWholeLake] : [inArchiveAndItsLake, inPostgres];
  await mapConcurrently(scans, scans.length, (scan) => scan());
  return census;
}
