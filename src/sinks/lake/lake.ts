// Each event goes into the lake once, by this protocol:
//
// 1. Record the file that is to be written, and claim its events for it in Postgres.
// 2. Upload the events that were not claimed already, only if the key is free. Mark the file as settled.
// 3. An event that an unsettled file has claimed is in doubt. Write an empty file under that key, only if it is free. Either
//    the real file is there, or now it never can be, even if its writer was only paused; then its claims are released.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { Database } from '../../backends/database/database.js';
import type { Objects } from '../../backends/objects/objects.js';
import { groupBy, mapConcurrently } from '../../core/collections.js';
import { describe, Failure } from '../../core/failure.js';
import * as option from '../../core/options.js';
import type { Event, Kind } from '../../records/kind.js';
import { LakeManifest, type SettledFile } from './manifest.js';
import { encodeParquet, readEventIds } from './parquet.js';
import { dayOfEvent, distinctInOrder, type Row } from '../row.js';
import type { Batching, Sink } from '../sink.js';

export const lakeOptions = z.strictObject({
  flush_rows: option.integer(1, 1_000_000).default(50_000).describe('Write files once this many events of a kind are waiting.'),
  flush_mb: option.integer(1, 500).default(24).describe('Or once they take this much as JSON.'),
  flush_age: option.duration('10ms', '1h').prefault('60s').describe('Or once the first of them has waited this long.'),
});

export type LakeOptions = z.infer<typeof lakeOptions>;

const UPLOADS_AT_ONCE = 8;

export const rootOf = (kind: Kind): string => `lake/${kind.name}/v1/`;
const dayFolder = (kind: Kind, day: string): string => `${rootOf(kind)}dt=${day}/`;
export const folderOf = (kind: Kind, event: Event): string => dayFolder(kind, dayOfEvent(kind, event));

const idOf = ({ id }: Row): string => id;

/** Makes the next write to each of the kind's folders go by the files that are really there. */
export function forgetClaims(database: Database, kind: Kind): Promise<void> {
  return new LakeManifest(database).forget(rootOf(kind));
}

export class LakeSink implements Sink {
  readonly name = 'lake';
  readonly batching: Batching;
  private readonly manifest: LakeManifest;

  constructor(
    database: Database,
    private readonly objects: Objects,
    options: LakeOptions,
  ) {
    this.manifest = new LakeManifest(database);
    this.batching = { rows: options.flush_rows, bytes: options.flush_mb * 1e6, ageMs: options.flush_age * 1000, concurrency: 1 };
  }

  async write(kind: Kind, events: Row[]): Promise<void> {
    for (let waiting = distinctInOrder(events); waiting.length > 0;) {
      const doubtful = await this.upload(kind, waiting);
      if (doubtful.length === 0) return;
      const { stored, unsettled } = await this.manifest.holdersOf(doubtful.map(idOf));
      await this.manifest.settle(await mapConcurrently(unsettled, UPLOADS_AT_ONCE, (key) => this.createFile(kind, key, [])));
      waiting = doubtful.filter(({ id }) => !stored.has(id));
    }
  }

  prune(): Promise<void> {
    return this.manifest.forgetIdle();
  }

  /** Resolves to the events that it did not store itself. */
  private async upload(kind: Kind, events: Row[]): Promise<Row[]> {
    const byDay = groupBy(events, ({ day }) => day);
    const folders = kind.timeMayVary ? [rootOf(kind)] : [...byDay.keys()].map((day) => dayFolder(kind, day));
    const generations = await this.rebuildClaims(folders);

    const name = `${new Date().toISOString().replace(/\W/g, '')}-${randomUUID()}.parquet`;
    const keys = new Map([...byDay.keys()].map((day) => [day, dayFolder(kind, day) + name]));
    const keyOf = (day: string): string => keys.get(day) ?? '';
    const intended = [...byDay].map(([day, members]) => ({ key: keyOf(day), members }));
    const taken = await this.manifest.claim(
      [...keys.values()],
      events.map(({ id, day }) => ({ id, key: keyOf(day) })),
    );
    // Claims that were forgotten meanwhile may have let a stored event through.
    if (!(await this.manifest.areClaimed(generations))) {
      await this.manifest.settle(intended.map(({ key }) => ({ key, rows: 0 })));
      return events;
    }
    const files = intended.map(({ key, members }) => ({ key, members: members.filter(({ id }) => !taken.has(id)) }));
    await this.manifest.withdraw(files.filter(({ members }) => members.length === 0).map(({ key }) => key));

    const won = files.filter(({ members }) => members.length > 0);
    const settled = await mapConcurrently(won, UPLOADS_AT_ONCE, ({ key, members }) => this.createFile(kind, key, members));
    await this.manifest.settle(settled);
    const voided = won.filter((_, index) => settled[index]?.rows === 0).flatMap(({ members }) => members);
    return distinctInOrder([...events.filter(({ id }) => taken.has(id)), ...voided]);
  }

  /** Writes the file unless the key is taken, and resolves to what is under the key now, and for ever. */
  private async createFile(kind: Kind, key: string, events: Row[]): Promise<SettledFile> {
    const created = await this.objects.create(key, await encodeParquet(kind, events));
    return { key, rows: created ? events.length : (await this.eventIdsIn(key)).length };
  }

  /** Claims are only a cache of the files: this keeps a fresh database from doubling a lake that survived. */
  private async rebuildClaims(folders: string[]): Promise<number[]> {
    const states = await this.manifest.open(folders);
    const unknown = states.filter(({ claimed }) => !claimed);
    await mapConcurrently(unknown, UPLOADS_AT_ONCE, async ({ folder }) => {
      for await (const { key } of this.objects.list(folder)) {
        if (key.endsWith('.parquet')) await this.manifest.adopt({ key, eventIds: await this.eventIdsIn(key) });
      }
    });
    if (unknown.length > 0) await this.manifest.markClaimed(unknown.map(({ generation }) => generation));
    return states.map(({ generation }) => generation);
  }

  private async eventIdsIn(key: string): Promise<string[]> {
    const file = await this.objects.get(key);
    if (!file) throw new Failure('unavailable', `The lake file ${key} was there a moment ago, and is gone`);
    return readEventIds(file).catch((error: unknown) => {
      throw new Failure('unavailable', `The lake file ${key} cannot be read: ${describe(error)}`, {
        remedy: 'Move it out of lake/: until then nothing is written to its folder, since that might double its events.',
      });
    });
  }
}
