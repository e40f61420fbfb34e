import { catchUpOldRows } from '../backends/database/catch-ups.js';
import { BOOKKEEPING_SECONDS } from '../backends/database/old-rows.js';
import { startSteps } from '../pipeline/background.js';
import type { Services } from '../pipeline/services.js';
import type { Extension, Stage } from '../pipeline/stage.js';
import { startEnrichment } from '../logs/enrich-topic.js';
import { pruneFeed, type FeedWriter } from '../outputs/feed-writer.js';
import { resolveDuplicates } from '../intel/findings/duplicates.js';
import { recordFindings } from '../intel/findings/record.js';
import { startIndicatorFeed } from '../outputs/indicator-topic.js';
import { pruneEvents } from '../outputs/misp/events.js';
import { addUrlKeys } from '../intel/url-keys.js';

const POLL_MS = 2000;

/** The work that this process's roles include. Each task runs only if the config enables it too. */
interface EnabledTasks {
  serveTaxii: boolean;
  /** The work that follows the Postgres sink: the keys of URLs, the findings, and the indicator topic. */
  followSinks: boolean;
  enrichTopics: boolean;
}

/** The background work on indicators that runs inside the pipeline's process. */
export function intelExtension(services: Services, feed: FeedWriter, enabled: EnabledTasks): Extension {
  const { intel } = services.config;
  const { database, userTopics } = services.backends;
  const labels = ['topic', 'outcome'] as const;
  const counters = {
    events: services.metrics.counter('enriched_events_total', 'Log events that went through continuous enrichment', [...labels]),
    refusals: services.metrics.counter('enrichment_refusals_total', 'Log events that could not be copied as they should be', [
      ...labels,
    ]),
  };
  return {
    async prepare() {
      if (services.once && enabled.followSinks) await feed.dropOtherSettings();
    },
    startStages() {
      const stages: Stage[] = [];
      if (enabled.followSinks)
        stages.push(
          startSteps(services, POLL_MS, {
            'Catching up on old rows': () => catchUpOldRows(database),
            'Adding the keys of URLs': () => addUrlKeys(database),
            'Recording findings': () => recordFindings(services),
          }),
        );
      const topic = enabled.followSinks ? intel.indicator_topic : undefined;
      if (topic || (intel.taxii && enabled.serveTaxii)) stages.push(startIndicatorFeed(feed, topic, services));
      if (userTopics && enabled.enrichTopics)
        stages.push(...intel.enrich.map((route) => startEnrichment(route, userTopics, counters, services)));
      return stages;
    },
    async prune() {
      await pruneFeed(database, BOOKKEEPING_SECONDS, intel);
      await pruneEvents(database, BOOKKEEPING_SECONDS);
      await resolveDuplicates(services);
    },
  };
}
