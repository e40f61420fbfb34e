import type { Counter } from 'prom-client';
import { MAX_MESSAGE_BYTES, type Batch, type UserTopics } from '../backends/topics/topics.js';
import type { IntelOptions } from '../config/intel.js';
import { untilNoLag } from '../pipeline/consuming/lag.js';
import type { Services } from '../pipeline/services.js';
import type { Stage } from '../pipeline/stage.js';
import { enrichRecords } from './logs/enrich.js';
import { jsonRecord } from './logs/json-log.js';

type Route = IntelOptions['enrich'][number];

/** The route's consumer group, without the deployment's prefix. */
export const enrichmentGroup = ({ from, to }: Route): { name: string } => ({ name: `enrich.${from}.${to}` });

/**
 * Copies log events from one of the user's topics to another, adding their matches. A batch is committed once its copy is
 * durable.
 */
export function startEnrichment(
  route: Route,
  userTopics: UserTopics,
  enriched: Counter<'topic' | 'outcome'>,
  services: Services,
): Stage {
  const { config, backends, retryBackend, log } = services;
  const { from, to, fields } = route;
  const group = backends.qualify(enrichmentGroup(route));
  let created = false;

  async function onBatch({ deliveries, commit }: Batch): Promise<void> {
    if (!created) await userTopics.create(to, { compacted: false });
    created = true;
    const records = deliveries.map(({ value }) => jsonRecord(value?.toString('latin1') ?? '', fields, config.intel.tlp));
    const counts = { matched: 0, unmatched: 0, unparsed: 0 };
    const texts = await retryBackend('Looking up log events', () =>
      enrichRecords(backends.database, records, { ...config.intel, ...route }, counts),
    );
    const messages = deliveries.flatMap(({ position, key = null, headers, value }, index) => {
      const text = texts[index] ?? null;
      if (text === null) return [];
      const fits = text.length <= Math.max(MAX_MESSAGE_BYTES, value?.length ?? 0);
      if (!fits) log.warn({ topic: from, position }, 'An event matches, but is too large to enrich, and goes on as it is');
      return { key, headers, value: value && fits ? Buffer.from(text, 'latin1') : value };
    });
    await retryBackend('Publishing enriched events', () => userTopics.publish(to, messages));
    for (const [outcome, count] of Object.entries(counts)) enriched.inc({ topic: from, outcome }, count);
    await commit();
  }

  const consumer = backends.topics.consume(group, [from], {
    onBatch,
    onLoss(loss) {
      // A new group starts at offset 0, which an old topic no longer has. That is not a loss.
      if (loss.from > 0) log.error({ group, ...loss }, 'Log events were deleted by retention before they were enriched');
      return Promise.resolve();
    },
  });
  return {
    async catchUp() {
      const upTo = await retryBackend('Reading the lag', () => backends.topics.endOffsets([from]));
      const readLag = async (): Promise<Record<string, number>> =>
        retryBackend('Reading the lag', () => backends.topics.lag(group, [from], upTo));
      await untilNoLag(async () => [{ sink: group, kind: from, lag: (await readLag())[from] ?? 0 }], config.outage_limit * 1000);
    },
    stop: () => consumer.stop(),
  };
}
