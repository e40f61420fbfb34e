export interface StoredObject {
  key: string;
  bytes: number;
}

/** A range is never empty, and `end` is not included. */
export interface ByteRange {
  start: number;
  end: number;
}

/** An object store. Keys are paths with `/`. A write is all or nothing, and durable once it resolves. */
export interface Objects {
  /** The URI by which other programs reach the store. A key follows it directly. */
  readonly location: string;
  put(key: string, body: Uint8Array): Promise<void>;
  /** Writes only if the key does not exist, and resolves to whether it wrote. If several writers race, exactly one succeeds. */
  create(key: string, body: Uint8Array): Promise<boolean>;
  /** With `range`, only that part of the object, or as much of it as there is. */
  get(key: string, range?: ByteRange): Promise<Buffer | undefined>;
  /** Like `put`, from a local file that need not fit in memory. */
  putFile(key: string, path: string): Promise<void>;
  /** Like `get`, into a local file. Resolves to whether the object exists. */
  getFile(key: string, path: string): Promise<boolean>;
  /**
   * The objects below a folder, which ends in `/`, in the order of their keys. With `after`, only those whose keys are greater.
   * A caller that wants only the first few says so with `pageSize`.
   */
  list(folder: string, after?: string, pageSize?: number): AsyncIterable<StoredObject>;
  /** Succeeds even if the object does not exist. */
  delete(key: string): Promise<void>;
  /**
   * Texts that tell this store from a copy of it, by an object that never changes. Two stores are the same if they have a text in
   * common. Resolves to nothing if that object does not exist.
   */
  marksOf(key: string): Promise<string[] | undefined>;
  /** For how many days the store keeps an object that has been replaced or deleted. Only a versioned bucket keeps any. */
  oldVersionDays?(): Promise<number>;
  close(): void;
}

export async function listAll(objects: Objects, folder: string): Promise<StoredObject[]> {
  const found: StoredObject[] = [];
  for await (const object of objects.list(folder)) found.push(object);
  return found;
}

/** The key of the first object that `list` would give, or nothing if there is none. */
export async function firstKey(objects: Objects, folder: string, after?: string): Promise<string | undefined> {
  for await (const { key } of objects.list(folder, after, 1)) return key;
  return undefined;
}
