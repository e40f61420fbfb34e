import { MAX_MESSAGE_BYTES, type Batch, type UserTopics } from '../backends/topics/topics.js';
import type { IntelOptions } from '../config/intel.js';
import { enrichRecords } from '../intel/logs/enrich.js';
import { jsonRecord } from '../intel/logs/json-log.js';
import type { DrainContext } from './drain.js';
import { untilNoLag } from './sinks.js';
import type { Stage } from './stage.js';

type Route = IntelOptions['enrich'][number];

/** Its consumer group, without the prefix. */
export const enrichmentGroup = ({ from, to }: Route): { name: string } => ({ name: `enrich.${from}.${to}` });

/** Copies a user's topic of log events to another, with their matches added. A batch is committed once its copy is durable. */
export function enrichment(
  route: Route,
  options: IntelOptions,
  userTopics: UserTopics,
  context: DrainContext,
  patienceMs: number,
): Stage {
  const { backends, persist, metrics, log } = context;
  const { from, to, fields } = route;
  const group = backends.qualify(enrichmentGroup(route));
  let created = false;

  async function onBatch({ deliveries, commit }: Batch): Promise<void> {
    if (!created) await userTopics.create(to, { compacted: false });
    created = true;
    const records = deliveries.map(({ value }) => jsonRecord(value?.toString('latin1') ?? '', fields, options.tlp));
    const counts = { matched: 0, unmatched: 0, unparsed: 0 };
    const texts = await persist('Looking up log events', () =>
      enrichRecords(backends.database, records, { ...options, ...route }, counts),
    );
    const messages = deliveries.flatMap(({ position, key = null, headers, value }, index) => {
      const text = texts[index] ?? null;
      if (text === null) return [];
      const fits = text.length <= Math.max(MAX_MESSAGE_BYTES, value?.length ?? 0);
      if (!fits) log.warn({ topic: from, position }, 'An event matches, but is too large to enrich, and goes on as it is');
      return { key, headers, value: value && fits ? Buffer.from(text, 'latin1') : value };
    });
    await persist('Publishing enriched events', () => userTopics.publish(to, messages));
    for (const [outcome, count] of Object.entries(counts)) metrics.enriched.inc({ topic: from, outcome }, count);
    await commit();
  }

  const consumer = backends.topics.consume(group, [from], {
    onBatch,
    onLoss(loss) {
      // A new group finds the start of an old topic gone, which is no loss.
      if (loss.from > 0) log.error({ group, ...loss }, 'Log events were deleted by retention before they were enriched');
      return Promise.resolve();
    },
  });
  return {
    async catchUp() {
      const mark = await persist('Reading the lag', () => backends.topics.mark([from]));
      const readLag = async (): Promise<Record<string, number>> =>
        persist('Reading the lag', () => backends.topics.lag(group, [from], mark));
      await untilNoLag(async () => [{ sink: group, kind: from, lag: (await readLag())[from] ?? 0 }], patienceMs);
    },
    stop: () => consumer.stop(),
  };
}
