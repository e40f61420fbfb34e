// The labels by which the rate card claims the Workers' tasks. A Worker soon forgets a task, so its label must be collected at once.
import type { Config } from '../config/index.js';
import { stampOf } from '../core/disk.js';
import { Failure } from '../core/failure.js';
import type { SourceContext } from '../sources/source.js';
import { loadLabels } from './rate-card.js';

/** The function that this returns reads the card again whenever one of its files has changed. */
export function labelReader({ billing: { rate_card } }: Config): SourceContext['claimedLabels'] {
  let labels: string[] = [];
  let stamps: [file: string, stamp: string][] | undefined;
  return () => {
    try {
      if (!rate_card || stamps?.every(([file, stamp]) => stampOf(file) === stamp)) return { labels };
      const read: typeof stamps = [];
      labels = loadLabels(rate_card, (file) => read.push([file, stampOf(file)]));
      stamps = read;
      return { labels };
    } catch (error) {
      return { labels, error };
    }
  };
}

/** Throws if tasks would be stored without the labels that the card needs. A callback does not carry its task's label. */
export function requireLabelSource(config: Config): void {
  const { worker_callback, worker_tasks } = config.sources;
  if (!worker_callback || worker_tasks || labelReader(config)().labels.length === 0) return;
  throw new Failure('usage', 'The rate card claims tasks by label, and a callback does not carry one', {
    remedy: 'Add sources.worker_tasks, which collects the labels, or claim the tasks by custom_data.',
  });
}
