import { z } from 'zod';
import { check, parseBody, problemsOf } from '../api/document.js';
import { readFields, type DroppedField } from '../api/fields.js';
import { parseMetrics } from '../api/worker/prometheus.js';
import { anything, extraFields } from '../api/wire.js';
import * as documents from '../api/worker/documents.js';
import { describe, isBug } from '../core/failure.js';
import { stringifyJson, type Json } from '../core/json.js';
import { draft } from '../records/kind.js';
import type { RawPage } from '../records/page.js';
import { workerCounters, workerMetrics, workerStatus } from '../records/worker-telemetry.js';
import { withDropped, type Outcome } from './transform.js';

const pageContext = z.object({ worker: z.string(), kind: z.string() });

/** The body of a page: the response of each endpoint that was polled. A status of 0 means that there was no response. */
const readings = z.record(
  z.string(),
  z.object({ status: z.number(), body: z.string().optional(), error: z.string().optional() }),
);
type Readings = z.infer<typeof readings>;

const MAX_COUNTERS = 10_000;
const statistics = documents.statistics.refine((stats) => Object.keys(stats).length <= MAX_COUNTERS);

function valueColumns(given: Json): { value: number | null; value_text: string } {
  const value_text = typeof given === 'string' ? given : stringifyJson(given);
  const value = Number(value_text.trim() || NaN);
  return { value: Number.isFinite(value) ? value : null, value_text };
}

/** A Hub or Manager has no availability check, so its metrics stand in for one. */
function readAvailability({ available, metrics }: Readings): { availability: string; reason: string | null } {
  const { status = 0, body = '', error } = available ?? metrics ?? {};
  if (error !== undefined)
    return { availability: status === 0 ? 'unreachable' : status >= 500 ? 'unhealthy' : 'unknown', reason: error };
  return { availability: documents.availabilityOf(status, body), reason: status < 300 ? null : body.trim().slice(0, 1000) };
}

export function workerTelemetry({ body, context, observed_at, lenient }: RawPage): Outcome[] {
  const { worker, kind } = pageContext.parse(context);
  const all = check(parseBody({ body }), readings);
  const sample = { worker, sampled_at: observed_at };
  const errors = Object.fromEntries(
    Object.entries(all).flatMap(([name, { error }]) => (error === undefined ? [] : [[name, error]])),
  );
  const rejects: Outcome[] = [];
  const dropped: DroppedField[] = [];

  /** Parses one endpoint's response. If that fails, the error is recorded, and only that endpoint's fields are lost. */
  function read<T>(name: string, parse: (text: string) => T): T | undefined {
    const text = all[name]?.body;
    try {
      return text === undefined ? undefined : parse(text);
    } catch (error) {
      if (isBug(error)) throw error;
      errors[name] = `Unreadable: ${describe(error).slice(0, 300)}`;
      rejects.push({ reason: `The answer of ${name} is unreadable: ${describe(error).slice(0, 300)}`, payload: text ?? '' });
    }
  }
  const document = <T>(name: string, schema: z.ZodType<T>): T | undefined =>
    read(name, (text) => check(parseBody({ body: Buffer.from(text) }), schema));

  /** Reads an answer that fills optional columns of the status. The status can do without any part of it, or without all of it. */
  const fields = <T>(name: string, schema: z.ZodType<T>): T | undefined =>
    read(name, (text) => {
      const answer = parseBody({ body: Buffer.from(text) });
      if (!lenient) return check(answer, schema);
      const result = readFields(schema, answer, { whole: /^load_average$/ });
      for (const one of result.dropped ?? []) dropped.push({ ...one, field: `${name}.${one.field}` });
      if (!result.error) return result.data;
      const reason = problemsOf(result.error);
      errors[name] = `Unreadable: ${reason}`;
      dropped.push({ field: name, value: answer, reason });
    });

  const system = fields('sysinfo', documents.systemInformation);
  const licence = fields('licence', documents.licence);
  const sync = fields('sync_status', documents.syncStatus);
  const { timeframes = [], ...counters } = document('stats', statistics) ?? {};
  const { samples = [], unreadable = [] } = read('metrics', parseMetrics) ?? {};
  const status = draft(workerStatus, {
    ...sample,
    kind,
    ...readAvailability(all),
    paused: fields('mode', documents.operatingMode)?.paused ?? null,
    load_average: system?.load_average ?? null,
    queue_size: system?.queue_size ?? null,
    max_queue_name: system?.max_queue_name ?? null,
    max_queue_size: system?.max_queue_size ?? null,
    scratch_space: system?.scratch_space ?? null,
    root_space: system?.root_space ?? null,
    licence_status: fields('licence_status', documents.licenceStatus)?.status ?? null,
    licence_type: licence?.licenseType ?? null,
    licence_expires: licence?.expiryDate ?? null,
    rule_set_id: fields('rule_set', documents.ruleSet)?.id ?? null,
    sync_revision: sync?.revision ?? null,
    sync_errors: sync?.rulesets.filter((ruleSet) => ruleSet.errors.length > 0) ?? null,
    errors,
    extra: system ? extraFields(document('sysinfo', anything) ?? null, documents.systemInformation.shape) : null,
  });
  return [
    withDropped(status),
    // An appliance gives the same bad value at every poll, so it is put on record once, and not with each status.
    { sharedBy: workerStatus, dropped },
    ...Object.entries<Json>(counters).flatMap(([name, values]) =>
      timeframes.map((timeframe, index) =>
        draft(workerCounters, {
          ...sample,
          name,
          timeframe,
          ...valueColumns(Array.isArray(values) ? (values[index] ?? null) : values),
        }),
      ),
    ),
    ...samples.map(({ name, labels, value }) => draft(workerMetrics, { ...sample, name, labels, ...valueColumns(value) })),
    // A line's identity leaves out its value, or each new value would be a new dead letter.
    ...unreadable.map((line) => ({
      reason: 'A line of /metrics is not a sample',
      payload: line,
      identity: line.replace(/\s\S*$/, ''),
    })),
    ...rejects,
  ];
}
