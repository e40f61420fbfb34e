// Finds where each event is. The order of the steps is what spares a running pipeline from false alarms: an event that is
// archived is first pending, then in the topics, then in a sink, and each place is looked at before the next.
import { chunks, mapConcurrently } from '../core/collections.js';
import { describe } from '../core/failure.js';
import { HOUR, isoTime } from '../core/time.js';
import { KINDS } from '../records/index.js';
import type { Kind } from '../records/kind.js';
import { folderOf, rootOf } from '../sinks/lake.js';
import { readColumns } from '../sinks/parquet.js';
import { RawArchive } from './archive.js';
import { storedEventsOf } from './messages.js';
import type { Pipeline } from './pipeline.js';
import { keptUntil, retentionsOf, type Retention } from './retention.js';
import { SINKS } from './sinks.js';
import type { Spill } from './spill.js';

export type Place = 'archive' | 'postgres' | 'lake' | 'to postgres' | 'to lake';

/** `event` is the kind's name, a space and the id. The `detail` is until when Postgres keeps it, or its file in the lake.
 * `snapshot` has the columns by which retention finds a later one. */
export type Copy = [event: string, place: Place, rawKey: string, detail: string | number | null, snapshot?: object];

export interface Census {
  /** The raw objects that are audited. */
  keys: Set<string>;
  pending: Set<string>;
  retentions: Map<Kind, Retention>;
  unreadable: { key: string; problem: string }[];
}

const ROWS_AT_ONCE = 20_000;
const FILES_AT_ONCE = 8;

const keyIn = (rawRef: unknown): string => String(rawRef).replace(/#\d+$/, '');

function eventIdIn(value: Buffer | null): string {
  return /"event_id":"(\w+)"/.exec(value?.toString('latin1', 0, 200) ?? '')?.[1] ?? '';
}

async function countTopics({ backends: { topics, qualify } }: Pipeline, copies: Spill<Copy>): Promise<void> {
  const kinds = new Map(KINDS.map((kind) => [qualify(kind), kind.name]));
  for (const name of Object.keys(SINKS)) {
    await topics.peek(qualify({ name }), [...kinds.keys()], (topic, values) => {
      for (const value of values) copies.add([`${kinds.get(topic)} ${eventIdIn(value)}`, `to ${name}` as Place, '', null]);
    });
  }
}

async function countPostgres(
  { backends: { database } }: Pipeline,
  kind: Kind,
  since: number,
  copies: Spill<Copy>,
): Promise<void> {
  for (let after = ''; ;) {
    const rows = await database.query<{ event_id: string; raw_ref: string }>(
      `SELECT event_id, raw_ref FROM threatweir.${kind.table} WHERE event_id > $1 AND observed_at >= $2 ORDER BY event_id LIMIT ${ROWS_AT_ONCE}`,
      [after, since > 0 ? isoTime(since - HOUR) : '-infinity'],
    );
    for (const { event_id, raw_ref } of rows)
      copies.add([`${kind.name} ${(after = event_id)}`, 'postgres', keyIn(raw_ref), null]);
    if (rows.length < ROWS_AT_ONCE) return;
  }
}

async function countLake(
  { backends: { objects } }: Pipeline,
  kind: Kind,
  folder: string,
  copies: Spill<Copy>,
  census: Census,
): Promise<void> {
  const files: string[] = [];
  for await (const { key } of objects.list(folder)) if (key.endsWith('.parquet')) files.push(key);
  for (const some of chunks(files, 1000)) {
    await mapConcurrently(some, FILES_AT_ONCE, async (key) => {
      const file = await objects.get(key);
      const rows = await readColumns(file ?? Buffer.alloc(0), ['event_id', 'raw_ref']).catch((error: unknown) => {
        census.unreadable.push({ key, problem: describe(error) });
        return [];
      });
      for (const { event_id, raw_ref } of rows) copies.add([`${kind.name} ${String(event_id)}`, 'lake', keyIn(raw_ref), key]);
    });
  }
}

/** Adds each copy of the events that were archived from the Unix second `since` on, and of those that are stored beside them. */
export async function takeCensus(
  pipeline: Pipeline,
  since: number,
  copies: Spill<Copy>,
  onProgress?: (done: number) => void,
): Promise<Census> {
  const { backends, config, sources, shared } = pipeline;
  const archive = new RawArchive(backends.objects);
  const keys = await archive.keys({ from: since });
  const retentions = retentionsOf(config, sources.sources.values());
  const census: Census = { keys: new Set(keys), pending: new Set(), retentions, unreadable: [] };
  for await (const { key } of archive.pending()) census.pending.add(key);
  await countTopics(pipeline, copies);

  const folders = new Map<string, Kind>(since > 0 ? [] : KINDS.map((kind) => [rootOf(kind), kind]));
  let done = 0;
  for await (const { key, set, problem } of archive.readAll(keys, shared.persist)) {
    if (!set) census.unreadable.push({ key, problem: describe(problem) });
    for (const { kind, event } of set ? await storedEventsOf(set, key) : []) {
      const retention = retentions.get(kind);
      const until = keptUntil(event, retention);
      const names = retention?.subject && ['event_id', retention.column, ...retention.subject];
      copies.add([
        `${kind.name} ${event.event_id}`,
        'archive',
        key,
        until < Infinity ? until : null,
        names && Object.fromEntries(names.map((name) => [name, event[name]])),
      ]);
      if (since > 0) folders.set(kind.timeMayVary ? rootOf(kind) : folderOf(kind, event), kind);
    }
    onProgress?.((0.7 * ++done) / keys.length);
  }
  for (const kind of KINDS) await countPostgres(pipeline, kind, since, copies);
  onProgress?.(0.8);
  for (const [folder, kind] of folders) await countLake(pipeline, kind, folder, copies, census);
  return census;
}
