import { listReader } from './list.js';
import type { FeedOptions } from './options.js';
import type { FeedReader } from './reader.js';

/** The reader of each type of feed. */
export const READERS: Partial<Record<FeedOptions['type'], (options: FeedOptions) => FeedReader>> = {
  list: listReader,
};
