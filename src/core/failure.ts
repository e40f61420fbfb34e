import { redact } from './secrets.js';

/** Every code that a `Failure` can have, and whether a retry can help. */
const RETRYABLE = {
  /** The arguments or the configuration are wrong. A command exits with status 2. */
  usage: false,
  credentials: false,
  forbidden: false,
  certificate: false,
  not_found: false,
  /** The other side understood the request, and will not carry it out. */
  refused: false,
  quota: false,
  /** The request would exceed the budget that the config sets on the use of quota. */
  over_budget: false,
  too_large: false,
  /** A store cannot hold this record, however often the write is retried. */
  unstorable: false,
  /** A lake file cannot be read. */
  damaged: false,
  /** The database, the topics and the object store do not belong together. */
  mismatch: false,
  lease_lost: false,
  unavailable: true,
  rate_limited: true,
  /** Our own server turns a reader away to protect the pipeline. The message is fit for the client. */
  overloaded: true,
  /** The database has yet to catch up with the archive, so it is not read. The message is fit for a client. */
  behind: true,
  bad_response: true,
  /** The database is up, and answered a statement with an error. `errorCode` gives the SQLSTATE. */
  query_failed: true,
} as const;

export type FailureCode = keyof typeof RETRYABLE;

export interface FailureDetails {
  /** What the user can do about the failure, as a sentence. */
  remedy?: string;
  /** The HTTP status, if a response caused the failure. */
  status?: number;
  /** How long the other side asked us to wait before the next request. */
  retryAfterMs?: number;
  /** The SQLSTATE of the statement that failed, or the system code of the file operation that failed. */
  nativeCode?: string;
}

/** An expected error: bad input, a refusal or an outage. */
export class Failure extends Error {
  override readonly name = 'Failure';
  readonly retryable: boolean;
  readonly details: FailureDetails;

  /** `cause` becomes the standard `Error.cause`. Secrets are blanked in its message and stack, since callers may print it. */
  constructor(
    readonly code: FailureCode,
    message: string,
    { cause, ...details }: FailureDetails & ErrorOptions = {},
  ) {
    super(message, cause === undefined ? undefined : { cause });
    this.retryable = RETRYABLE[code];
    this.details = details;
    for (const error of causeChain(cause))
      for (const key of ['message', 'stack'] as const) Reflect.set(error, key, redact(String(error[key])));
  }
}

export function isFailure(error: unknown, code: FailureCode): error is Failure {
  return error instanceof Failure && error.code === code;
}

/** Whether the error is one that Node's streams give when their other end goes away in the middle of a message. */
export function isHangUp(error: unknown): boolean {
  return !(error instanceof Failure) && ['ECONNRESET', 'ERR_STREAM_PREMATURE_CLOSE'].includes(errorCode(error));
}

/** Whether the error is an unexpected one: not a `Failure`, an abort, a hang-up, or an error of the operating system. */
export function isBug(error: unknown): error is Error {
  if (!(error instanceof Error) || error instanceof Failure || isHangUp(error)) return false;
  if (error instanceof AggregateError) return error.errors.some(isBug);
  return !['AbortError', 'TimeoutError'].includes(error.name) && !('syscall' in error);
}

/**
 * Whether the error is of a kind that JavaScript throws at faulty code. Network libraries report outages as plain `Error`s, so
 * their wrappers cannot use `isBug`: they let these errors through, and turn all others into a `Failure`.
 */
export function isProgrammingError(error: unknown): error is Error {
  return error instanceof TypeError || error instanceof RangeError || error instanceof ReferenceError;
}

/** Any error that is not a `Failure` is retried, bugs included: a retry loses nothing, and giving up might lose data. */
export function isRetryable(error: unknown): boolean {
  return error instanceof Failure ? error.retryable : true;
}

/** The code of a system, TLS or SQL error, or the `nativeCode` of a `Failure`. It is '' if the error has none. */
export function errorCode(error: unknown): string {
  const code = error instanceof Failure ? error.details.nativeCode : (error as { code?: unknown } | undefined)?.code;
  return typeof code === 'string' ? code : '';
}

/** The error, its cause, the cause of that, and so on. */
export function causeChain(error: unknown): Error[] {
  const chain: Error[] = [];
  for (let next = error; next instanceof Error && !chain.includes(next); next = next.cause) chain.push(next);
  return chain;
}

/** The error's message and remedy. Use `explain` instead where the error may be a bug. */
export function describe(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(describe).join('; ');
  if (!(error instanceof Error)) return String(error);
  const remedy = error instanceof Failure ? error.details.remedy : undefined;
  return remedy ? `${error.message.replace(/\.$/, '')}. ${remedy}` : error.message || error.name;
}

/** Text about any error, for a person or a stored status, with secrets blanked. A bug is called a bug. */
export function explain(error: unknown): string {
  return redact(isBug(error) ? `This is a bug in threatweir: ${error.name}: ${describe(error)}` : describe(error));
}

/** The stack of the error and of each of its causes, with secrets blanked. */
export function stackOf(error: Error): string {
  const stacks = causeChain(error).map(({ stack, name, message }) => stack ?? `${name}: ${message}`);
  return redact(stacks.join('\nCaused by: '));
}
