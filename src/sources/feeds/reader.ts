// What the feeds' one mechanism asks of the reader of each type.
import type { HttpRequest } from '../../api/http.js';
import type { HttpResponse } from '../../api/response.js';
import type { Json } from '../../core/json.js';
import type { Reading } from './statement.js';

export interface FeedAccess {
  /**
   * Gets a path below the feed's address, with the feed's secrets, limits and retries. `read` throws a `bad_response` Failure if
   * the answer is not the expected document.
   */
  get<T>(request: Pick<HttpRequest, 'path' | 'query' | 'headers' | 'accept'>, read: (response: HttpResponse) => T): Promise<T>;
  /** The ids of the feed's entries that have a listing in force. */
  heldEntries(): Promise<string[]>;
  /** Whether the last answer came from another threatweir. */
  isPeer(): boolean;
}

/** Its differences from what is held are stored before `cursor` is saved, and before the reader is asked for the next step. */
export interface FeedStep extends Reading {
  cursor: Json;
}

export interface FeedReader {
  /** Reads from `cursor`, which is null the first time, until the feed is caught up. It must do no harm to read a step again. */
  read(feed: FeedAccess, cursor: Json): AsyncIterable<FeedStep>;
  /** Makes one cheap request for `doctor`, and describes the answer. */
  check(feed: FeedAccess): Promise<string>;
  /** For a feed that is read whole anyway: a cursor from which it is given again, although it has not changed. That is done daily. */
  again?(cursor: Json): Json;
}
