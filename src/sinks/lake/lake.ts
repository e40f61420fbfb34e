// Each event goes into the lake once, by this protocol:
//
// 1. Record the file that is to be written, and claim its events for it in Postgres.
// 2. Upload the events that no other file had claimed, with a write that fails if the key exists. Then mark the file as
//    settled, which means that its content is final.
// 3. An event that another, unsettled file has claimed may or may not be stored. To find out, try to create an empty file under
//    that file's key. If the key exists, the real file is there. Otherwise the real file can now never be written, even if its
//    writer was only paused, so its claims are released.
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { Backends } from '../../backends/index.js';
import { mapConcurrently } from '../../core/collections.js';
import { describe, Failure } from '../../core/failure.js';
import * as option from '../../core/options.js';
import type { Event, Kind } from '../../records/kind.js';
import { LakeBatch } from './batch.js';
import { LakeManifest, type SettledFile } from './manifest.js';
import { readEventIds } from './parquet.js';
import type { Batching, Sink } from '../sink.js';

export const lakeOptions = z.strictObject({
  flush_rows: option.integer(1, 1_000_000).default(100_000).describe('Write files once this many events of a kind are waiting.'),
  flush_mb: option.integer(1, 500).default(48).describe('Or once they take this much as JSON.'),
  flush_age: option.duration('10ms', '1h').prefault('60s').describe('Or once the first of them has waited this long.'),
});

export type LakeOptions = z.infer<typeof lakeOptions>;

const UPLOADS_AT_ONCE = 8;

export const rootOf = (kind: Kind): string => `lake/${kind.name}/v1/`;
const dayFolder = (kind: Kind, day: string): string => `${rootOf(kind)}dt=${day}/`;

/** A month stands for its first day. `LakeBatch` has the same rule in SQL. */
export function folderOf(kind: Kind, event: Event): string {
  return dayFolder(kind, `${(event[kind.datedBy] ?? event.observed_at) as string}-01`.slice(0, 10));
}

/** The folder whose claims must be complete before a file is written into `folder`. */
export const claimFolderOf = (kind: Kind, folder: string): string => (kind.timeMayVary ? rootOf(kind) : folder);

/** The deployment that the lake belongs to. */
export interface LakeOwner {
  scope(): Promise<string>;
  /** Makes sure that a backup of the database from before this call is known for one. If the database is one, distrusts its claims. */
  advance(): Promise<void>;
}

export class DamagedLakeFile extends Failure {
  constructor(
    readonly key: string,
    cause: unknown,
  ) {
    super('damaged', `The lake file ${key} cannot be read: ${describe(cause)}`, {
      remedy: 'Run `threatweir audit --repair`. Until then its kind is not written to the lake, since that might double events.',
      cause,
    });
  }
}

export class LakeSink implements Sink {
  readonly name = 'lake';
  readonly batching: Batching;
  private readonly manifest: LakeManifest;

  constructor(
    private readonly backends: Pick<Backends, 'database' | 'objects'>,
    private readonly owner: LakeOwner,
    options: LakeOptions,
  ) {
    this.manifest = new LakeManifest(backends.database, owner);
    this.batching = { rows: options.flush_rows, bytes: options.flush_mb * 1e6, ageMs: options.flush_age * 1000, concurrency: 1 };
  }

  write(kind: Kind, lines: Buffer[]): Promise<void> {
    return LakeBatch.of(kind, lines, async (batch) => {
      for (;;) {
        await this.upload(kind, batch);
        const notUploaded = await batch.ids();
        if (notUploaded.length === 0) return;
        const claims = await this.manifest.findClaims(notUploaded);
        const stored = claims.flatMap(({ id, settled }) => (settled ? id : []));
        if (stored.length === notUploaded.length) return;
        const unsettled = new Set(claims.flatMap(({ file, settled }) => (settled ? [] : file)));
        await this.manifest.settle(await mapConcurrently(unsettled, UPLOADS_AT_ONCE, (key) => this.createFile(key, batch)));
        await batch.remove(stored);
        await batch.hold([]);
      }
    });
  }

  prune(): Promise<void> {
    return this.manifest.forgetIdle();
  }

  /** Claims and uploads the events. It leaves in the batch those that it did not store, which another file may hold. */
  private async upload(kind: Kind, batch: LakeBatch): Promise<void> {
    const days = await batch.days();
    if (days.length === 0) return;
    const generations = await this.rebuildClaims([...new Set(days.map((day) => claimFolderOf(kind, dayFolder(kind, day))))]);

    const name = `${new Date().toISOString().replace(/\W/g, '')}-${randomUUID()}.parquet`;
    const keyOf = (day: string): string => dayFolder(kind, day) + name;
    const claimedElsewhere = await this.manifest.claim(days.map(keyOf), (scope, numbers) =>
      batch.claims(scope, new Map(days.map((day) => [day, numbers.get(keyOf(day)) ?? 0]))),
    );
    await this.owner.advance();
    // If a folder's claims were dropped since the rebuild, this call may have claimed an event that is stored already.
    if (!(await this.manifest.areClaimsComplete(generations)))
      return this.manifest.settle(days.map((day) => ({ key: keyOf(day), rows: 0 })));
    if (claimedElsewhere.length > 0) await batch.hold(claimedElsewhere);
    const toUpload = claimedElsewhere.length > 0 ? await batch.days() : days;
    await this.manifest.removeFiles(days.filter((day) => !toUpload.includes(day)).map(keyOf));

    const settled = await mapConcurrently(toUpload, UPLOADS_AT_ONCE, (day) => this.createFile(keyOf(day), batch, day));
    await this.manifest.settle(settled);
    await batch.removeDays(toUpload.filter((_, index) => settled[index]?.rows !== 0));
  }

  /**
   * Writes a date's file, or an empty one, unless the key exists. Resolves to the row count of whichever file has the key, which
   * can no longer change.
   */
  private async createFile(key: string, batch: LakeBatch, day?: string): Promise<SettledFile> {
    const { body, rows } = await batch.parquet(day);
    return { key, rows: (await this.backends.objects.create(key, body)) ? rows : (await this.eventIdsIn(key)).length };
  }

  /**
   * Rebuilds the claims of the folders whose claims are incomplete, and resolves to every folder's generation. Claims are only a
   * cache of the files, so a fresh database does not duplicate the events of an existing lake.
   */
  private async rebuildClaims(folders: string[]): Promise<number[]> {
    const states = await this.manifest.registerFolders(folders);
    const incomplete = states.filter(({ claimed }) => !claimed);
    await mapConcurrently(incomplete, UPLOADS_AT_ONCE, async ({ folder }) => {
      for await (const { key } of this.backends.objects.list(folder)) {
        if (key.endsWith('.parquet')) await this.manifest.recordExistingFile({ key, eventIds: await this.eventIdsIn(key) });
      }
    });
    if (incomplete.length > 0) await this.manifest.markClaimsComplete(incomplete.map(({ generation }) => generation));
    return states.map(({ generation }) => generation);
  }

  private async eventIdsIn(key: string): Promise<string[]> {
    const file = await this.backends.objects.get(key);
    if (!file) throw new Failure('unavailable', `The lake file ${key} was there a moment ago, and is gone`);
    return readEventIds(file).catch((error: unknown) => {
      throw new DamagedLakeFile(key, error);
    });
  }
}
