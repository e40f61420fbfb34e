import { openAsBlob } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename } from 'node:path';
import type { FormData } from 'undici';
import { z } from 'zod';
import { cleartextRefusal, exposingKeys } from '../../core/cleartext.js';
import { mapConcurrently } from '../../core/collections.js';
import { describe, Failure } from '../../core/failure.js';
import { isJsonObject, stringifyJson, type Json, type JsonObject } from '../../core/json.js';
import { sleep } from '../../core/retry.js';
import { registerSecret } from '../../core/secrets.js';
import { HOUR } from '../../core/time.js';
import type { Appliance, ApplianceRequest } from './appliance.js';
import type { Answer } from '../document.js';
import { jsonBody } from '../http.js';
import { checkReport, type ReportFacts } from './report-check.js';
import * as wire from '../wire.js';
import { submission, type Submission } from './documents.js';
import { labelForms, writtenLabel } from './labels.js';
import { aliasesOf } from './options.js';

export type TaskId = number | bigint | string;

export interface SubmissionOptions {
  /** Data that the Worker returns unchanged in the report. */
  custom_data?: Json;
  /** How to process the file: passwords, callback, deep cloud analysis. */
  user_data?: JsonObject;
  /** A label by which the task list can be filtered. */
  label?: string;
}

export interface ReportOptions {
  report_type?: string;
  view?: string;
  top_container_only?: boolean;
  malicious_only?: boolean;
  include_fields?: string[];
  exclude_fields?: string[];
  /** Deprecated by the vendor. */
  full?: boolean;
  /** Deprecated by the vendor. */
  v13?: boolean;
}

export interface TaskFilter {
  label?: string;
  /** In seconds. */
  olderThan?: number;
}

const BASE = '/api/{word}/v1';

/** The time-out, in seconds, of a request that transfers a file or waits for one to be processed. */
export const TRANSFER_TIMEOUT = 2 * HOUR;

const taskPath = (id: TaskId): string => `${BASE}/task/${encodeURIComponent(String(id))}`;

function reportQuery(options: ReportOptions): ApplianceRequest['query'] {
  const { report_type, view, top_container_only, malicious_only, include_fields, exclude_fields, full, v13 } = options;
  const list = (fields?: string[]): string | undefined => fields && JSON.stringify(fields);
  const bit = (flag?: boolean): number | undefined => (flag === undefined ? undefined : Number(flag));
  const selection = { include_fields: list(include_fields), exclude_fields: list(exclude_fields) };
  return { report_type, view, top_container_only, malicious_only, ...selection, full: bit(full), v13: bit(v13) };
}

/** The Worker takes `custom_data` and `user_data` as strings that hold JSON. */
function dataFields({ custom_data, user_data }: SubmissionOptions): Record<string, string> {
  const given = Object.entries({ custom_data, user_data }).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.map(([name, value]) => [name, stringifyJson(value)]));
}

/** A form whose file is streamed from the disk. */
export async function fileForm(path: string, fields: Record<string, string> = {}): Promise<FormData> {
  const { FormData } = await import('undici');
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.set(name, value);
  try {
    if (!(await stat(path)).isFile()) throw new Error('it is not a regular file');
    form.set('file', await openAsBlob(path), basename(path));
  } catch (error) {
    throw new Failure('usage', `${path} cannot be sent: ${describe(error)}`, { cause: error });
  }
  return form;
}

/** Submissions and tasks. A submission that fails is not sent again, since the first try may have made a task. */
export class WorkerTasksApi {
  constructor(private readonly appliance: Appliance) {}

  async submitFile(path: string, options: SubmissionOptions = {}): Promise<Submission> {
    return this.submit({ path: `${BASE}/upload`, body: await fileForm(path, dataFields(options)) }, options, submission);
  }

  /** Resolves, once the file is processed, to its task's information. */
  async submitFileAndWait(path: string, options: SubmissionOptions & ReportOptions = {}): Promise<Json> {
    const request = { path: `${BASE}/upload/sync`, query: reportQuery(options), body: await fileForm(path, dataFields(options)) };
    return this.submit(request, options, wire.anything);
  }

  /** `hash` is checked against the download, and `headers` are sent with the request for it. */
  submitUrl(
    url: string,
    options: SubmissionOptions & { hash?: string; headers?: Record<string, string> } = {},
  ): Promise<Submission> {
    const { hash, headers } = options;
    Object.values(headers ?? {}).forEach(registerSecret);
    const body = jsonBody({ url, hash, custom_authorization_header: headers, ...dataFields(options) });
    const hasLogin = Object.keys(headers ?? {}).length > 0 || !!URL.parse(url)?.username;
    return this.submit({ path: `${BASE}/submit-url`, ...body }, options, submission, hasLogin);
  }

  submitImage(
    image: string,
    options: SubmissionOptions & { platform?: string; registry?: { username: string; secret: string } } = {},
  ): Promise<Submission> {
    const { platform, registry } = options;
    const credential_helper_authentication = registry && { Username: registry.username, Secret: registerSecret(registry.secret) };
    const body = jsonBody({ image, image_platform: platform, credential_helper_authentication, ...dataFields(options) });
    return this.submit({ path: `${BASE}/submit-container-image`, ...body }, options, submission, !!registry);
  }

  /** Lists the tasks, each once. The entries are not validated: read each with `taskListEntry`. */
  async list(filter: TaskFilter = {}, signal?: AbortSignal): Promise<Answer<Json[]>> {
    const answers = await this.listings(filter, signal);
    const identityOf = (entry: Json): string => stringifyJson((isJsonObject(entry) ? entry.task_id : null) ?? entry);
    return answers.reduce((merged, next) => {
      const known = new Set(merged.document.map(identityOf));
      const document = [...merged.document, ...next.document.filter((entry) => !known.has(identityOf(entry)))];
      return { ...merged, document, body: Buffer.from(stringifyJson(document)) };
    });
  }

  /** The Worker's own answers that `list` merges: one for each form of the label. A task may be in more than one. */
  listings({ label, olderThan }: TaskFilter, signal?: AbortSignal): Promise<Answer<Json[]>[]> {
    const tokens = label === undefined ? [undefined] : labelForms(label, this.appliance.wireNames);
    return mapConcurrently(tokens, 1, (token) =>
      this.appliance.call(
        { api: 'tasks', path: `${BASE}/task`, query: { token, age: olderThan }, signal },
        z.array(wire.anything),
      ),
    );
  }

  /** The task's information is in `body`, as JSON that may be very large: read it with `taskInformation`. */
  get(id: TaskId, options: ReportOptions = {}, signal?: AbortSignal): Promise<Answer<ReportFacts>> {
    const request = { api: 'tasks', path: taskPath(id), query: reportQuery(options), signal } as const;
    return this.appliance.send(request, async (response) => ({ ...response, document: await checkReport(response.body) }));
  }

  /** Polls until the task has its report, for at most `limit` seconds. */
  async waitFor(id: TaskId, limit: number, options: ReportOptions = {}): Promise<Answer<ReportFacts>> {
    const deadline = performance.now() + limit * 1000;
    for (let delayMs = 250; ; delayMs = Math.min(5000, delayMs * 1.5)) {
      const answer = await this.get(id, options);
      if (answer.document.report !== 'pending') return answer;
      if (performance.now() > deadline) {
        throw new Failure('unavailable', `Task ${id} on ${this.appliance.name} has no report after ${limit} s`, {
          remedy: 'It is still queued: get it later.',
        });
      }
      await sleep(delayMs);
    }
  }

  delete(id: TaskId, signal?: AbortSignal): Promise<void> {
    return this.appliance.command({ api: 'tasks', method: 'DELETE', path: taskPath(id), signal });
  }

  /** Deletes the tasks that are older than `seconds`. Zero deletes every task. */
  deleteOlderThan(seconds: number): Promise<void> {
    return this.appliance.command({ api: 'tasks', method: 'DELETE', path: `${BASE}/task`, query: { age: seconds }, once: true });
  }

  private async submit<T>(
    request: Omit<ApplianceRequest, 'api'>,
    { label, user_data }: SubmissionOptions,
    schema: z.ZodType<T>,
    hasLogin = false,
  ): Promise<T> {
    const { name, options, wireNames } = this.appliance;
    // The config's check lets a Worker without a token have any address. `user_data` may hold the passwords of an archive.
    if ((hasLogin || user_data) && exposingKeys(options, { url: options.url }).length > 0)
      throw new Failure('usage', `workers[${name}]: this submission ${cleartextRefusal()}`);
    const headers = { ...request.headers, [wireNames.task_label_header]: label && writtenLabel(label, wireNames) };
    const post = { ...request, api: 'tasks', method: 'POST', headers, once: true, timeout: TRANSFER_TIMEOUT } as const;
    try {
      return (await this.appliance.call(post, schema)).document;
    } catch (error) {
      if (!(error instanceof Failure) || !error.retryable) throw error;
      const remedy = 'It was not sent again, because it may have made a task: look at the task list first.';
      throw new Failure(error.code, describe(error), { ...error.details, remedy, cause: error });
    }
  }
}

/**
 * Finds the configured Worker and the task id that a submission's link names. The link itself is never requested, so no token is
 * sent to an address that is not configured.
 */
export function locateTask(
  { task_url }: Submission,
  submittedTo: Appliance,
  fleet: Appliance[],
): { worker: Appliance; id: string } {
  const link = URL.parse(task_url, submittedTo.options.url);
  const workers = [submittedTo, ...fleet].filter(({ options }) => options.kind === 'worker');
  // A link with an explicit port must match a Worker's origin exactly, and is not matched by host name.
  const byName = link?.port ? [] : workers.filter(({ options }) => aliasesOf(options).includes(link?.hostname ?? ''));
  const worker =
    workers.find(({ options }) => new URL(options.url).origin === link?.origin) ??
    (new Set(byName).size === 1 ? byName[0] : undefined);
  const id = /\/(\d+)\/?$/.exec(link?.pathname ?? '')?.[1];
  if (worker && id) return { worker, id };
  const problem = `The task was made, but ${JSON.stringify(task_url.slice(0, 300))} is not a task on a configured Worker`;
  throw new Failure('refused', problem, {
    remedy: 'Add that Worker to workers, or give it that hostname, and use `threatweir worker tasks get`.',
  });
}
