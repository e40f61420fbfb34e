import type { Cloud } from '../api/cloud/cloud.js';
import { HASHES_PER_REQUEST, SamplesApi } from '../api/cloud/samples.js';
import { chunks, groupBy } from '../core/collections.js';
import { explain } from '../core/failure.js';
import { hashTypeOf } from '../core/hashes.js';
import { redact } from '../core/secrets.js';
import { isoTime } from '../core/time.js';
import { rawPage } from '../records/page.js';
import type { SampleDeletion } from '../records/sample-deletion.js';
import { sampleDeletion } from '../transforms/sample-deletion.js';
import type { Publisher } from '../pipeline/publishing/publisher.js';

export interface DeletionRequest {
  /** Distinct values in lower case. A value that is not a hash is recorded as invalid, and never sent. */
  hashes: string[];
  /** When the service is to delete the samples, in Unix seconds. Default: now. */
  on?: number;
  account: string;
  requested_by: string;
}

export type DeletionResult = Pick<SampleDeletion, 'hash' | 'hash_type' | 'outcome' | 'detail'>;

/** Asks the cloud to delete samples, and reports and records each request's outcomes. It ends when `stopped`, or after a failure. */
export async function deleteSamples(
  { hashes, on, ...who }: DeletionRequest,
  cloud: Cloud,
  publisher: Publisher,
  report: (results: DeletionResult[]) => void,
  stopped: () => boolean,
): Promise<void> {
  const api = new SamplesApi(cloud);
  const single = hashes.filter(hashTypeOf).length === 1;

  async function record(batch: string[], outcome: string | null, body: Buffer, request: string | null): Promise<void> {
    const delete_on = on === undefined ? null : isoTime(on);
    const page = rawPage('sample_deletion', { ...who, request, hashes: batch, delete_on, outcome }, body);
    report(sampleDeletion(page).map(({ row }) => row as DeletionResult));
    await publisher.publish({ source: 'sample_deletion', stream: who.account, pages: [page] });
  }

  for (const [type, ofType] of groupBy(hashes, hashTypeOf)) {
    for (const batch of chunks(ofType, HASHES_PER_REQUEST)) {
      if (stopped()) return;
      const [first = ''] = batch;
      if (!type) {
        await record(batch, 'invalid', Buffer.from('It is not an MD5, SHA-1 or SHA-256'), null);
        continue;
      }
      const answer = await (single ? api.deleteOne(type, first, on) : api.deleteMany(type, batch, on)).catch(
        (error: unknown) => ({ error }),
      );
      if ('error' in answer) {
        await record(batch, 'failed', Buffer.from(explain(answer.error)), null);
        throw answer.error;
      }
      const body = single ? Buffer.from(redact(answer.body.toString())) : answer.body;
      await record(batch, single ? (answer.outcomes.get(first) ?? 'failed') : null, body, answer.request);
    }
  }
}
