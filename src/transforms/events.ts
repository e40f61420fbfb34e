import { problemsOf } from '../api/document.js';
import { describe } from '../core/failure.js';
import { pruned, stringifyJson, type JsonObject } from '../core/json.js';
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

/** In characters. */
const MAX_PAYLOAD = 65_536;

function outcomesOf(page: RawPage, transforms: Transforms): Outcome[] {
  try {
    const transform = transforms[page.type];
    if (!transform) throw new Error(`this version has no transform for ${page.type}`);
    return transform(page);
  } catch (error) {
    const payload = page.body.toString('utf8', 0, MAX_PAYLOAD);
    return [{ reason: `Unreadable page: ${describe(error).slice(0, 500)}`, payload, identity: digest(page.body) }];
  }
}

function deadLetter({ source, stream }: PageSet, { reason, payload, identity }: Reject): Draft {
  const text = typeof payload === 'string' ? payload : stringifyJson(pruned(payload, MAX_DEPTH));
  return {
    kind: deadLetters,
    row: { source, stream, reason, payload: text.slice(0, MAX_PAYLOAD), fingerprint: digest(identity ?? text) },
  };
}

/** The events in the pages that are archived under `key`. Whatever cannot be a valid event is a dead letter among them. */
export function eventsOf(set: PageSet, key: string, transforms = TRANSFORMS): KindEvent[] {
  return set.pages.flatMap((page, index) => {
    const { observed_at } = page;
    const raw_ref = `${key}#${index}`;
    const stamp = ({ kind, row }: Draft): Event => ({
      event_id: kind.eventId(row),
      schema_version: SCHEMA_VERSION,
      observed_at,
      raw_ref,
      ...row,
    });
    const rejected = (reject: Reject): KindEvent => ({ kind: deadLetters, event: stamp(deadLetter(set, reject)) });

    return outcomesOf(page, transforms).map((outcome) => {
      if (!('kind' in outcome)) return rejected(outcome);
      const { kind, row } = outcome;
      const { data, error } = kind.schema.safeParse(stamp(outcome));
      return error
        ? rejected({ reason: `Does not fit ${kind.name}: ${problemsOf(error)}`, payload: row as JsonObject })
        : { kind, event: data };
    });
  });
}
