// Which parts of the engine, and which jobs, each role runs.
import { catchUpOldRows } from '../backends/database/catch-ups.js';
import { BOOKKEEPING_SECONDS } from '../backends/database/old-rows.js';
import { Failure } from '../core/failure.js';
import { startRollingAudit } from '../integrity/audit/rolling.js';
import { replayBeforeStart, startReplays } from '../integrity/recovery.js';
import { startRereading } from '../integrity/reread.js';
import { resolveDuplicates } from '../intel/findings/duplicates.js';
import { recordFindings } from '../intel/findings/record.js';
import { addUrlKeys } from '../intel/url-keys.js';
import { requireNoFailures, startCommitter, updateTables } from '../lake/tables/rounds.js';
import { startEnrichment } from '../logs/enrich-topic.js';
import { startDeliveries } from '../outputs/destinations/job.js';
import { pruneDestinations } from '../outputs/destinations/registry.js';
import { pruneFeed, type FeedWriter } from '../outputs/feed-writer.js';
import { startIndicatorFeed } from '../outputs/indicator-topic.js';
import { pruneEvents } from '../outputs/misp/events.js';
import { auditedUntil, differs } from '../pipeline/deployment/audit-progress.js';
import { startJob, type Job } from '../pipeline/job.js';
import { Pipeline } from '../pipeline/pipeline.js';
import type { Services } from '../pipeline/services.js';

export const ROLES = ['sources', 'sinks', 'server', 'enrich'] as const;
export type Role = (typeof ROLES)[number];

/** The committer may find that lake files are lost. A single run then gives the audit another turn, to restore their events. */
async function catchUpTables(services: Services): Promise<void> {
  const audited = await auditedUntil(services);
  await updateTables(services);
  if ((await auditedUntil(services)) < audited || (await differs(services))) {
    await startRollingAudit(services).catchUp();
    await updateTables(services);
    const problem = 'Postgres or the lake has differences from the archive that the rolling audit has yet to reach';
    if (await differs(services)) throw new Failure('refused', problem, { remedy: '`threatweir audit --repair` mends them now.' });
  }
  await requireNoFailures(services);
}

/** A single run catches up on the jobs in this order. */
function startJobs(services: Services, roles: readonly Role[], feed: FeedWriter): Job[] {
  const { metrics, once } = services;
  const { intel, lake } = services.config;
  const { database, userTopics } = services.backends;
  const sinks = roles.includes('sinks');
  const jobs: Job[] = [];
  // Only a process that runs the sinks audits, since the audit waits for them and writes to their stores.
  if (sinks) jobs.push(startRereading(services), startRollingAudit(services));
  if (sinks || roles.includes('sources')) jobs.push(startReplays(services));
  if (sinks)
    jobs.push(
      startJob(services, { name: 'Catching up on old rows', everyMs: 2000, step: () => catchUpOldRows(database) }),
      startJob(services, { name: 'Adding the keys of URLs', everyMs: 2000, step: () => addUrlKeys(database) }),
      startJob(services, { name: 'Recording findings', everyMs: 2000, step: () => recordFindings(services) }),
    );
  const topic = sinks ? intel.indicator_topic : undefined;
  if (topic || (intel.taxii && roles.includes('server') && !once)) jobs.push(...startIndicatorFeed(feed, topic, services));
  const labels: ['topic', 'outcome'] = ['topic', 'outcome'];
  const counters = {
    events: metrics.counter('enriched_events_total', 'Log events that went through continuous enrichment', labels),
    refusals: metrics.counter('enrichment_refusals_total', 'Log events that could not be copied as they should be', labels),
  };
  if (userTopics && roles.includes('enrich'))
    jobs.push(...intel.enrich.map((route) => startEnrichment(route, userTopics, counters, services)));
  if (sinks) jobs.push(startDeliveries(services));
  if (sinks && lake.tables) jobs.push(startCommitter(services, () => catchUpTables(services)));
  return jobs;
}

/** Deletes the jobs' expired bookkeeping. */
export async function pruneJobs(services: Services, sinks: boolean): Promise<void> {
  const { database } = services.backends;
  await pruneFeed(database, BOOKKEEPING_SECONDS, services.config.intel);
  await pruneEvents(database, BOOKKEEPING_SECONDS);
  await resolveDuplicates(services);
  if (sinks) await pruneDestinations(database);
}

export function pipelineFor(services: Services, roles: readonly Role[], feed: FeedWriter): Pipeline {
  const [sources, sinks] = [roles.includes('sources'), roles.includes('sinks')];
  return new Pipeline(services, {
    sources,
    sinks,
    async prepare() {
      if (sources || sinks) await replayBeforeStart(services);
      if (sinks && services.once) await feed.dropOtherSettings();
    },
    startJobs: () => startJobs(services, roles, feed),
    prune: () => pruneJobs(services, sinks),
  });
}
