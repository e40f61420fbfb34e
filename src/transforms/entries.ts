import { z } from 'zod';
import { problemsOf } from '../api/document.js';
import { readFields } from '../api/fields.js';
import { extraFields } from '../api/wire.js';
import type { Json, JsonObject } from '../core/json.js';
import { lazy } from '../core/lazy.js';
import type { Draft } from '../records/kind.js';
import type { RawPage } from '../records/page.js';
import { withDropped, type Outcome } from './transform.js';

const pageContext = z.object({
  /** The indexes of the entries that were seen before, and are skipped. */
  repeats: z.array(z.number()),
});

type ToDraft<Entry> = (entry: Entry, extra: JsonObject | null, index: number) => Draft;

/**
 * Makes a reader of a page's entries. It validates each entry separately, and skips those in the page's `repeats`. An entry is
 * rejected if a field is bad that its schema requires, or whose path matches `needed`.
 */
export function entryReader<Schema extends z.ZodObject>(
  what: string,
  schema: Schema,
  needed?: RegExp,
): (page: RawPage, entries: Json[], toDraft: ToDraft<z.infer<Schema>>) => Outcome[] {
  const compiled = lazy(() => z.compile(schema) as unknown as z.ZodType<z.infer<Schema>>);
  return ({ context, lenient }, entries, toDraft) => {
    const repeated = new Set(pageContext.parse(context).repeats);
    const rules = { lenient, needed };
    const outcomes: Outcome[] = [];
    for (const [index, entry] of entries.entries()) {
      if (repeated.has(index)) continue;
      const { data, dropped, error } = readFields(compiled(), entry, rules);
      if (error) outcomes.push({ reason: `Invalid ${what}: ${problemsOf(error)}`, payload: entry });
      else outcomes.push(withDropped(toDraft(data, extraFields(entry, schema.shape), index), dropped));
    }
    return outcomes;
  };
}
