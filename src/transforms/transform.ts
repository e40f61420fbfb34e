import type { DroppedField } from '../api/fields.js';
import type { Json } from '../core/json.js';
import type { Draft, Kind } from '../records/kind.js';
import type { RawPage } from '../records/page.js';

/** Something in a page that cannot be a record. It becomes a dead letter. */
export interface Reject {
  reason: string;
  payload: Json;
  /** What makes two rejects of a stream the same one. By default, the payload. */
  identity?: string;
}

/** A record, with the bad fields that it was read without. A record that threatweir wrote itself has no such list. */
export interface ReadRecord extends Draft {
  dropped?: DroppedField[];
}

/** Bad fields that belong to no one record, such as a feed's name. Each value is put on record once for its stream. */
interface SharedFields {
  sharedBy: Kind;
  dropped: DroppedField[];
}

export type Outcome = ReadRecord | SharedFields | Reject;

export const withDropped = ({ kind, row }: Draft, dropped: DroppedField[] = []): ReadRecord => ({ kind, row, dropped });

/**
 * Turns a page into records and rejects. It must be pure, with no clock and no I/O, so that replaying the archive gives the same
 * events. If it throws, the whole page becomes one dead letter.
 */
export type Transform = (page: RawPage) => Outcome[];

/** Transforms, by the `type` of the pages that each one reads. */
export type Transforms = Record<string, Transform>;
