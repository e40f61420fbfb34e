import type { Metrics } from '../pipeline/metrics.js';
import type { PollFailures } from '../pipeline/pipeline.js';
import type { Runner } from '../pipeline/polling/runner.js';
import { badFields } from '../records/bad-field.js';
import { deadLetters } from '../records/dead-letter.js';
import { gaps } from '../records/gap.js';

export interface SourceSummary {
  source: string;
  streams: number;
  failed: number;
  records: number;
  gaps: number;
  dead_letters: number;
  error: string | null;
}

/** What this process has published and what has failed, by source. */
export async function summarise(metrics: Metrics, runners: Runner[], failures: PollFailures): Promise<SourceSummary[]> {
  const { values } = await metrics.published.get();
  const sources = new Set([...failures.keys(), ...values.map(({ labels }) => String(labels.source))]);
  return Promise.all(
    [...sources].map(async (source) => {
      const failed = failures.get(source) ?? [];
      const gapCount = await metrics.countPublished({ source, kind: gaps.name });
      const deadLetterCount = await metrics.countPublished({ source, kind: deadLetters.name });
      const badFieldCount = await metrics.countPublished({ source, kind: badFields.name });
      return {
        source,
        streams: runners.find(({ name }) => name === source)?.streams.length ?? 0,
        failed: failed.length,
        records: (await metrics.countPublished({ source })) - gapCount - deadLetterCount - badFieldCount,
        gaps: gapCount,
        dead_letters: deadLetterCount,
        error: failed[0] ? `${failed[0].stream}: ${failed[0].error}` : null,
      };
    }),
  );
}
