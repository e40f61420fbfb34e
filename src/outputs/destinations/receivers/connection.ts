import type { z } from 'zod';
import { statusFailure, type Service } from '../../../api/http-failures.js';
import { HttpClient, type ClientHooks, type HttpRequest, type Secrets } from '../../../api/http.js';
import { connectionOptions } from '../../../api/options.js';
import type { HttpResponse } from '../../../api/response.js';
import type { Destination } from '../../../config/destinations.js';
import { Failure } from '../../../core/failure.js';

interface Endpoint {
  url: string;
  /** The config keys to check if the receiver does not accept the credentials. */
  credentials: string;
  /** The rights that the credentials need. */
  rights: string;
  authorization?: () => string | undefined;
  /** The receiver's own limit, in requests a second. */
  perSecond?: number;
  /** Destinations of one account share the rate limit. Default: the destination's name. */
  account?: string;
}

const GROUP = 'destinations';

/** The statuses whose bodies may say which message is at fault, or how long to wait. */
const READ_STATUSES = [400, 413, 422, 429];

/** The HTTP connection to a destination. It does not retry, and follows no redirect. */
export class Connection {
  private readonly service: Service;
  private readonly http: HttpClient;

  constructor(destination: Destination, endpoint: Endpoint, hooks: ClientHooks) {
    const { name, timeout, rate_limit } = destination;
    const { url, credentials, rights, authorization, account = name } = endpoint;
    const configKey = `destinations[${name}]`;
    this.service = {
      name: `The destination ${name}`,
      configKey,
      credentialsRemedy: `Check ${credentials} of ${configKey}.`,
      forbiddenRemedy: `Check ${credentials} of ${configKey}, and that it has ${rights}.`,
      notFoundRemedy: `Check the address in ${configKey}.`,
    };
    const perSecond = Math.min(rate_limit ?? Infinity, endpoint.perSecond ?? Infinity);
    const rate_limits = perSecond < Infinity ? { [GROUP]: perSecond } : undefined;
    const usual = connectionOptions.parse({ url, retries: 0 });
    const secrets = (): Secrets => ({ tls: destination.tls, proxy: destination.proxy, authorization: authorization?.() });
    const settings = { ...usual, ...secrets(), timeout, service: this.service, secrets, rate_limits, account, redirects: 0 };
    this.http = new HttpClient(settings, hooks);
  }

  /** Resolves to a response whose status is 2xx, one of `READ_STATUSES`, or in `accept`. */
  request({ accept = [], ...request }: Omit<HttpRequest, 'group'>): Promise<HttpResponse> {
    return this.http.request(
      { group: GROUP, method: 'POST', ...request, accept: [...READ_STATUSES, ...accept] },
      (answer) => answer,
    );
  }

  /** The error for a response that is not as the protocol has it. */
  failure(response: HttpResponse): Failure {
    if (response.status >= 300) return statusFailure(this.service, response);
    const { message } = statusFailure(this.service, response);
    return new Failure('bad_response', `${message}, which is not the expected answer`, { remedy: this.service.notFoundRemedy });
  }

  /** The body of a response whose status is 2xx or in `accept`. Throws for any other, and if the body does not fit `schema`. */
  read<T>(response: HttpResponse, schema: z.ZodType<T>, accept: number[] = []): T {
    const isAccepted = response.status < 300 || accept.includes(response.status);
    const { data } = schema.safeParse(isAccepted ? jsonOf(response) : undefined);
    if (data === undefined) throw this.failure(response);
    return data;
  }

  close(): Promise<void> {
    return this.http.close();
  }
}

function jsonOf({ body }: HttpResponse): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    return undefined;
  }
}
