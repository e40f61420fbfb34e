import { randomUUID } from 'node:crypto';
import { constants, createReadStream } from 'node:fs';
import { copyFile, link, open, readdir, readFile, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname, join, resolve, sep } from 'node:path';
import { buffer } from 'node:stream/consumers';
import PQueue from 'p-queue';
import { flush, makeFolder } from '../../core/disk.js';
import { describe, errorCode, Failure, isBug } from '../../core/failure.js';
import { DAY } from '../../core/time.js';
import type { ByteRange, Objects, StoredObject } from './objects.js';

/** The folder for unfinished writes, where no reader of raw/ or lake/ sees them. */
const STAGING = '.staging';

type Body = Uint8Array | AsyncIterable<Uint8Array>;

function unlessMissing<T>(work: Promise<T>): Promise<T | undefined> {
  return work.catch((error: unknown) => {
    if (errorCode(error) === 'ENOENT') return undefined;
    throw error;
  });
}

/** Writes `body` to a new file and flushes the file to disk. */
async function writeDurably(path: string, body: Body): Promise<void> {
  const file = await open(path, 'wx', 0o600);
  try {
    await writeFile(file, body);
    await file.sync();
  } finally {
    await file.close();
  }
}

export class DirectoryObjects implements Objects {
  readonly location: string;
  private readonly root: string;
  /** Folders are made by one write at a time, so that no write finds a folder that another has made and not yet flushed. */
  private readonly folderQueue = new PQueue({ concurrency: 1 });
  private stagingCleaned = false;

  constructor(root: string) {
    this.root = resolve(root);
    // Iceberg's readers take a path as it is written, so it is not percent-encoded.
    this.location = `file://${this.root}/`;
  }

  put(key: string, body: Uint8Array): Promise<void> {
    return this.write(key, body, rename).catch(this.throwFailure);
  }

  async create(key: string, body: Uint8Array): Promise<boolean> {
    try {
      await this.write(key, body, link);
      return true;
    } catch (error) {
      if (errorCode(error) === 'EEXIST' && (error as NodeJS.ErrnoException).syscall === 'link') return false;
      return this.throwFailure(error);
    }
  }

  async get(key: string, range?: ByteRange): Promise<Buffer | undefined> {
    const path = this.pathOf(key);
    const body = range ? buffer(createReadStream(path, { start: range.start, end: range.end - 1 })) : readFile(path);
    return unlessMissing(body).catch(this.throwFailure);
  }

  async putFile(key: string, path: string): Promise<void> {
    const file = await open(path);
    await this.write(key, file.createReadStream(), rename)
      .catch(this.throwFailure)
      .finally(() => file.close());
  }

  async getFile(key: string, path: string): Promise<boolean> {
    const copied = copyFile(this.pathOf(key), path, constants.COPYFILE_FICLONE).then(() => true);
    return (await unlessMissing(copied).catch(this.throwFailure)) ?? false;
  }

  async *list(folder: string, after = ''): AsyncIterable<StoredObject> {
    const entries = (await unlessMissing(readdir(this.pathOf(folder), { withFileTypes: true })).catch(this.throwFailure)) ?? [];
    for (const key of entries.map((entry) => folder + entry.name + (entry.isDirectory() ? '/' : '')).sort()) {
      if (key.endsWith('/')) {
        if (key > after || after.startsWith(key)) yield* this.list(key, after);
      } else if (key > after) {
        const file = await unlessMissing(stat(this.pathOf(key))).catch(this.throwFailure);
        if (file) yield { key, bytes: file.size };
      }
    }
  }

  async delete(key: string): Promise<void> {
    const path = this.pathOf(key);
    await unlessMissing(rm(path).then(() => flush(dirname(path)))).catch(this.throwFailure);
  }

  /** The inode outlives a container's host name, and the host name a restore in the same place. */
  async marksOf(key: string): Promise<string[] | undefined> {
    const found = await unlessMissing(Promise.all([realpath(this.root), stat(this.pathOf(key))])).catch(this.throwFailure);
    if (!found) return undefined;
    const [root, { ino, birthtimeMs }] = found;
    return [`${root} ${ino} ${birthtimeMs}`, `${root} ${hostname()}`];
  }

  close(): void {}

  private readonly throwFailure = (cause: unknown): never => {
    if (cause instanceof Failure || isBug(cause)) throw cause;
    throw new Failure('unavailable', `The object store in ${this.root}: ${describe(cause)}`, {
      remedy: 'Check that the disk has room, and that the directory is writable.',
      nativeCode: errorCode(cause),
      cause,
    });
  };

  private pathOf(key: string): string {
    const path = join(this.root, key);
    if (!path.startsWith(this.root + sep)) throw new Failure('refused', `The object key ${key} leads out of the store`);
    return path;
  }

  private async write(key: string, body: Body, moveIntoPlace: (from: string, to: string) => Promise<void>): Promise<void> {
    const path = this.pathOf(key);
    const staged = this.pathOf(`${STAGING}/${randomUUID()}`);
    for (const file of [staged, path]) await this.folderQueue.add(() => makeFolder(dirname(file)));
    await this.cleanStagingOnce();
    try {
      await writeDurably(staged, body);
      await moveIntoPlace(staged, path);
      await flush(dirname(path));
    } finally {
      await rm(staged, { force: true });
    }
  }

  /** Deletes the staged files that killed processes left behind. Only the first call does anything. */
  private async cleanStagingOnce(): Promise<void> {
    if (this.stagingCleaned) return;
    this.stagingCleaned = true;
    for await (const { key } of this.list(`${STAGING}/`)) {
      const file = await unlessMissing(stat(this.pathOf(key)));
      if (file && Date.now() - file.mtimeMs > DAY * 1000) await this.delete(key);
    }
  }
}
