// Pages through a TAXII collection, and says after each page from where a later request loses nothing.
import { hash } from 'node:crypto';
import type { HttpResponse } from '../../../api/response.js';
import { Failure } from '../../../core/failure.js';
import { isJsonObject, limitDepth, type JsonObject } from '../../../core/json.js';
import { MINUTE } from '../../../core/time.js';
import { PEER_HEADER } from '../../../records/relay.js';
import { documentOf } from '../document.js';
import { objectsOf, textOf } from '../formats/fields.js';
import { microsecondsOf } from '../formats/stix-context.js';
import type { Unusable } from '../statement.js';
import { objectsPath, TAXII_HEADERS, type Collection } from './collection.js';

const PAGE_SIZE = 1000;
const MAX_PAGE_SIZE = 100_000;
const MAX_IDLE_PAGES = 20;
const MAX_IDLE_RESTARTS = 3;
const MAX_DEPTH = 20;
const MAX_OBJECTS = 5_000_000;

/** How servers answer a `next` that they have forgotten, or a filter that they lack. */
const REFUSALS = [400, 404, 410, 416, 422, 501];

/** Its times are those at which the server added objects, in Unix microseconds. */
interface Envelope {
  objects: JsonObject[];
  more: boolean;
  next?: string;
  first?: number;
  last?: number;
  /** Whether the server may yet add other objects with the time `last`. */
  isRecent: boolean;
  isPeer: boolean;
}

function readEnvelope(response: HttpResponse): Envelope {
  const { status, headers, serviceTime } = response;
  const json = status === 204 ? {} : documentOf(response);
  const isEmpty = isJsonObject(json) && Object.keys(json).every((key) => /^(?:more|next|x_.*)$/.test(key) || !json[key]);
  if (!isJsonObject(json) || !(Array.isArray(json.objects) || isEmpty)) throw new Failure('bad_response', 'not a TAXII envelope');
  const [first, last = first] = ['first', 'last'].map((end) => microsecondsOf(String(headers[`x-taxii-date-added-${end}`])));
  const next = typeof json.next === 'number' ? String(json.next) : textOf(json.next) || undefined;
  const isRecent = (last ?? 0) / 1e6 > serviceTime - MINUTE;
  return {
    objects: objectsOf(json.objects),
    more: json.more === true,
    next,
    first,
    last,
    isRecent,
    isPeer: PEER_HEADER in headers,
  };
}

function timestamp(microseconds: number): string {
  const finer = microseconds % 1000;
  return new Date((microseconds - finer) / 1000).toISOString().replace('Z', finer ? `${String(finer).padStart(3, '0')}Z` : 'Z');
}

/** A time just before another, and no finer than it, since a server may round what it is given. */
const justBefore = (time: number): number => time - (time % 1000 === 0 ? 1000 : 1);

export interface Page {
  /** Those that no earlier page has had. */
  objects: JsonObject[];
  /** Every object that was added up to this time has been on a page. It is 0 until that is known of some time. */
  after: number;
  isPeer: boolean;
  unusable: Unusable[];
}

const failure = (problem: string): Failure =>
  new Failure('bad_response', `The TAXII server ${problem}`, { remedy: 'Tell its operator. What has been read so far is kept.' });

/**
 * The objects that were added after `start`. A server that refuses the `filter` is asked without it. `added_after` is strict, and objects
 * share their times, so a request that goes on without a `next` token begins just before the last time that was seen.
 */
export async function* pagesOf(feed: Collection, start: number, filter?: Record<string, string>): AsyncGenerator<Page> {
  /** For each object's digest, how many times we had started again when it last came. */
  const seen = new Map<string, number>();
  let [from, after, limit, restarts, idlePages, idleRestarts] = [start, start, PAGE_SIZE, 0, 0, 0];
  for (let next: string | undefined; ;) {
    const query = { ...filter, added_after: from ? timestamp(from) : undefined, limit, next };
    const request = { path: objectsPath(feed.url), query, headers: TAXII_HEADERS, accept: next || filter ? REFUSALS : [] };
    const envelope: Envelope | undefined = await feed.get(request, (response) =>
      response.status < 300 ? readEnvelope(response) : undefined,
    );
    if (!envelope) {
      if (++idleRestarts > MAX_IDLE_RESTARTS) throw failure('keeps refusing its own token for the next page');
      [filter, from, next] = [next ? filter : undefined, after, undefined];
      restarts++;
      continue;
    }

    const { more, first, last, isRecent, isPeer } = envelope;
    idlePages++;
    const objects = envelope.objects.filter((object) => {
      const digest = hash('md5', JSON.stringify(limitDepth(object, MAX_DEPTH)), 'base64');
      const earlier = seen.get(digest);
      seen.set(digest, restarts);
      if (earlier !== restarts) idlePages = 0;
      if (earlier === undefined) idleRestarts = 0;
      return earlier === undefined;
    });
    // Another threatweir gives each object a time of its own.
    if (last !== undefined) after = Math.max(after, (more || isRecent) && !isPeer ? justBefore(last) : last);
    next = envelope.next;
    const unusable = [];
    if (more && !next) {
      if (last === undefined) throw failure('has more objects, and gives neither next nor X-TAXII-Date-Added-Last');
      const isStuck = after === from;
      if (isStuck && envelope.objects.length >= limit && limit < MAX_PAGE_SIZE) limit *= 10;
      else if (isStuck && last > after) {
        const reason =
          'A whole page of objects was added at this time, and the TAXII server gives no way to ask for any others of that time';
        if (first === last && envelope.objects.length > 1) unusable.push({ text: timestamp(last), reason, isPressing: true });
        after = last;
      }
      from = after;
    }
    yield { objects, after, isPeer, unusable };

    if (!more) return;
    if (idlePages >= MAX_IDLE_PAGES) throw failure(`says that it has more, and has given nothing new in ${MAX_IDLE_PAGES} pages`);
    if (seen.size > MAX_OBJECTS) throw failure(`has given more than the limit of ${MAX_OBJECTS} objects in one poll`);
  }
}
