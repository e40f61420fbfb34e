import { familyFeed } from './family-feed.js';
import type { SourceType } from './source.js';

/** Every polling source, by its key under `sources`. */
export const SOURCES: Record<string, SourceType> = {
  family_feed: familyFeed,
};
