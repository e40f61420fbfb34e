// One version of a kind's Iceberg table. The version with the highest number in the object store is the table.
import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { listAll, type Objects } from '../../../backends/objects/objects.js';
import { monthOf } from '../../../core/calendar.js';
import { mapConcurrently } from '../../../core/collections.js';
import { describe, Failure } from '../../../core/failure.js';
import type { Kind } from '../../../records/kind.js';
import { dayOfFile, nameOf, tableRootOf } from '../layout.js';
import { decodeManifest, decodeManifestList, type DataFile, type ManifestFile, type Month } from './manifests.js';
import { blankState, tableState, type Snapshot, type TableState } from './metadata.js';

export const OBJECTS_AT_ONCE = 8;

/** Manifests and their lists never change, and their names are unique. The size is in entries. */
const decoded = new LRUCache<string, Month | ManifestFile[]>({
  maxSize: 20_000,
  sizeCalculation: (value) => 1 + ('files' in value ? value.files : value).length,
});

/** The name of every object under iceberg/ begins with the version that it was written for. */
export const versionIn = (key: string): number => Number.parseInt(nameOf(key));

const numbered = (version: number): string => String(version).padStart(10, '0');
const metadataFolder = (kind: Kind): string => `${tableRootOf(kind)}metadata/`;

/** Trino's Glue catalog needs a UUID after the version. It is always the same, so that two committers compete for one key. */
export const metadataKey = (kind: Kind, version: number): string =>
  `${metadataFolder(kind)}${numbered(version)}-00000000-0000-0000-0000-000000000000.metadata.json`;

/** The keys that a version's metadata file may have: today's, and the one without a UUID that earlier releases wrote. */
export const metadataKeys = (kind: Kind, version: number): string[] => [
  metadataKey(kind, version),
  `${metadataFolder(kind)}${numbered(version)}.metadata.json`,
];

export class DamagedTable extends Failure {
  constructor(
    readonly key: string,
    readonly reason: string,
  ) {
    super('unavailable', `A part of an Iceberg table, ${key}, cannot be read: ${reason}`, {
      remedy: '`threatweir run` and `threatweir lake compact` rebuild the table.',
    });
  }
}

/** An object that a table refers to, with its size if the table knows that. */
export interface Part {
  key: string;
  bytes?: number;
}

/** Reads a JSON or Avro object of a table. */
export async function readPart<T>(objects: Objects, key: string, decode: (bytes: Buffer) => T | Promise<T>): Promise<T> {
  const bytes = await objects.get(key);
  if (!bytes) throw new DamagedTable(key, 'it is gone');
  try {
    return await decode(bytes);
  } catch (error) {
    throw new DamagedTable(key, describe(error).slice(0, 200));
  }
}

async function latestMetadataKey(objects: Objects, kind: Kind): Promise<string | undefined> {
  const keys = (await listAll(objects, metadataFolder(kind))).map(({ key }) => key);
  const last = keys.findLast((key) => metadataKeys(kind, versionIn(key)).includes(key));
  return last && metadataKeys(kind, versionIn(last)).find((key) => keys.includes(key));
}

/** Zero if there is no table. */
export async function latestVersion(objects: Objects, kind: Kind): Promise<number> {
  return versionIn((await latestMetadataKey(objects, kind)) ?? '0');
}

export class Table {
  constructor(
    readonly objects: Objects,
    readonly kind: Kind,
    readonly version: number,
    readonly state: TableState = blankState(Table.locationOf(objects, kind)),
    private readonly key = metadataKey(kind, version),
  ) {}

  /** If there is no table, this is an empty one of version 0. */
  static async load(objects: Objects, kind: Kind): Promise<Table> {
    const key = await latestMetadataKey(objects, kind);
    if (!key) return new Table(objects, kind, 0);
    const state = await readPart(objects, key, (bytes) => tableState.parse(JSON.parse(bytes.toString())));
    return new Table(objects, kind, versionIn(key), state, key);
  }

  static locationOf(objects: Objects, kind: Kind): string {
    return objects.location + tableRootOf(kind).slice(0, -1);
  }

  get snapshot(): Snapshot | undefined {
    return this.state.snapshots.at(-1);
  }

  /** The URI of this version's metadata file, which is what a catalog holds. */
  get metadataLocation(): string {
    return this.objects.location + this.key;
  }

  /** Whether an earlier release named this version's metadata file, in a way that Trino's Glue catalog refuses. */
  get hasOldName(): boolean {
    return this.key !== metadataKey(this.kind, this.version);
  }

  /** Whether the store has been moved or copied since this version was written, so that the paths in it are wrong. */
  get hasMoved(): boolean {
    return this.storeLocation !== this.objects.location;
  }

  /** A unique name for an object that the next version is to refer to. */
  newName(): string {
    return `${numbered(this.version + 1)}-${randomBytes(8).toString('hex')}`;
  }

  keyOf(path: string): string {
    return path.slice(this.storeLocation.length);
  }

  /** The manifest of each month. */
  async manifests(snapshot = this.snapshot): Promise<Map<string, ManifestFile>> {
    const entries = snapshot ? await this.readCached(snapshot['manifest-list'], decodeManifestList) : [];
    return new Map(entries.map((entry) => [entry.manifest_path.replace(/.*(\d{4}-\d\d)\.avro$/, '$1'), entry]));
  }

  /** A snapshot's manifest list, and its manifests with their sizes. */
  async manifestObjects(snapshot = this.snapshot): Promise<Part[]> {
    if (!snapshot) return [];
    const manifests = [...(await this.manifests(snapshot)).values()];
    return [
      { key: this.keyOf(snapshot['manifest-list']) },
      ...manifests.map((one) => ({ key: this.keyOf(one.manifest_path), bytes: one.manifest_length })),
    ];
  }

  async month(month: string): Promise<Month> {
    const entry = (await this.manifests()).get(month);
    return entry ? this.readManifest(entry) : { files: [] };
  }

  async months(snapshot = this.snapshot): Promise<Month[]> {
    return mapConcurrently((await this.manifests(snapshot)).values(), OBJECTS_AT_ONCE, (entry) => this.readManifest(entry));
  }

  async files(): Promise<DataFile[]> {
    return (await this.months()).flatMap(({ files }) => files);
  }

  async filesOn(day: string): Promise<DataFile[]> {
    return (await this.month(monthOf(day))).files.filter(({ key }) => dayOfFile(key) === day);
  }

  private get storeLocation(): string {
    return this.state.location.slice(0, 1 - tableRootOf(this.kind).length);
  }

  private readManifest(entry: ManifestFile): Promise<Month> {
    return this.readCached(entry.manifest_path, async (bytes) => {
      const month = await decodeManifest(bytes, this.storeLocation);
      if (month.files.length !== entry.added_files_count + entry.existing_files_count) throw new Error('it is cut short');
      return month;
    });
  }

  private async readCached<T extends Month | ManifestFile[]>(path: string, decode: (bytes: Buffer) => Promise<T>): Promise<T> {
    const value = (decoded.get(path) as T | undefined) ?? (await readPart(this.objects, this.keyOf(path), decode));
    decoded.set(path, value);
    return value;
  }
}
