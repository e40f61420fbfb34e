// Each event goes into the lake once, by this protocol:
//
// 1. Record the file that is to be written, and claim its events for it in Postgres.
// 2. Upload the events that no other file had claimed, with a write that fails if the key exists. Then mark the file as
//    settled, which means that its content is final.
// 3. An event that another, unsettled file has claimed may or may not be stored. To find out, try to create an empty file under
//    that file's key. If the key exists, the real file is there. Otherwise the real file can now never be written, even if its
//    writer was only paused, so its claims are released.
import { randomUUID } from 'node:crypto';
import type { Backends } from '../../backends/index.js';
import type { StoredObject } from '../../backends/objects/objects.js';
import { mapConcurrently } from '../../core/collections.js';
import type { Kind } from '../../records/kind.js';
import type { Batching, Sink } from '../sink.js';
import { LakeBatch } from './batch.js';
import { noteChanged } from './dates.js';
import { claimFolderOf, dayFolder, dayOfFile, isMerged, nameOf } from './layout.js';
import { LakeClaims, type SettledFile } from './claims.js';
import { mergedRowsOf, storedFiles } from './merges.js';
import type { LakeOptions } from './options.js';
import { DamagedLakeFile, GoneLakeFile, ParquetFile } from './parquet.js';

const UPLOADS_AT_ONCE = 8;

/** The deployment that the lake belongs to. */
export interface LakeOwner {
  scope(): Promise<string>;
  /** Makes sure that a backup of the database from before this call is known for one. If the database is one, distrusts its claims. */
  advance(): Promise<void>;
}

function explainPause(error: unknown): never {
  if (!(error instanceof DamagedLakeFile)) throw error;
  const effect = ' Until then its kind is not written to the lake, since that might double events.';
  throw new DamagedLakeFile(error.key, error.reason, effect);
}

export class LakeSink implements Sink {
  readonly name = 'lake';
  readonly batching: Batching;
  private readonly claims: LakeClaims;

  constructor(
    private readonly backends: Pick<Backends, 'database' | 'objects'>,
    private readonly owner: LakeOwner,
    options: LakeOptions,
  ) {
    this.claims = new LakeClaims(backends.database, owner);
    this.batching = { rows: options.flush_rows, bytes: options.flush_mb * 1e6, ageMs: options.flush_age * 1000, concurrency: 1 };
  }

  write(kind: Kind, lines: Buffer[]): Promise<void> {
    return LakeBatch.of(kind, lines, async (batch) => {
      for (;;) {
        await this.upload(kind, batch);
        const notUploaded = await batch.ids();
        if (notUploaded.length === 0) return;
        const claims = await this.claims.findClaims(notUploaded);
        const stored = claims.flatMap(({ id, settled }) => (settled ? id : []));
        if (stored.length === notUploaded.length) return;
        const unsettled = new Set(claims.flatMap(({ file, settled }) => (settled ? [] : file)));
        await this.settle(kind, await mapConcurrently(unsettled, UPLOADS_AT_ONCE, (key) => this.createFile(kind, key, batch)));
        await batch.remove(stored);
        await batch.hold([]);
      }
    }).catch(explainPause);
  }

  prune(): Promise<void> {
    return this.claims.forgetIdle();
  }

  /** Claims and uploads the events. It leaves in the batch those that it did not store, which another file may hold. */
  private async upload(kind: Kind, batch: LakeBatch): Promise<void> {
    const days = await batch.days();
    if (days.length === 0) return;
    const generations = await this.rebuildClaims(kind, [
      ...new Set(days.map((day) => claimFolderOf(kind, dayFolder(kind, day)))),
    ]);

    const name = `${new Date().toISOString().replace(/\W/g, '')}-${randomUUID()}.parquet`;
    const keyOf = (day: string): string => dayFolder(kind, day) + name;
    const claimedElsewhere = await this.claims.claim(days.map(keyOf), (scope, numbers) =>
      batch.claims(scope, new Map(days.map((day) => [day, numbers.get(keyOf(day)) ?? 0]))),
    );
    await this.owner.advance();
    // If a folder's claims were dropped since the rebuild, this call may have claimed an event that is stored already.
    if (!(await this.claims.areClaimsComplete(generations)))
      return this.claims.settle(days.map((day) => ({ key: keyOf(day), rows: 0 })));
    if (claimedElsewhere.length > 0) await batch.hold(claimedElsewhere);
    const toUpload = claimedElsewhere.length > 0 ? await batch.days() : days;
    await this.claims.removeFiles(days.filter((day) => !toUpload.includes(day)).map(keyOf));

    const settled = await mapConcurrently(toUpload, UPLOADS_AT_ONCE, (day) => this.createFile(kind, keyOf(day), batch, day));
    await this.settle(kind, settled);
    await batch.removeDays(toUpload.filter((_, index) => settled[index]?.rows !== 0));
  }

  /**
   * Writes a date's file, or an empty one, unless the key exists. Resolves to the row count of whichever file has the key, which
   * can no longer change.
   */
  private async createFile(kind: Kind, key: string, batch: LakeBatch, day?: string): Promise<SettledFile> {
    const { objects } = this.backends;
    const { body, rows: own } = await batch.parquet(day);
    const rows = (await objects.create(key, body)) ? own : await this.rowsIn(key);
    // An empty file proves nothing if `lake.keep_files` has deleted the real one.
    return { key, rows: rows || (await mergedRowsOf(objects, kind, key)) };
  }

  private async rowsIn(key: string): Promise<number> {
    const { objects } = this.backends;
    const bytes = (await objects.get(key))?.length;
    if (bytes === undefined) throw new GoneLakeFile(key);
    return (await ParquetFile.open(objects, { key, bytes }, 'footer')).rows;
  }

  /** The committer is told first, because a file that is settled is never looked at again. */
  private async settle(kind: Kind, files: SettledFile[]): Promise<void> {
    const withRows = files.filter(({ rows }) => rows > 0);
    await this.tellCommitter(kind, withRows);
    await this.claims.settle(files);
  }

  private async tellCommitter(kind: Kind, files: { key: string }[]): Promise<void> {
    const days = new Set(files.map(({ key }) => dayOfFile(key)).filter((day) => day));
    await noteChanged(this.backends.database, await this.owner.scope(), kind.name, [...days]);
  }

  /**
   * Rebuilds the claims of the folders whose claims are incomplete, and resolves to every folder's generation. Claims are only a
   * cache of the files, so a fresh database does not duplicate the events of an existing lake.
   */
  private async rebuildClaims(kind: Kind, folders: string[]): Promise<number[]> {
    const states = await this.claims.registerFolders(folders);
    const incomplete = states.filter(({ claimed }) => !claimed);
    const toRebuild = incomplete.map(({ folder }) => folder);
    if (incomplete.length > 0) {
      const files = await storedFiles(this.backends.objects, kind, toRebuild);
      const inLake = files.filter((file) => !isMerged(file));
      // One of them may be from a writer that died before it could tell.
      await this.tellCommitter(kind, inLake);
      await mapConcurrently(files, UPLOADS_AT_ONCE, (file) => this.recordClaimsOf(kind, file));
      await this.claims.markClaimsComplete(incomplete.map(({ generation }) => generation));
    }
    return states.map(({ generation }) => generation);
  }

  private async recordClaimsOf(kind: Kind, file: StoredObject): Promise<void> {
    const parquet = await ParquetFile.open(this.backends.objects, file, isMerged(file) ? 'footer' : 'rows');
    const idsIn = async (group: number): Promise<string[]> =>
      ((await parquet.readColumns(group, { columns: ['event_id'] })).get('event_id') ?? []) as string[];
    const groups = [...parquet.groupRows.keys()];
    if (!isMerged(file))
      return this.claims.recordExistingFile({ key: file.key, eventIds: (await mapConcurrently(groups, 1, idsIn)).flat() });
    // A merged file may be huge, so each row group is recorded by itself. Its key is in the date's folder, to be forgotten with that.
    const key = dayFolder(kind, dayOfFile(file.key)) + nameOf(file.key);
    for (const group of groups) await this.claims.recordExistingFile({ key: `${key}#${group}`, eventIds: await idsIn(group) });
  }
}
