// Schemas of the responses of the cloud's URL APIs. Nearly every field may be absent.
import { z } from 'zod';
import { isJsonObject } from '../../core/json.js';
import * as wire from '../wire.js';

const text = wire.optional(wire.text);
const integer = wire.optional(wire.integer);
const time = wire.optional(wire.time);
const texts = wire.list(wire.text);
const counts = wire.section(z.record(z.string(), wire.integer));

/**
 * The schema of one page. In XML an empty last page is an empty envelope. An object that has fields, but none of the expected
 * ones, is not a page.
 */
function paged<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.infer<z.ZodObject<Shape>> & { next_page: string | null }> {
  const fields = { ...shape, next_page: text };
  const isPage = (value: unknown): boolean =>
    value === '' ||
    (isJsonObject(value) && (Object.keys(value).length === 0 || Object.keys(fields).some((name) => name in value)));
  return z.custom(isPage, 'is not a page').pipe(wire.section(z.object(fields))) as never;
}

export const notificationPage = paged({ urls: wire.items });
export type NotificationPage = z.infer<typeof notificationPage>;

export const notification = z.object({
  url: wire.text.refine((url) => url !== '', 'is empty'),
  final_url: text,
  availability_status: text,
  analysis_id: wire.text,
  analysis_time: wire.time,
});
export type Notification = z.infer<typeof notification>;

const analysis = z.looseObject({
  analysis_id: text,
  analysis_time: time,
  http_response_code: integer,
  availability_status: text,
  domain: text,
  final_url: text,
  serving_ip_address: text,
  redirection_count: integer,
  redirection_chain: wire.items,
});

const sandboxRun = z.looseObject({
  analysis_id: text,
  analysis_time: time,
  classification: text,
  risk_score: integer,
  threat_type: texts,
});

const sandboxRuns = z.object({ analysis_history: wire.list(sandboxRun), last_analysis: wire.optional(sandboxRun) });

/** The vendor's documentation shows a single record where the service gives a history, so both forms are read. */
const sandbox = z.preprocess((value) => {
  if (Array.isArray(value)) return { analysis_history: value };
  return isJsonObject(value) && 'analysis_id' in value ? { last_analysis: value } : value;
}, wire.section(sandboxRuns));

const reputation = z.looseObject({ source: text, detection: text, categories: texts, update_time: time, detect_time: time });

export const urlReport = z.object({
  requested_url: text,
  sha1: text,
  base64: text,
  classification: text,
  reason: text,
  threat_level: integer,
  threat_name: text,
  categories: texts,
  first_seen: time,
  last_seen: time,
  analysis: wire.section(
    z.object({
      first_analysis: time,
      analysis_count: integer,
      last_analysis: wire.optional(analysis),
      analysis_history: wire.list(analysis),
      statistics: counts,
    }),
  ),
  dynamic_analysis: sandbox.prefault({}),
  third_party_reputations: wire.section(z.object({ sources: wire.list(reputation), statistics: counts })),
});

/** A report is matched to its request by this field. */
export const NEEDED_IN_REPORT = /^requested_url$/;

export type UrlReportDocument = z.infer<typeof urlReport>;

export const bulkReports = z
  .custom((value) => isJsonObject(value) && 'entries' in value, 'has no entries')
  .pipe(z.object({ entries: wire.items }));

export const filesPage = paged({ requested_url: text, files: wire.items });
export type FilesPage = z.infer<typeof filesPage>;

export const downloadedFile = z.object({
  sha1: wire.sha1,
  sha256: wire.optional(wire.sha256),
  md5: wire.optional(wire.md5),
  classification: text,
  threat_name: text,
  threat_level: integer,
  trust_factor: integer,
  malware_type: text,
  malware_family: text,
  platform: text,
  subplatform: text,
  sample_size: integer,
  sample_type: text,
  sample_available: wire.optional(wire.boolean),
  first_download: time,
  last_download: time,
  first_seen: time,
  last_seen: time,
});
export type DownloadedFile = z.infer<typeof downloadedFile>;
