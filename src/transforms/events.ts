import { problemsOf } from '../api/document.js';
import type { DroppedField } from '../api/fields.js';
import { describe, explain, Failure, isBug } from '../core/failure.js';
import { limitDepth, stringifyJson, type Json, type JsonObject } from '../core/json.js';
import { badFields } from '../records/bad-field.js';
import { MAX_DEPTH } from '../records/columns.js';
import { deadLetters } from '../records/dead-letter.js';
import { digest, SCHEMA_VERSION, type Draft, type Event, type Kind } from '../records/kind.js';
import type { PageSet, RawPage } from '../records/page.js';
import { TRANSFORMS } from './index.js';
import type { Outcome, ReadRecord, Reject, Transforms } from './transform.js';
import { clearUnfitColumns } from './unfit-columns.js';

export interface KindEvent {
  kind: Kind;
  event: Event;
}

/** The longest payload and reason of a dead letter, in characters. */
const MAX_PAYLOAD = 65_536;
const MAX_REASON = 500;

/** How many of one record's bad fields are put on record, and the longest name or value of one, in characters. */
const MAX_BAD_FIELDS = 100;
const MAX_VALUE = 1000;

const textOf = (value: Json): string => (typeof value === 'string' ? value : stringifyJson(limitDepth(value, MAX_DEPTH)));

function outcomesOf(page: RawPage, transforms: Transforms, onBug?: (bug: Error) => void): Outcome[] {
  try {
    const transform = transforms[page.type];
    if (!transform) throw new Failure('refused', `this version has no transform for ${page.type}`);
    return transform(page);
  } catch (error) {
    const payload = page.body.toString('utf8', 0, MAX_PAYLOAD);
    if (isBug(error)) onBug?.(error);
    const reason = isBug(error)
      ? explain(error).slice(0, MAX_REASON)
      : `Unreadable page: ${describe(error).slice(0, MAX_REASON)}`;
    return [{ reason, payload, identity: digest(page.body) }];
  }
}

/** Gives each outcome of a page its envelope, and checks each record against its kind. */
function toEvents({ source, stream }: PageSet, page: RawPage, raw_ref: string, outcomes: Outcome[]): KindEvent[] {
  const { observed_at, lenient } = page;
  const events: KindEvent[] = [];
  const withEnvelope = ({ kind, row }: Draft): Event => ({
    event_id: kind.eventId(row),
    schema_version: SCHEMA_VERSION,
    observed_at,
    raw_ref,
    ...row,
  });
  const add = (kind: Kind, row: Draft['row']): unknown => events.push({ kind, event: withEnvelope({ kind, row }) });

  function addDeadLetter({ reason, payload, identity }: Reject): void {
    const text = textOf(payload);
    add(deadLetters, { source, stream, reason, payload: text.slice(0, MAX_PAYLOAD), fingerprint: digest(identity ?? text) });
  }

  function addBadFields({ name: kind }: Kind, record_id: string | null, dropped: DroppedField[]): void {
    for (const { field, value, reason } of dropped.slice(0, MAX_BAD_FIELDS)) {
      // JSON has no form for a number that overflowed to infinity.
      const text = typeof value === 'number' ? String(value) : textOf(value);
      const described = {
        field: field.slice(0, MAX_VALUE),
        value: text.slice(0, MAX_VALUE),
        reason: reason.slice(0, MAX_REASON),
      };
      add(badFields, { source, stream, kind, record_id, ...described });
    }
  }

  function addRecord(record: ReadRecord): void {
    const { kind, row, dropped } = record;
    const { data, error } = kind.schema.safeParse(withEnvelope(record));
    if (data) {
      events.push({ kind, event: data });
      if (dropped?.length) addBadFields(kind, data.event_id, dropped);
      return;
    }
    const cleared = lenient && clearUnfitColumns(record, error);
    if (cleared) addRecord(cleared);
    else addDeadLetter({ reason: `Does not fit ${kind.name}: ${problemsOf(error)}`, payload: row as JsonObject });
  }

  for (const outcome of outcomes) {
    if ('row' in outcome) addRecord(outcome);
    else if ('sharedBy' in outcome) addBadFields(outcome.sharedBy, null, outcome.dropped);
    else addDeadLetter(outcome);
  }
  return events;
}

/**
 * The events of a page from before `lenient`. The stores hold what the strict reading gave, and an event never changes. So those
 * events stay as they are, and the lenient reading adds only the records that were rejected, in place of their dead letters.
 */
function withRecovered(strict: KindEvent[], readLeniently: () => KindEvent[]): KindEvent[] {
  if (!strict.some(({ kind }) => kind === deadLetters)) return strict;
  const lenient = readLeniently();
  const idsOf = (events: KindEvent[]): Set<unknown> => new Set(events.map(({ event }) => event.event_id));
  const [strictIds, lenientIds] = [idsOf(strict), idsOf(lenient)];
  return [
    ...strict.filter(({ kind, event }) => kind !== deadLetters || lenientIds.has(event.event_id)),
    ...lenient.filter(({ kind, event }) => !strictIds.has(kind === badFields ? event.record_id : event.event_id)),
  ];
}

interface TransformOptions {
  transforms?: Transforms;
  /** The index that the set's first page has in the raw object. */
  first?: number;
  onBug?: (bug: Error) => void;
}

/**
 * The events in the pages that are archived under `key`. Whatever cannot be a valid event is a dead letter among them.
 * If a transform throws because of a bug, its page becomes a dead letter too, and `onBug` gets the error so that it can be logged.
 */
export function eventsOf(set: PageSet, key: string, options: TransformOptions = {}): KindEvent[] {
  const { transforms = TRANSFORMS, first = 0, onBug } = options;
  return set.pages.flatMap((page, index) => {
    const read = (lenient: boolean, report?: typeof onBug): KindEvent[] => {
      const given = { ...page, lenient };
      return toEvents(set, given, `${key}#${first + index}`, outcomesOf(given, transforms, report));
    };
    return page.lenient ? read(true, onBug) : withRecovered(read(false), () => read(true, onBug));
  });
}
