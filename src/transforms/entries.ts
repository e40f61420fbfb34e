import { z } from 'zod';
import { problemsOf } from '../api/document.js';
import { extraFields } from '../api/wire.js';
import type { Json, JsonObject } from '../core/json.js';
import { lazy } from '../core/lazy.js';
import type { Draft } from '../records/kind.js';
import type { RawPage } from '../records/page.js';
import type { Outcome } from './transform.js';

const pageContext = z.object({
  /** The indexes of the entries that were seen before, and are skipped. */
  repeats: z.array(z.number()),
});

type ToDraft<Entry> = (entry: Entry, extra: JsonObject | null, index: number) => Draft;

/** Makes a reader of a page's entries. It validates each entry separately, and skips those in the page's `repeats`. */
export function entryReader<Schema extends z.ZodObject>(
  what: string,
  schema: Schema,
): (page: RawPage, entries: Json[], toDraft: ToDraft<z.infer<Schema>>) => Outcome[] {
  const compiled = lazy(() => z.compile(schema));
  return ({ context }, entries, toDraft) => {
    const repeated = new Set(pageContext.parse(context).repeats);
    return entries.flatMap((entry, index) => {
      if (repeated.has(index)) return [];
      const { data, error } = compiled().safeParse(entry);
      return error
        ? { reason: `Invalid ${what}: ${problemsOf(error)}`, payload: entry }
        : toDraft(data, extraFields(entry, schema.shape), index);
    });
  };
}
