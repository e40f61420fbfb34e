import { randomUUID } from 'node:crypto';
import type { Clock } from './clock.js';
import { HttpError, json, route, type Call, type Reply } from './protocol.js';

type StixObject = Record<string, unknown>;

interface Added {
  object: StixObject;
  addedMs: number;
}

const MEDIA_TYPE = 'application/taxii+json;version=2.1';
const ROOT = '/taxii2/group/';
const COLLECTION = { id: '7d3f6b1e-52a4-4c09-9e87-0b6a1c5d2f43', title: 'Shared indicators', can_read: true, can_write: false };

const modifiedOf = ({ object }: Added): number => Date.parse(String(object.modified ?? object.created));

/** A TAXII 2.1 server with one collection. Like real ones, it applies `added_after` before it picks each object's latest version. */
export class TaxiiFeed {
  readonly type = 'taxii';
  readonly path = `${ROOT}collections/${COLLECTION.id}/`;
  readonly routes = Object.entries<(call: Call) => Reply>({
    '/taxii2/': () => json({ title: 'A made-up sharing group', api_roots: [ROOT] }),
    [ROOT]: () => json({ title: 'Members', versions: [MEDIA_TYPE], max_content_length: 1 }),
    [`${ROOT}collections/`]: () => json({ collections: [COLLECTION] }),
    [this.path]: () => json(COLLECTION),
    [`${this.path}objects/`]: (call) => this.page(call),
  }).map(([path, answer]) =>
    route('GET', path, (call) => {
      if (call.headers.accept !== MEDIA_TYPE) throw new HttpError(406, `accept ${MEDIA_TYPE}`);
      const reply = answer(call);
      return { ...reply, headers: { ...reply.headers, 'content-type': MEDIA_TYPE } };
    }),
  );
  pageSize = 100;
  /** Without tokens, a client must page by `added_after`. */
  givesTokens = true;
  /** The objects that each `next` token has yet to give. Clear it to forget the tokens. */
  readonly tokens = new Map<string, Added[]>();
  private readonly added: Added[] = [];

  constructor(private readonly clock: Clock) {}

  /** Adds objects, or new versions of them. Those of one call share their date_added, which is later than any before. */
  add(...objects: StixObject[]): void {
    const addedMs = Math.max(this.clock.now() * 1000, (this.added.at(-1)?.addedMs ?? 0) + 1);
    for (const object of objects) this.added.push({ object, addedMs });
  }

  /** Adds an indicator with this pattern, and returns it. */
  indicate(pattern: string, more?: StixObject): StixObject {
    const now = new Date(this.clock.now() * 1000).toISOString();
    const times = { created: now, modified: now, valid_from: now };
    const indicator = {
      type: 'indicator',
      spec_version: '2.1',
      id: `indicator--${randomUUID()}`,
      pattern_type: 'stix',
      pattern,
      ...times,
      ...more,
    };
    this.add(indicator);
    return indicator;
  }

  private matching(query: URLSearchParams): Added[] {
    const afterMs = Date.parse(query.get('added_after') ?? '1970-01-01T00:00:00Z');
    if (Number.isNaN(afterMs)) throw new HttpError(400, 'added_after is not a timestamp');
    const matches = (object: StixObject, key: string): boolean =>
      query.get(`match[${key}]`)?.split(',').includes(String(object[key])) ?? true;
    const found = this.added.filter(
      ({ object, addedMs }) => addedMs > afterMs && matches(object, 'id') && matches(object, 'type'),
    );
    const latest = new Map(found.toSorted((a, b) => modifiedOf(a) - modifiedOf(b)).map((one) => [one.object.id, one]));
    return found.filter((one) => latest.get(one.object.id) === one);
  }

  private page({ query }: Call): Reply {
    const token = query.get('next');
    const found = token === null ? this.matching(query) : this.tokens.get(token);
    if (!found) throw new HttpError(400, 'next is not valid');
    const size = Math.min(this.pageSize, Number(query.get('limit') ?? Infinity));
    const [page, more] = [found.slice(0, size), found.length > size];
    const [first, last] = [page[0], page.at(-1)].map((one) => one && new Date(one.addedMs).toISOString().replace('Z', '000Z'));
    if (!first || !last) return json({});
    const next = more && this.givesTokens ? randomUUID() : undefined;
    if (next) this.tokens.set(next, found.slice(size));
    const headers = { 'x-taxii-date-added-first': first, 'x-taxii-date-added-last': last };
    return { ...json({ more, next, objects: page.map(({ object }) => object) }), headers };
  }
}
