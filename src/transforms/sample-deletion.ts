import { z } from 'zod';
import { readBulkDeletion } from '../api/cloud/samples.js';
import { hashTypeOf } from '../core/hashes.js';
import { draft, type Draft } from '../records/kind.js';
import type { RawPage } from '../records/page.js';
import { sampleDeletions } from '../records/sample-deletion.js';

const pageContext = z.object({
  account: z.string(),
  requested_by: z.string(),
  hashes: z.array(z.string()),
  delete_on: z.string().nullable(),
  /** The outcome that all the hashes share. It is null if the body is a bulk response with an outcome for each hash. */
  outcome: z.string().nullable(),
});

export function sampleDeletion({ body, context, observed_at }: RawPage): Draft[] {
  const { hashes, outcome: common, ...request } = pageContext.parse(context);
  const outcomes = common === null ? readBulkDeletion(body) : undefined;
  function detailOf(outcome: string): string {
    if (outcomes) return outcome === 'failed' ? 'The answer does not name it' : '';
    return outcome === 'deleted' ? '' : body.toString('utf8', 0, 1000);
  }
  return hashes.map((hash) => {
    const outcome = common ?? outcomes?.get(hash) ?? 'failed';
    const [hash_type, detail] = [hashTypeOf(hash) ?? null, detailOf(outcome) || null];
    return draft(sampleDeletions, { ...request, requested_at: observed_at, hash, hash_type, outcome, detail });
  });
}
