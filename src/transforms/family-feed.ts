import { z } from 'zod';
import { readEnvelope } from '../api/document.js';
import { feedDocument, feedEntry } from '../api/cloud/family-feed.js';
import { detections } from '../records/detection.js';
import { draft } from '../records/kind.js';
import type { RawPage } from '../records/page.js';
import { entryReader } from './entries.js';
import type { Outcome } from './transform.js';

const readEntries = entryReader('feed entry', feedEntry);

export function familyFeed(page: RawPage): Outcome[] {
  const feed = z.string().parse(page.context.family);
  const { name: feed_name, categories, entries } = readEnvelope(page.body, feedDocument);
  return readEntries(page, entries, (entry, extra) => draft(detections, { feed, feed_name, categories, ...entry, extra }));
}
