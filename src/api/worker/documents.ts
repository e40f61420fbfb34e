// Schemas of a Worker's responses. Nearly every field is missing in some release or report type.
import { z } from 'zod';
import type { Json } from '../../core/json.js';
import * as wire from '../wire.js';

const { anything } = wire;
const optionalText = wire.optional(wire.text);
const optionalInteger = wire.optional(wire.integer);

export const taskListEntry = z.object({
  task_id: wire.integer,
  submitted: wire.time,
  processed: wire.optional(wire.time),
  worker_hostname: optionalText,
});
export type TaskListEntry = z.infer<typeof taskListEntry>;

export const taskInformation = taskListEntry.extend({
  worker_ip: wire.optional(anything),
  worker_address: wire.optional(anything),
  direct_sender: optionalText,
  forwarded_for: wire.optional(anything),
  file_link: optionalText,
  custom_data: anything.optional(),
  deep_cloud_analysis: wire.optional(anything),
  /** The submitted file first, then what was unpacked from it. Read each with `fileReport`. */
  tc_report: z
    .union(
      [z.array(anything), z.record(z.string(), anything).transform((file): Json[] => [file])],
      'must be a list, an object or null',
    )
    .nullish(),
});
export type TaskInformation = z.infer<typeof taskInformation>;

const finding = z.object({
  /** 0 unknown, 1 goodware, 2 suspicious, 3 malicious; or a label. */
  classification: optionalText,
  result: optionalText,
  factor: optionalInteger,
  rca_factor: optionalInteger,
});
const scanResult = finding.extend({ ignored: wire.optional(wire.boolean) });

export const fileReport = z.object({
  index: optionalInteger,
  parent: optionalInteger.catch(null),
  info: z.object({
    file: z.object({
      file_name: optionalText,
      file_path: optionalText,
      file_type: optionalText,
      file_subtype: optionalText,
      size: optionalInteger,
      entropy: wire.optional(wire.number).catch(null),
      hashes: wire.list(z.object({ name: wire.text, value: optionalText })),
    }),
  }),
  classification: wire.optional(finding.extend({ propagated: wire.optional(wire.boolean), scan_results: wire.list(scanResult) })),
});
export type FileReport = z.infer<typeof fileReport>;

export const submission = z.looseObject({ task_url: z.string() });
export type Submission = z.infer<typeof submission>;

export const systemInformation = z.object({
  load_average: wire.list(wire.number),
  queue_size: optionalInteger,
  max_queue_name: optionalText,
  max_queue_size: optionalInteger,
  scratch_space: wire.optional(wire.number),
  root_space: wire.optional(wire.number),
});
export type SystemInformation = z.infer<typeof systemInformation>;

export const operatingMode = z.object({ paused: wire.boolean });

/** Every other field is a counter, with one value for each of the `timeframes`. */
export const statistics = z.object({ timeframes: z.array(wire.text).min(1).max(100) }).catchall(anything);
export type Statistics = z.infer<typeof statistics>;

export const licenceStatus = z.object({ status: wire.text });

export const licence = z.looseObject({
  licenseType: optionalText,
  expiryDate: wire.optional(wire.time),
  machineId: optionalText,
  status: optionalText,
});
export type Licence = z.infer<typeof licence>;

export const ruleSet = z.object({ id: wire.text });

export const syncStatus = z.object({
  revision: optionalInteger,
  rulesets: wire.list(z.object({ key: optionalText, revision: optionalInteger, hash: optionalText, errors: wire.items })),
});
export type SyncStatus = z.infer<typeof syncStatus>;

export type Availability = 'available' | 'paused' | 'quota' | 'unhealthy' | 'unreachable';

/** Reads the answer of the availability check. */
export function availabilityOf(status: number, body: string): Availability {
  if (status < 300) return 'available';
  if (/quota/i.test(body)) return 'quota';
  return /paused/i.test(body) ? 'paused' : 'unhealthy';
}
