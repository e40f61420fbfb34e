import { z } from 'zod';
import { checkFields, readEnvelope } from '../api/document.js';
import { feedDocument, feedEntry, NEEDED_IN_FEED } from '../api/cloud/family-feed.js';
import { anything } from '../api/wire.js';
import { detections } from '../records/detection.js';
import { draft } from '../records/kind.js';
import type { RawPage } from '../records/page.js';
import { entryReader } from './entries.js';
import type { Outcome } from './transform.js';

const readEntries = entryReader('feed entry', feedEntry);

export function familyFeed(page: RawPage): Outcome[] {
  const feed = z.string().parse(page.context.family);
  const rules = { lenient: page.lenient, needed: NEEDED_IN_FEED };
  const { data, dropped } = checkFields(readEnvelope(page, anything), feedDocument, rules);
  const { name: feed_name, categories, entries } = data;
  return [
    ...readEntries(page, entries, (entry, extra) => draft(detections, { feed, feed_name, categories, ...entry, extra })),
    { sharedBy: detections, dropped },
  ];
}
