import { boolean, double, integer, json, optional, text, time } from './columns.js';
import { defineKind, type EventOf } from './kind.js';

const sample = { worker: text, sampled_at: time };

/** `value_text` is the value as it was written. `value` is null unless that is a finite number. */
const valueColumns = { value: optional(double), value_text: text };

const retention = { column: 'observed_at', source: 'worker_telemetry' };

const appliance = (row: { worker: string }): string => row.worker;

/** The state of an appliance at one poll. */
export const workerStatus = defineKind({
  name: 'worker_status',
  columns: {
    ...sample,
    kind: text,
    /** available, paused, quota, unhealthy or unreachable; or unknown, if the appliance responds but does not give its state. */
    availability: text,
    reason: optional(text),
    paused: optional(boolean),
    load_average: optional(json),
    queue_size: optional(integer),
    max_queue_name: optional(text),
    max_queue_size: optional(integer),
    scratch_space: optional(double),
    root_space: optional(double),
    licence_status: optional(text),
    licence_type: optional(text),
    licence_expires: optional(time),
    rule_set_id: optional(text),
    sync_revision: optional(integer),
    sync_errors: optional(json),
    /** Why an endpoint could not be read, by endpoint. */
    errors: json,
    extra: optional(json),
  },
  identity: (row) => [row.worker, row.sampled_at],
  identityTime: 'sampled_at',
  key: appliance,
  retention,
});

/** One counter of a Worker's statistics, over one window. */
export const workerCounters = defineKind({
  name: 'worker_counters',
  columns: { ...sample, name: text, timeframe: text, ...valueColumns },
  identity: (row) => [row.worker, row.sampled_at, row.name, row.timeframe],
  identityTime: 'sampled_at',
  key: appliance,
  retention,
});

/** One sample of an appliance's /metrics. */
export const workerMetrics = defineKind({
  name: 'worker_metrics',
  columns: { ...sample, name: text, labels: json, ...valueColumns },
  identity: (row) => [row.worker, row.sampled_at, row.name, JSON.stringify(row.labels)],
  identityTime: 'sampled_at',
  key: appliance,
  retention,
});

export type WorkerStatus = EventOf<typeof workerStatus>;
export type WorkerCounter = EventOf<typeof workerCounters>;
export type WorkerMetric = EventOf<typeof workerMetrics>;
