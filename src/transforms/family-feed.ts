import { z } from 'zod';
import { problemsOf, readEnvelope } from '../api/document.js';
import { feedDocument, feedEntry } from '../api/family-feed.js';
import { extraFields } from '../api/wire.js';
import { detections } from '../records/detection.js';
import { draft } from '../records/kind.js';
import type { RawPage } from '../records/page.js';
import type { Outcome } from './transform.js';

const pageContext = z.object({
  family: z.string(),
  /** The places of the entries that an earlier page has already given. */
  repeats: z.array(z.number()),
});

const entrySchema = z.compile(feedEntry);

export function familyFeed({ body, context }: RawPage): Outcome[] {
  const { family: feed, repeats } = pageContext.parse(context);
  const { name: feed_name, categories, entries } = readEnvelope(body, feedDocument);
  const repeated = new Set(repeats);
  return entries
    .filter((_, index) => !repeated.has(index))
    .map((entry) => {
      const { data, error } = entrySchema.safeParse(entry);
      if (error) return { reason: `Invalid feed entry: ${problemsOf(error)}`, payload: entry };
      return draft(detections, { feed, feed_name, categories, ...data, extra: extraFields(entry, feedEntry.shape) });
    });
}
