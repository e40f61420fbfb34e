import { setImmediate } from 'node:timers/promises';
import PQueue from 'p-queue';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { FormData } from 'undici';
import { describe, Failure, isFailure, isRetryable } from '../core/failure.js';
import { stringifyJson } from '../core/json.js';
import type { Log } from '../core/log.js';
import { VERSION } from '../core/package.js';
import { retry } from '../core/retry.js';
import { registerSecret } from '../core/secrets.js';
import { DAY, isoTime, readTime } from '../core/time.js';
import { Connections } from './connections.js';
import { excerpt, statusFailure, translateTransportError, type Service } from './http-failures.js';
import type { ConnectionOptions } from './options.js';
import { readBody, type HttpResponse } from './response.js';
import { localSlots, Throttle, type Slots } from './throttle.js';

export interface HttpRequest {
  /** The group of endpoints whose rate limit and quota the request counts against. */
  group: string;
  method?: 'GET' | 'POST' | 'PUT' | 'DELETE';
  /** The path relative to the service's URL, already percent-encoded. */
  path: string;
  /** What messages call the path, if it may hold a secret. */
  shownPath?: string;
  query?: Record<string, string | number | boolean | undefined>;
  headers?: Record<string, string | undefined>;
  body?: string | FormData;
  /** Statuses besides 2xx that do not count as failures. */
  accept?: number[];
  /** The body of a 2xx response is streamed here, with no size limit, instead of being kept in memory. */
  saveTo?: Writable;
  /** Set this if the request is not idempotent. It is then retried only after a 429. */
  once?: boolean;
  /** How much quota a successful request uses. Default: 1. */
  cost?: number;
  /**
   * Charges a budget before each attempt, or throws. It resolves to a function that refunds the charge, which is called if the
   * service responds with an error.
   */
  meter?: () => Promise<() => Promise<unknown>>;
  /** `retries` and `timeout` override the connection's options. */
  retries?: number;
  timeout?: number;
  signal?: AbortSignal;
}

export const JSON_HEADERS = { 'content-type': 'application/json' };

export function jsonBody(value: unknown): Pick<HttpRequest, 'headers' | 'body'> {
  return { headers: JSON_HEADERS, body: stringifyJson(value) };
}

/**
 * Connects a client to the application's log, metrics and shared rate limits. Without hooks, a client logs nothing, and applies
 * its rate limits only to its own requests.
 */
export interface ClientHooks {
  log?: Log;
  slots?: Slots;
  /** Called after every attempt. `outcome` is the HTTP status, or `error` if there was no complete response. */
  onRequest?: (group: string, outcome: string, seconds: number) => void;
  /** Called for every 200 from the cloud, with the quota that it used. */
  onQuotaSpent?: (group: string, cost: number) => void;
}

export type Secrets = Pick<HttpSettings, 'authorization' | 'tls' | 'proxy'>;

export interface HttpSettings extends ConnectionOptions {
  service: Service;
  /** Gives the secrets for each request, if they can be renewed. */
  secrets?: () => Secrets;
  authorization?: string;
  /** Requests a second, by group. */
  rate_limits?: Record<string, number>;
  /** How many requests may be sent at once, for each group whose limit is counted by the minute. */
  bursts?: Record<string, number>;
  /** The account that the rate limits belong to, since one host may serve several customers. */
  account?: string;
  /** How many redirects of a GET are followed, within the origin. Default: 5. */
  redirects?: number;
}

export function basicAuthorization(username: string, password: string): string {
  return `Basic ${registerSecret(Buffer.from(`${username}:${registerSecret(password)}`).toString('base64'))}`;
}

export function tokenAuthorization(token: string): string {
  return `Token ${registerSecret(token)}`;
}

/** A longer Retry-After fails the request, rather than keeping its caller waiting. */
const MAX_RETRY_AFTER_MS = 120_000;
const MAX_REDIRECTS = 5;

/** The statuses of a redirect. A request that accepts them follows it itself. */
export const REDIRECTS = [301, 302, 303, 307, 308];

/** Each response is read in a turn of the event loop of its own. Eight full pages in a row would keep the sinks and the server waiting. */
const turns = new PQueue({ concurrency: 1 });

/** An HTTP client with retries and rate limits. It sends requests to one origin only, even when it is redirected. */
export class HttpClient {
  private readonly base: URL;
  private readonly connections: Connections;
  private readonly slots: Slots;
  private readonly throttles = new Map<string, Throttle>();
  /** The service's clock minus the monotonic clock, in seconds. A change of this host's time therefore does not affect `now`. */
  private clockOffset = (Date.now() - performance.now()) / 1000;
  hasAnswered = false;

  constructor(
    private readonly settings: HttpSettings,
    private readonly hooks: ClientHooks = {},
  ) {
    this.base = new URL(settings.url);
    this.connections = new Connections(settings);
    this.slots = hooks.slots ?? localSlots();
  }

  /** The service's clock in Unix seconds, from the Date header of its last response. Until then, this host's clock. */
  now(): number {
    return performance.now() / 1000 + this.clockOffset;
  }

  /** `read` must throw a `bad_response` Failure if a 2xx response is not the expected document. The request is then retried. */
  async request<T>(request: HttpRequest, read: (response: HttpResponse) => T | Promise<T>): Promise<T> {
    const { retries = this.settings.retries } = request;
    const throttle = this.throttleOf(request.group);
    const attempt = async (): Promise<T> => {
      await throttle.waitForTurn(request.signal);
      const refund = await request.meter?.();
      const response = await this.sendOnce(request);
      // A 502 or 504 is not refunded, because the service behind the gateway may still have served the request.
      if (response.status >= 400 && ![502, 504].includes(response.status)) await refund?.();
      if (response.status >= 300 && !request.accept?.includes(response.status))
        throw statusFailure(this.settings.service, response);
      await turns.add(() => setImmediate());
      return this.readResponse(response, read);
    };
    return retry(attempt, {
      retries,
      firstDelayMs: this.settings.retry_delay * 1000,
      maxDelayMs: 30_000,
      signal: request.signal,
      shouldRetry: (error) =>
        (request.once ? isFailure(error, 'rate_limited') : isRetryable(error)) &&
        !(error instanceof Failure && (error.details.retryAfterMs ?? 0) > MAX_RETRY_AFTER_MS),
      onRetry: (error, delayMs) => {
        if (isFailure(error, 'rate_limited')) throttle.holdBack(error.details.retryAfterMs ?? 0);
        this.hooks.log?.warn({ error, retry_in_ms: delayMs }, 'A request failed, and will be tried again');
      },
    }).catch((error: unknown) => {
      throw isFailure(error, 'rate_limited') ? this.backOff(throttle, error) : error;
    });
  }

  close(): Promise<void> {
    return this.connections.close();
  }

  private throttleOf(group: string): Throttle {
    const { rate_limits, bursts, account = '' } = this.settings;
    const throttle =
      this.throttles.get(group) ??
      new Throttle(`${account}@${this.base.host}/${group}`, rate_limits?.[group], this.slots, bursts?.[group]);
    this.throttles.set(group, throttle);
    return throttle;
  }

  /** A 429 that outlasts the retries is treated as a spent quota, and pauses the group. Quotas are renewed at 00:00 UTC. */
  private backOff(throttle: Throttle, cause: Failure): Failure {
    const { message, details } = cause;
    const defaultSeconds = Math.min(this.settings.quota_backoff, DAY - (this.now() % DAY));
    const seconds = details.retryAfterMs === undefined ? defaultSeconds : Math.min(DAY, details.retryAfterMs / 1000);
    const failure = new Failure('quota', message, {
      status: 429,
      cause,
      remedy: `The quota seems spent, so nothing more is asked until ${isoTime(Math.ceil(this.now() + seconds))}. Poll less often, or raise the quota.`,
    });
    throttle.holdBack(seconds * 1000, failure);
    return failure;
  }

  private async readResponse<T>(response: HttpResponse, read: (response: HttpResponse) => T | Promise<T>): Promise<T> {
    const { service } = this.settings;
    try {
      return await read(response);
    } catch (error) {
      if (!isFailure(error, 'bad_response')) throw error;
      const found = `${describe(error).slice(0, 200)}; it begins ${excerpt(response.body)}`;
      const problem = `${service.name} answered ${response.request} with something other than the expected document (${found})`;
      throw new Failure('bad_response', problem, {
        remedy: `It may be under maintenance. If this lasts, check ${service.configKey}.url.`,
        cause: error,
      });
    }
  }

  /** Makes one attempt, including its redirects, within the time-out. */
  private async sendOnce(request: HttpRequest): Promise<HttpResponse> {
    const { service, redirects = MAX_REDIRECTS } = this.settings;
    const { timeout = this.settings.timeout } = request;
    const abort = new AbortController();
    const cancel = (): void => abort.abort(request.signal?.reason);
    const timer = setTimeout(
      () => abort.abort(new Error(`no whole answer within ${timeout} s (${service.configKey}.timeout)`)),
      timeout * 1000,
    );
    request.signal?.throwIfAborted();
    request.signal?.addEventListener('abort', cancel);
    const began = performance.now();
    let outcome = 'error';
    try {
      const response = await this.sendAndFollowRedirects(request, this.targetOf(request), abort.signal, redirects);
      outcome = String(response.status);
      this.hooks.log?.debug({ request: response.request, status: response.status, bytes: response.body.length }, 'Request');
      return response;
    } catch (error) {
      throw translateTransportError(service, this.base.origin, error);
    } finally {
      clearTimeout(timer);
      request.signal?.removeEventListener('abort', cancel);
      this.hooks.onRequest?.(request.group, outcome, (performance.now() - began) / 1000);
    }
  }

  private targetOf({ path, query = {} }: HttpRequest): string {
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = new URLSearchParams(given.map(([name, value]): [string, string] => [name, String(value)])).toString();
    return this.base.pathname.replace(/\/+$/, '') + path + (search && `?${search}`);
  }

  private async sendAndFollowRedirects(
    request: HttpRequest,
    target: string,
    signal: AbortSignal,
    redirectsLeft: number,
  ): Promise<HttpResponse> {
    const { service, max_body_mb } = this.settings;
    const secrets = this.settings.secrets?.() ?? this.settings;
    const { authorization } = secrets;
    const { method = 'GET', shownPath = target } = request;
    const shown = `${method} ${shownPath}`;
    const began = performance.now();
    const encoding = request.saveTo ? 'identity' : 'gzip';
    const headers = { authorization, 'accept-encoding': encoding, 'user-agent': `threatweir/${VERSION}`, ...request.headers };
    const options = { origin: this.base.origin, path: target, method, headers, body: request.body, signal };
    const answer = await this.connections.dispatcherFor(secrets).request(options);

    this.hasAnswered = true;
    const date = readTime(answer.headers.date);
    if (date !== undefined) this.clockOffset = date - performance.now() / 1000;
    const serviceTime = this.now() - (performance.now() - began) / 1000;
    if (request.saveTo && answer.statusCode < 300) await pipeline(answer.body, request.saveTo);
    const body = await readBody(answer, max_body_mb * 1e6, () => {
      const remedy = `Raise ${service.configKey}.max_body_mb.`;
      return new Failure('too_large', `${service.name} answered ${shown} with more than ${max_body_mb} MB`, { remedy });
    });

    const { location } = answer.headers;
    if (!REDIRECTS.includes(answer.statusCode) || request.accept?.includes(answer.statusCode) || typeof location !== 'string') {
      return { request: shown, status: answer.statusCode, headers: answer.headers, body, serviceTime };
    }
    const next = URL.parse(location, this.base.origin + target);
    if (!next) throw new Failure('bad_response', `${service.name} redirects ${shown} to an invalid address`);
    if (next.origin !== this.base.origin || method !== 'GET' || redirectsLeft === 0) {
      const problem = `${service.name} redirects ${shown} to ${next.origin}${next.pathname}, which is not followed`;
      throw new Failure('refused', problem, {
        remedy: `Credentials go only to ${service.configKey}.url. If the service has moved, change that.`,
      });
    }
    return this.sendAndFollowRedirects(request, next.pathname + next.search, signal, redirectsLeft - 1);
  }
}
