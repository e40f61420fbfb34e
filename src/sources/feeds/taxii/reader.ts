// The feed type `taxii`: a collection of a TAXII 2.1 server.
import { z } from 'zod';
import { chunks } from '../../../core/collections.js';
import { isFailure } from '../../../core/failure.js';
import type { Json, JsonObject } from '../../../core/json.js';
import { textOf } from '../formats/fields.js';
import { CONTEXT_TYPES, StixContext, versionOf } from '../formats/stix-context.js';
import { latestIndicators, observedIn, readIndicators, undefinedMarking } from '../formats/stix.js';
import type { FeedAccess, FeedReader, FeedStep } from '../reader.js';
import { describeCollection, type Collection } from './collection.js';
import { pagesOf } from './pages.js';

const IDS_AT_ONCE = 40;
const MAX_UNDEFINED = 100;

/** Its times are Unix microseconds. */
const cursorSchema = z.object({
  /** Every object that the server added up to this time has been read. */
  after: z.number().default(0),
  /** The latest `modified` of any indicator that has been read. */
  newest: z.number().default(0),
  /** The markings that were taken for RED, because nothing defined them. */
  undefined_markings: z.array(z.string()).default([]),
});

const ONLY_OBSERVABLES = {
  text: 'observables',
  reason: 'Of a TAXII collection only the indicators are read, and not what was observed',
};

/** The versions that the server has of these indicators. */
async function lookUp(feed: Collection, wanted: Set<string>): Promise<JsonObject[]> {
  const found = [];
  for (const ids of chunks(wanted, IDS_AT_ONCE)) {
    let isWhole = false;
    for await (const { objects } of pagesOf(feed, 0, { 'match[id]': ids.join(',') })) {
      found.push(...objects.filter(({ id }) => wanted.has(textOf(id))));
      isWhole ||= objects.some(({ id }) => !ids.includes(textOf(id)));
    }
    // A server that ignores the filter has now given all that it has.
    if (isWhole) break;
  }
  return found;
}

/** It keeps the collection's markings, relationships and names between polls, since TAXII cannot be asked for those of one indicator. */
export class TaxiiReader implements FeedReader {
  private readonly context = new StixContext();
  private contextAfter = 0;
  /** The objects of the context that indicators may have been listed without. */
  private readonly unapplied = new Set<string>();

  constructor(private readonly url: URL) {}

  check(access: FeedAccess): Promise<string> {
    return describeCollection({ ...access, url: this.url });
  }

  async *read(access: FeedAccess, saved: Json): AsyncGenerator<FeedStep> {
    const feed = { ...access, url: this.url };
    try {
      yield* this.steps(feed, cursorSchema.parse(saved ?? {}));
    } catch (error) {
      // The address may be a server's, and then the better error is the one that lists its collections.
      const isOdd = (['not_found', 'bad_response', 'refused'] as const).some((code) => isFailure(error, code));
      const better = isOdd && !saved && (await describeCollection(feed).catch((other: unknown) => other));
      throw isFailure(better, 'usage') ? better : error;
    }
  }

  private learn(objects: JsonObject[]): void {
    for (const object of objects) if (this.context.learn(object)) this.unapplied.add(textOf(object.id));
  }

  /** The context is read ahead of the indicators, so that none is listed before its marking is known. */
  private async readContext(feed: Collection): Promise<void> {
    for await (const { objects, after } of pagesOf(feed, this.contextAfter, { 'match[type]': CONTEXT_TYPES.join(',') })) {
      this.learn(objects);
      this.contextAfter = after;
    }
  }

  private async *steps(feed: Collection, start: z.infer<typeof cursorSchema>): AsyncGenerator<FeedStep, void> {
    const { context, unapplied } = this;
    const versions = new Map<string, number>();
    let [cursor, hasContext, hasIndicators] = [start, false, start.newest > 0];
    for await (const { objects, after, isPeer, unusable } of pagesOf(feed, start.after)) {
      // Another threatweir's indicators have all that we need in themselves.
      if (!isPeer && !hasContext && objects.length > 0) {
        await this.readContext(feed);
        hasContext = true;
        if (start.after === 0) unapplied.clear();
      }
      if (!isPeer) this.learn(objects);
      // Once a missing marking is defined, all indicators are read again, since it is not known which of them have it.
      if (start.undefined_markings.some((id) => context.has(id)))
        return yield* this.steps(feed, { after: 0, newest: cursor.newest, undefined_markings: [] });

      const changed = objects.map(({ id }) => textOf(id)).filter((id) => unapplied.has(id));
      const wanted = new Set(changed.flatMap((id) => context.indicatorsOf(id)));
      for (const [id, indicator] of latestIndicators(objects)) {
        // An earlier poll may have had a later version, which a request with `added_after` does not show.
        const mayBeOld = !isPeer && start.after > 0 && versionOf(indicator) < start.newest && !versions.has(id);
        if (mayBeOld) wanted.add(id);
        else if (versionOf(indicator) >= (versions.get(id) ?? 0)) wanted.delete(id);
      }
      const indicators = latestIndicators([...objects, ...(await lookUp(feed, wanted))]);
      let { newest } = cursor;
      for (const [id, indicator] of indicators) {
        const version = versionOf(indicator);
        if (version < (versions.get(id) ?? 0)) indicators.delete(id);
        else versions.set(id, version);
        newest = Math.max(newest, version);
      }

      context.undefinedMarkings.clear();
      const reading = readIndicators(indicators, context);
      const missing = [...context.undefinedMarkings];
      hasIndicators ||= indicators.size > 0;
      if (!hasIndicators && objects.some((object) => observedIn(object).length > 0)) unusable.push(ONLY_OBSERVABLES);
      const hasMoved = after !== cursor.after;
      cursor = {
        after,
        newest,
        undefined_markings: [...new Set([...cursor.undefined_markings, ...missing])].slice(0, MAX_UNDEFINED),
      };
      if (objects.length > 0 || hasMoved)
        yield {
          cursor,
          entries: reading.entries,
          unusable: [...unusable, ...reading.unusable, ...missing.map(undefinedMarking)],
        };
      for (const id of changed) unapplied.delete(id);
    }
  }
}
