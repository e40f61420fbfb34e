import { sum } from '../core/collections.js';
import { deadLetters } from '../records/dead-letter.js';
import { gaps } from '../records/gap.js';
import type { Pipeline } from './pipeline.js';
import type { PollFailure } from './runner.js';

export interface SourceSummary {
  source: string;
  streams: number;
  failed: number;
  records: number;
  gaps: number;
  dead_letters: number;
  error: string | null;
}

/** The events that this process has published: all of them, or those of one source or kind. */
export async function countPublished({ metrics }: Pipeline, source?: string, kind?: string): Promise<number> {
  const { values } = await metrics.published.get();
  const wanted = values.filter(
    ({ labels }) => (source ?? labels.source) === labels.source && (kind ?? labels.kind) === labels.kind,
  );
  return sum(wanted.map(({ value }) => value));
}

/** What this process has published and what has failed, by source. */
export async function summarise(pipeline: Pipeline, failures: Map<string, PollFailure[]>): Promise<SourceSummary[]> {
  const { values } = await pipeline.metrics.published.get();
  const sources = new Set([...failures.keys(), ...values.map(({ labels }) => String(labels.source))]);
  return Promise.all(
    [...sources].map(async (source) => {
      const failed = failures.get(source) ?? [];
      const gapCount = await countPublished(pipeline, source, gaps.name);
      const deadLetterCount = await countPublished(pipeline, source, deadLetters.name);
      return {
        source,
        streams: pipeline.runners.find(({ name }) => name === source)?.streams.length ?? 0,
        failed: failed.length,
        records: (await countPublished(pipeline, source)) - gapCount - deadLetterCount,
        gaps: gapCount,
        dead_letters: deadLetterCount,
        error: failed[0] ? `${failed[0].stream}: ${failed[0].error}` : null,
      };
    }),
  );
}
