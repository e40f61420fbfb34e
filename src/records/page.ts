import { sum } from '../core/collections.js';
import { stringifyJson, type Json, type JsonObject } from '../core/json.js';
import type { GapRow } from './gap.js';

/** Something that we were served, were sent or found out, with all that is needed to make records of it again. */
export interface RawPage {
  /** Names the transform that reads it. */
  type: string;
  observed_at: string;
  /** The request that it answers, and whatever else its transform needs to know. */
  context: JsonObject;
  /** As received. */
  body: Buffer;
}

/** Pages that are archived and published together. */
export interface PageSet {
  source: string;
  stream: string;
  pages: RawPage[];
  /** Where the stream goes on once these pages are published. */
  cursor?: Json;
}

/** A page that is observed now. */
export function rawPage(type: string, context: JsonObject, body: Buffer): RawPage {
  return { type, observed_at: new Date().toISOString(), context, body };
}

export function gapPage(gap: GapRow): RawPage {
  return rawPage('gap', {}, Buffer.from(stringifyJson(gap)));
}

/** Something that was refused, to become a dead letter. `identity` tells it from the other rejects of its stream. */
export function rejectPage(reason: string, identity: string, payload: Buffer): RawPage {
  return rawPage('reject', { reason, identity }, payload);
}

export function sizeOf({ pages }: Pick<PageSet, 'pages'>): number {
  return sum(pages.map(({ body }) => body.length));
}
