import { problemsOf } from '../api/document.js';
import { describe, explain, Failure, isBug } from '../core/failure.js';
import { limitDepth, stringifyJson, type JsonObject } from '../core/json.js';
import { MAX_DEPTH } from '../records/columns.js';
import { deadLetters } from '../records/dead-letter.js';
import { digest, SCHEMA_VERSION, type Draft, type Event, type Kind } from '../records/kind.js';
import type { PageSet, RawPage } from '../records/page.js';
import { TRANSFORMS } from './index.js';
import type { Outcome, Reject, Transforms } from './transform.js';

export interface KindEvent {
  kind: Kind;
  event: Event;
}

/** The longest payload and reason of a dead letter, in characters. */
const MAX_PAYLOAD = 65_536;
const MAX_REASON = 500;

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

function deadLetter({ source, stream }: PageSet, { reason, payload, identity }: Reject): Draft {
  const text = typeof payload === 'string' ? payload : stringifyJson(limitDepth(payload, MAX_DEPTH));
  return {
    kind: deadLetters,
    row: { source, stream, reason, payload: text.slice(0, MAX_PAYLOAD), fingerprint: digest(identity ?? text) },
  };
}

/**
 * The events in the pages that are archived under `key`. Whatever cannot be a valid event is a dead letter among them.
 * If a transform throws because of a bug, its page becomes a dead letter too, and `onBug` gets the error so that it can be logged.
 */
export function eventsOf(set: PageSet, key: string, transforms = TRANSFORMS, onBug?: (bug: Error) => void): KindEvent[] {
  return set.pages.flatMap((page, index) => {
    const { observed_at } = page;
    const raw_ref = `${key}#${index}`;
    const withEnvelope = ({ kind, row }: Draft): Event => ({
      event_id: kind.eventId(row),
      schema_version: SCHEMA_VERSION,
      observed_at,
      raw_ref,
      ...row,
    });
    const rejected = (reject: Reject): KindEvent => ({ kind: deadLetters, event: withEnvelope(deadLetter(set, reject)) });

    return outcomesOf(page, transforms, onBug).map((outcome) => {
      if (!('kind' in outcome)) return rejected(outcome);
      const { kind, row } = outcome;
      const { data, error } = kind.schema.safeParse(withEnvelope(outcome));
      return error
        ? rejected({ reason: `Does not fit ${kind.name}: ${problemsOf(error)}`, payload: row as JsonObject })
        : { kind, event: data };
    });
  });
}
