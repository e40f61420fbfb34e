import type { Counter } from 'prom-client';
import type { Batch, Delivery, Refusal, UserMessage, UserTopics } from '../backends/topics/topics.js';
import type { IntelOptions } from '../config/intel.js';
import { groupBy, sum } from '../core/collections.js';
import { untilNoLag } from '../pipeline/consuming/lag.js';
import type { Services } from '../pipeline/services.js';
import type { Job } from '../pipeline/job.js';
import { digest } from '../records/kind.js';
import { rejectPage, type RawPage } from '../records/page.js';
import { enrichRecord, matchRecords, type Matched } from './enrich.js';
import { knownInDatabase } from './known/in-database.js';
import { jsonRecord } from './readers/ndjson.js';
import { LogSearch } from './scan.js';

type Route = IntelOptions['enrich'][number];

export interface EnrichmentCounters {
  events: Counter<'topic' | 'outcome'>;
  refusals: Counter<'topic' | 'outcome'>;
}

/** A message for the output topic, with the event that it copies. */
interface Copy extends UserMessage {
  original: Delivery;
}

/** An event that could not be copied as it should be, and what became of it. */
interface Refused {
  original: Delivery;
  outcome: 'unenriched' | 'restamped' | 'dead_letter';
  reason: string;
}

const REASONS: Record<Refusal, string> = {
  too_large: 'It is larger than max.message.bytes of the output topic',
  timestamp: "Its timestamp is outside the output topic's limits",
  invalid: 'The output topic refuses it as invalid, as a compacted topic does a message without a key',
};

/** The next best thing to a copy that the output topic has refused. */
function fallBack(copy: Copy, refusal: Refusal): { outcome: Refused['outcome']; instead: Copy[] } {
  const { value } = copy.original;
  if (refusal === 'timestamp') return { outcome: 'restamped', instead: [{ ...copy, timestamp: undefined }] };
  if (refusal === 'too_large' && copy.value !== value) return { outcome: 'unenriched', instead: [{ ...copy, value }] };
  return { outcome: 'dead_letter', instead: [] };
}

const OUTCOMES = ['matched', 'unmatched', 'unparsed', 'partial'] as const;

function outcomeOf({ record, matches, isPartial }: Matched): (typeof OUTCOMES)[number] {
  if (isPartial) return 'partial';
  return record.kind === 'unparsed' ? 'unparsed' : matches.length > 0 ? 'matched' : 'unmatched';
}

/** The route's consumer group, without the deployment's prefix. */
export const enrichmentGroup = ({ from, to }: Route): { name: string } => ({ name: `enrich.${from}.${to}` });

/**
 * Copies log events from one of the user's topics to another, adding their matches. A batch is committed once its copy is
 * durable.
 */
export function startEnrichment(route: Route, userTopics: UserTopics, counters: EnrichmentCounters, services: Services): Job {
  const { config, backends, retryBackend, publisher, log } = services;
  const { from, to } = route;
  const known = knownInDatabase(backends.database, config.intel);
  const options = { ...config.intel, ...route };
  const search = new LogSearch(options, known.held);
  let logBytes = 0;
  const group = backends.qualify(enrichmentGroup(route));

  /** Creates the output topic if it is missing, and publishes. Only an event's last refusal is returned. */
  async function publish(copies: Copy[]): Promise<Refused[]> {
    const refused = new Map<Delivery, Refused>();
    await userTopics.create(to, { compacted: false });
    await userTopics.publishEach(to, copies, (copy, refusal) => {
      const { outcome, instead } = fallBack(copy, refusal);
      refused.set(copy.original, { original: copy.original, outcome, reason: REASONS[refusal] });
      return instead;
    });
    return [...refused.values()];
  }

  function deadLetter({ original: { position, value }, reason }: Refused): RawPage {
    const body = value ?? Buffer.alloc(0);
    return rejectPage(`Message ${position} of ${from} was not copied to ${to}. ${reason}`, `${position}/${digest(body)}`, body);
  }

  async function record(refused: Refused[]): Promise<void> {
    const pages = refused.filter(({ outcome }) => outcome === 'dead_letter').map(deadLetter);
    await publisher.publish({ source: 'enrich', stream: group, pages });
    for (const [outcome, events] of groupBy(refused, (one) => one.outcome)) {
      counters.refusals.inc({ topic: from, outcome }, events.length);
      const [{ original, reason }] = events as [Refused];
      log.warn(
        { topic: from, to, outcome, count: events.length, first: original.position, reason },
        'Log events could not be copied as they should be',
      );
    }
  }

  async function onBatch({ deliveries, commit }: Batch): Promise<void> {
    const events = deliveries.filter(({ unreadable }) => !unreadable);
    const raws = events.map(({ value }) => value?.toString('latin1') ?? '');
    logBytes += sum(raws.map(({ length }) => length));
    search.filter = await retryBackend('Looking up log events', () =>
      services.readGuard.admit().then(() => known.refresh(logBytes)),
    );
    const searched = raws.map((raw) =>
      search.search(jsonRecord(raw, search.reading, { isClean: search.scan(raw)?.length === 0 })),
    );
    const matched = await retryBackend('Looking up log events', () =>
      matchRecords(known, searched, options, search.tally.counts),
    );
    const texts = matched.map((one) => enrichRecord(one, options.tlp, route.only_matches));
    const copies = events.flatMap((original, index): Copy | [] => {
      const { key = null, headers, timestamp, value } = original;
      const text = texts[index] ?? null;
      if (text === null) return [];
      const changed = value !== null && text !== raws[index];
      return { key, headers, timestamp, value: changed ? Buffer.from(text, 'latin1') : value, original };
    });
    const refused = await retryBackend('Publishing enriched events', () => publish(copies));
    for (const original of deliveries)
      if (original.unreadable) refused.push({ original, outcome: 'dead_letter', reason: original.unreadable });
    await record(refused);
    const byOutcome = groupBy(matched, outcomeOf);
    for (const outcome of OUTCOMES) counters.events.inc({ topic: from, outcome }, byOutcome.get(outcome)?.length ?? 0);
    const count = byOutcome.get('partial')?.length;
    if (count) log.warn({ topic: from, count }, 'Log events were searched only in part');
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
    stop: () => consumer.stop().then(() => known.settle()),
  };
}
