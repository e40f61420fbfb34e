import { z } from 'zod';
import { firstDayOf, isDay, periodsBetween } from '../../core/calendar.js';
import { groupBy } from '../../core/collections.js';
import { Failure } from '../../core/failure.js';
import { exactInteger, isJsonObject, stringifyJson, type Json, type JsonObject } from '../../core/json.js';
import { readCustomerAnswer } from './customer.js';
import { problemsOf, type ParseResult, type Payload } from '../document.js';
import { readFields, type DroppedField } from '../fields.js';
import * as wire from '../wire.js';

/** A product is named by its code and its name, or by either alone. */
export function splitProduct(product: string): { product_code: string; product_name: string | null } {
  const [, code, name] = /^([A-Z]+-\d[\w-]*)(?:\s+([^]*))?$/.exec(product.trim()) ?? [];
  return { product_code: code ?? product.trim(), product_name: name ?? null };
}

const count = wire.integer.refine((value) => value >= 0 && value < 2n ** 63n, 'must be from 0 to 2^63');

const usageEntry = z.object({
  product: wire.text.refine((product) => product.trim() && product.length <= 500, 'must be 1 to 500 characters'),
  number_of_queries: wire.optional(count),
  used_bytes: wire.optional(count),
  allocation: wire.list(z.object({ name: wire.text, number_of_queries: wire.optional(count), used_bytes: wire.optional(count) })),
});

/** The usage of one product in a day or a month. */
export type Figure = ReturnType<typeof splitProduct> & {
  queries: number | bigint;
  used_bytes: number | bigint | null;
  allocation: z.infer<typeof usageEntry>['allocation'];
  extra: JsonObject | null;
  /** The bad values that were left out of `allocation`, if there were any. */
  dropped?: DroppedField[];
};

export interface UsageRange {
  period: 'day' | 'month';
  /** `from` and `to` are days or months, as `period` says. Both are included. */
  from: string;
  to: string;
}

/** Adds counts exactly, at any size. Returns null if there are none, or all are null. */
export function sumCounts(counts: (number | bigint | null)[]): number | bigint | null {
  const given = counts.filter((value) => value !== null);
  return given.length > 0 ? exactInteger(String(given.reduce<bigint>((sum, value) => sum + BigInt(value), 0n))) : null;
}

const inOrder = <T>(items: T[]): T[] => items.toSorted((a, b) => (stringifyJson(a) < stringifyJson(b) ? -1 : 1));

const report = z.object({
  usage_report: wire.list(
    usageEntry.loose().refine((entry) => entry.number_of_queries !== null || entry.used_bytes !== null, 'has no figure'),
  ),
});

/** Invoices are made from everything but the allocation. Without a product or a count, one would be too low and look complete. */
const BILLED = /^(?!usage_report\.\d+\.allocation)/;

/** One figure for each product code, in an order that does not depend on the order of the response. */
function figuresOf(payload: Json, lenient: boolean): ParseResult<Figure[]> {
  const { data, dropped, error } = readFields(report, payload, { lenient, needed: BILLED });
  if (error) return { problem: problemsOf(error), payload };
  const droppedByEntry = groupBy(dropped, ({ field }) => data.usage_report[Number(field.split('.')[1])]);
  const droppedFrom = (entries: typeof data.usage_report): Pick<Figure, 'dropped'> => {
    const own = entries.flatMap((entry) => droppedByEntry.get(entry) ?? []);
    return own.length > 0 ? { dropped: own.map((one) => ({ ...one, field: one.field.replace(/^\w+\.\d+\./, '') })) } : {};
  };
  const byCode = groupBy(inOrder(data.usage_report), ({ product }) => splitProduct(product).product_code);
  const value = [...byCode.values()].map((entries) => ({
    ...splitProduct(entries[0]?.product ?? ''),
    queries: sumCounts(entries.map((entry) => entry.number_of_queries)) ?? 0,
    used_bytes: sumCounts(entries.map((entry) => entry.used_bytes)),
    allocation: inOrder(entries.flatMap((entry) => entry.allocation)),
    extra: wire.extraFields(entries[0] as Json, usageEntry.shape),
    ...droppedFrom(entries),
  }));
  return { value: value.sort((a, b) => (a.product_code < b.product_code ? -1 : 1)) };
}

/**
 * Reads the figures of every period in the range. A period that the response omits had no usage. A wrong response would therefore
 * zero real usage, so this throws unless the response is clearly about that range.
 */
export function readUsage(page: Payload, { period, from, to }: UsageRange, lenient = true): Map<string, ParseResult<Figure[]>> {
  const answer = readCustomerAnswer(page, z.custom<JsonObject>(isJsonObject, 'must be an object'));
  const field = period === 'day' ? 'date' : 'month';
  const reports = answer.usage_reports ?? (from === to && answer[field] ? [answer] : undefined);
  if (reports !== '' && !Array.isArray(reports)) throw new Failure('bad_response', 'it has no usage_reports');

  const readings = new Map<string, ParseResult<Figure[]>>();
  for (const payload of reports || []) {
    const key = isJsonObject(payload) ? payload[field] : undefined;
    if (typeof key !== 'string' || !isDay(period === 'day' ? key : firstDayOf(key))) {
      readings.set('undated', {
        problem: `${field}: is missing or wrong`,
        payload: [readings.get('undated')?.payload ?? [], payload].flat(),
      });
    } else if (key < from || key > to) {
      throw new Failure('bad_response', `it is about ${key}, which was not asked for`);
    } else {
      const reading = figuresOf(payload, lenient);
      const differs = stringifyJson(readings.get(key) ?? reading) !== stringifyJson(reading);
      readings.set(key, differs ? { problem: `${key} is there twice, with different figures`, payload } : reading);
    }
  }
  if (!readings.has('undated'))
    for (const key of periodsBetween(from, to)) if (!readings.has(key)) readings.set(key, { value: [] });
  return readings;
}

const size = z.object({ value: wire.number, unit: wire.text });
const dates = { start_date: wire.optional(wire.day), end_date: wire.optional(wire.day) };

/** The usage of a quota that is not renewed daily or monthly. */
export const dateRangeUsage = z.object({
  ...dates,
  products: wire.list(wire.text),
  count: wire.optional(count),
  used_bytes: wire.optional(count),
});

export const activeRuleSets = z.object({ product: wire.optional(wire.text), number_of_active_rulesets: count });

export const quota = z.object({
  limit: wire.optional(wire.integer),
  limit_size: wire.optional(size),
  limit_type: wire.optional(wire.text),
  limit_exceeded: wire.optional(wire.boolean),
  products: wire.list(wire.text),
  users: wire.list(wire.text),
  ...dates,
  free_flex: wire.optional(z.object({ limit_size: wire.optional(size), ...dates })),
  limit_size_per_file: wire.optional(size),
  entitlements: wire.optional(z.record(z.string(), z.union([wire.integer, wire.boolean, wire.anything]))),
  allocation: wire.list(z.object({ name: wire.text, size: wire.optional(size) })),
});

export type DateRangeUsage = z.infer<typeof dateRangeUsage>;
export type ActiveRuleSets = z.infer<typeof activeRuleSets>;
export type Quota = z.infer<typeof quota>;
