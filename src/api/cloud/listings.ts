// A listing is the current state of one part of an account, such as its users: a list of entries, perhaps over several pages.
import { hash } from 'node:crypto';
import { z } from 'zod';
import { Failure } from '../../core/failure.js';
import { isJsonObject, limitDepth, stringifyJson, type Json, type JsonObject } from '../../core/json.js';
import type { Cloud } from './cloud.js';
import { CUSTOMER_API, readCustomerAnswer, withoutPasswords } from './customer.js';
import { check, problemsOf, toAnswer, type Answer, type ParseResult, type Payload } from '../document.js';
import { readFields, type FieldsResult } from '../fields.js';
import type { HttpRequest } from '../http.js';
import { alert, company, licence, limit, user } from './management-documents.js';
import { activeRuleSets, dateRangeUsage, quota } from './usage-documents.js';
import * as wire from '../wire.js';

interface Listing<Schema extends z.ZodObject = z.ZodObject> {
  group: 'management' | 'usage';
  path: string;
  /** The response field that holds the entries. If there is none, the whole response is the only entry. */
  field?: string;
  paged?: boolean;
  schema: Schema;
  /** Identifies an entry, and stays the same when the entry changes. Its changes are stored under this key. */
  key(this: void, entry: z.infer<Schema>): string;
  /** The optional fields that `key` is made from. An entry in which one of them is bad is invalid. */
  needed?: RegExp;
}

const listing = <Schema extends z.ZodObject>(declaration: Listing<Schema>): Listing<Schema> => declaration;
const keyOf = (value: unknown): string => hash('sha256', stringifyJson(value)).slice(0, 16);

const dateRanges = listing({
  group: 'usage',
  path: '/usage/date_range',
  field: 'usage_reports',
  schema: dateRangeUsage,
  key: (entry) => keyOf([entry.start_date, entry.end_date, entry.products.toSorted()]),
  needed: /^(start_date|end_date|products)\b/,
});

const quotas = listing({
  group: 'usage',
  path: '/limits',
  field: 'limits',
  schema: quota,
  key: (entry) => keyOf([entry.limit_type, entry.start_date, entry.products.toSorted(), entry.users.toSorted()]),
  needed: /^(limit_type|start_date|products|users)\b/,
});

const paged = { group: 'management', paged: true } as const;

/** Every listing, by the `type` under which its changes are stored. */
export const LISTINGS = {
  company: listing({ group: 'management', path: '/management/companies', schema: company, key: () => 'company' }),
  users: listing({ ...paged, path: '/management/users', field: 'users', schema: user, key: ({ username }) => username }),
  licences: listing({
    ...paged,
    path: '/management/licenses',
    field: 'licenses',
    schema: licence,
    key: ({ strain, id }) => `${strain}/${id}`,
  }),
  /** Limits can be listed only by licence or by user, so each request supplies its own path. */
  limits: listing({
    ...paged,
    path: '',
    field: 'limits',
    schema: limit,
    key: ({ strain, id }) => `${strain}/${id}`,
    needed: /^strain$/,
  }),
  alerts: listing({ group: 'management', path: '/alerts', field: 'alerts', schema: alert, key: ({ product_id }) => product_id }),
  date_ranges: dateRanges,
  company_date_ranges: { ...dateRanges, path: '/usage/company/date_range' },
  quotas,
  company_quotas: { ...quotas, path: '/limits/company' },
  rule_sets: listing({ group: 'usage', path: '/usage/yara', schema: activeRuleSets, key: () => 'rule_sets' }),
};

export type ListingType = keyof typeof LISTINGS;
export type EntryOf<Type extends ListingType> = z.infer<(typeof LISTINGS)[Type]['schema']>;

export interface ListingPage<Entry> {
  /** The entries by key. The fields that this version does not know are under `extra`. */
  entries: Map<string, ParseResult<Entry & { extra: JsonObject | null }>>;
  /** The key of each entry that has bad fields, by the key that a strict reading gives it for being invalid. */
  mendedKeys: Map<string, string>;
  next: string | null;
  total_pages: number | null;
  total_records: number | null;
}

const optionalNumber = wire.optional(wire.number);
const pageNumbers = z.object({ next: wire.optional(wire.text), total_pages: optionalNumber, total_records: optionalNumber });
const pagination = z.object({ page: wire.section(pageNumbers) });

export function readListing<Type extends ListingType>(type: Type, given: Payload, lenient = true): ListingPage<EntryOf<Type>> {
  const { field, schema, key, needed }: Listing = LISTINGS[type];
  const read = (payload: Json): FieldsResult<z.infer<typeof schema>> => readFields(schema, payload, { lenient, needed });
  const answer = readCustomerAnswer(
    given,
    field ? z.custom<JsonObject>(isJsonObject) : z.custom<JsonObject>((value) => !read(value as Json).error),
  );
  const { page } = check(answer, pagination);
  if (field && answer[field] === undefined && page.total_records !== 0) throw new Failure('bad_response', `it has no ${field}`);
  const entries = new Map<string, ParseResult<unknown>>();
  const mendedKeys = new Map<string, string>();
  const results = (field ? check(answer[field], wire.items) : [answer as Json]).map((payload) => ({ payload, ...read(payload) }));
  // Entries with bad fields go last, so that they do not change the keys of the others.
  for (const { payload, data, dropped, error } of results.sort((a, b) => +!!a.dropped?.length - +!!b.dropped?.length)) {
    const invalidKey = (): string => `invalid/${keyOf(limitDepth(payload, 10))}`;
    const name = error ? invalidKey() : key(data);
    const reading = error
      ? { problem: problemsOf(error), payload }
      : { value: { ...data, extra: wire.extraFields(payload, schema.shape) }, ...(dropped.length > 0 && { dropped }) };
    // Quotas have no id, so two of them may have the same key.
    const unique = entries.has(name) ? `${name}/${keyOf(reading)}` : name;
    entries.set(unique, reading);
    if (dropped?.length) mendedKeys.set(invalidKey(), unique);
  }
  return { entries: entries as ListingPage<EntryOf<Type>>['entries'], mendedKeys, ...page };
}

const PAGE_SIZE = 100;
const MAX_PAGES = 1000;

export type ListingRequest = Partial<Pick<HttpRequest, 'path' | 'query' | 'signal'>>;

export async function fetchListing<Type extends ListingType>(
  cloud: Cloud,
  type: Type,
  { path = LISTINGS[type].path, query, signal }: ListingRequest = {},
): Promise<Answer<ListingPage<EntryOf<Type>>>[]> {
  const { group, paged }: Listing = LISTINGS[type];
  const answers: Answer<ListingPage<EntryOf<Type>>>[] = [];
  for (let page = 1; page <= MAX_PAGES; page++) {
    const fullQuery = { ...query, ...(paged && { page, size: PAGE_SIZE }), format: group === 'usage' ? cloud.format : 'json' };
    const request = { group, path: CUSTOMER_API + path, query: fullQuery, signal };
    const answer = await cloud.send(request, (response) => {
      response.body = withoutPasswords(response.body);
      return toAnswer(response, (payload) => readListing(type, payload));
    });
    answers.push(answer);
    const { entries, next, total_pages } = answer.document;
    if (!paged || entries.size === 0 || (total_pages === null ? !next : page >= total_pages)) return answers;
  }
  throw new Failure('too_large', `The list of ${type} has more than ${MAX_PAGES} pages`);
}

/** The entries of all pages. An invalid one is an error, and so is a bad field, since a command may write an entry back. */
export async function list<Type extends ListingType>(
  cloud: Cloud,
  type: Type,
  request?: ListingRequest,
): Promise<EntryOf<Type>[]> {
  const entries = new Map((await fetchListing(cloud, type, request)).flatMap(({ document }) => [...document.entries]));
  return [...entries.values()].map(({ value, dropped: [bad] = [], problem = `${bad?.field}: ${bad?.reason}` }) => {
    if (value && !bad) return value;
    throw new Failure('bad_response', `The cloud's list of ${type} has an invalid entry: ${problem}`);
  });
}
