export interface StoredObject {
  key: string;
  bytes: number;
}

/** An object store. Keys are paths with `/`. A write is all or nothing, and durable once it resolves. */
export interface Objects {
  put(key: string, body: Uint8Array): Promise<void>;
  /** Writes only if the key is free, and says whether it was. Of writers that race, one wins. */
  create(key: string, body: Uint8Array): Promise<boolean>;
  get(key: string): Promise<Buffer | undefined>;
  /** The objects below a folder, which ends in `/`, in the order of their keys. */
  list(folder: string): AsyncIterable<StoredObject>;
  /** Deleting what is not there succeeds. */
  delete(key: string): Promise<void>;
  close(): void;
}
