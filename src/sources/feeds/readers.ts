import { listReader } from './list.js';
import { mispReader } from './misp/reader.js';
import type { FeedOptions } from './options.js';
import type { FeedReader } from './reader.js';
import { TaxiiReader } from './taxii/reader.js';

/** The reader of each type of feed. */
export const READERS: Record<FeedOptions['type'], (options: FeedOptions) => FeedReader> = {
  list: listReader,
  taxii: ({ url }) => new TaxiiReader(new URL(url)),
  misp: mispReader,
};
