export interface StoredObject {
  key: string;
  bytes: number;
}

/** An object store. Keys are paths with `/`. A write is all or nothing, and durable once it resolves. */
export interface Objects {
  put(key: string, body: Uint8Array): Promise<void>;
  /** Writes only if the key does not exist, and resolves to whether it wrote. If several writers race, exactly one succeeds. */
  create(key: string, body: Uint8Array): Promise<boolean>;
  get(key: string): Promise<Buffer | undefined>;
  /** The objects below a folder, which ends in `/`, in the order of their keys. With `after`, only those whose keys are greater. */
  list(folder: string, after?: string): AsyncIterable<StoredObject>;
  /** Succeeds even if the object does not exist. */
  delete(key: string): Promise<void>;
  close(): void;
}
