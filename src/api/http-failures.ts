// Turns failed requests into `Failure`s whose messages say what to fix.
import { describe, errorCode, Failure, isProgrammingError, type FailureCode, type FailureDetails } from '../core/failure.js';
import { redact } from '../core/secrets.js';
import { readTime } from '../core/time.js';
import type { HttpResponse } from './response.js';

export interface Service {
  /** The service's name as the start of a sentence, such as "The cloud". */
  name: string;
  /** The key of the service's section in the config. */
  configKey: string;
  /** What to do about a 401, and about a 403 if that differs. */
  credentialsRemedy: string;
  forbiddenRemedy?: string;
  /** What to do about a 404. Default: check the address and the wire names. */
  notFoundRemedy?: string;
}

/** The start of a body, fit for one line of a log. */
export function excerpt(body: Buffer): string {
  const text = redact(body.toString('utf8', 0, 10_000)).replace(/[\s\p{Cc}]+/gu, ' ');
  return JSON.stringify(text.trim().slice(0, 160));
}

function retryAfterMs({ headers, serviceTime }: HttpResponse): number | undefined {
  const value = String(headers['retry-after'] ?? '').trim();
  if (/^\d+(\.\d+)?$/.test(value)) return Number(value) * 1000;
  const date = readTime(value);
  return date === undefined ? undefined : Math.max(0, date - serviceTime) * 1000;
}

export function statusFailure(service: Service, response: HttpResponse): Failure {
  const { status, body, request } = response;
  const message = `${service.name} answered ${status} to ${request}${body.length > 0 ? `: ${excerpt(body)}` : ''}`;
  const addressRemedy = service.notFoundRemedy ?? `If it should be there, check ${service.configKey}.url and wire_names.`;
  const failure = (code: FailureCode, details?: FailureDetails): Failure => new Failure(code, message, { status, ...details });
  if (status === 401) return failure('credentials', { remedy: service.credentialsRemedy });
  if (status === 403) return failure('forbidden', { remedy: service.forbiddenRemedy ?? service.credentialsRemedy });
  if (status === 404) return failure('not_found', { remedy: addressRemedy });
  if (status === 407) return failure('credentials', { remedy: "Put the proxy's user and password in its address." });
  if (status === 429) return failure('rate_limited', { retryAfterMs: retryAfterMs(response) });
  if (status === 408 || status >= 500) return failure('unavailable', { retryAfterMs: retryAfterMs(response) });
  return failure('refused');
}

/** Turns an error that arose while a request was under way into a `Failure`. A programming error is returned as it is. */
export function translateTransportError({ name, configKey }: Service, origin: string, cause: unknown): Error {
  if (cause instanceof Failure || isProgrammingError(cause)) return cause;
  const message = redact(`${name} at ${origin} cannot be reached: ${describe(cause).trim()}`);
  const failure = (code: FailureCode, remedy: string): Failure => new Failure(code, message, { remedy, cause });
  const code = errorCode(cause);
  if (/ALERT_(CERTIFICATE_REQUIRED|BAD_CERTIFICATE|UNKNOWN_CA)/.test(code))
    return failure('certificate', `It wants a client certificate: set ${configKey}.tls.cert and ${configKey}.tls.key.`);
  if (/CERT|UNABLE_TO_VERIFY/.test(code))
    return failure(
      'certificate',
      `Its certificate is not trusted for this address. For a private CA, name its PEM file in ${configKey}.tls.ca.`,
    );
  // Under TLS 1.3, a server that requires a client certificate may just close the connection.
  const hungUp = origin.startsWith('https:') && ['UND_ERR_SOCKET', 'ECONNRESET'].includes(code);
  const hint = hungUp ? ` If it wants a client certificate, set ${configKey}.tls.cert and ${configKey}.tls.key.` : '';
  return failure('unavailable', `Check ${configKey}.url, the network, and any proxy.${hint}`);
}
