/** Every way in which an operation fails, and whether trying again can help. */
const RETRYABLE = {
  /** Bad arguments or configuration. Exit status 2. */
  usage: false,
  credentials: false,
  forbidden: false,
  certificate: false,
  not_found: false,
  /** The other side understood the request, and will not do it. */
  refused: false,
  quota: false,
  /** Our own limit on the use of quota. */
  over_budget: false,
  too_large: false,
  /** A store cannot hold this record, however often it is offered. */
  unstorable: false,
  lease_lost: false,
  unavailable: true,
  rate_limited: true,
  bad_response: true,
} as const;

export type FailureCode = keyof typeof RETRYABLE;

export interface FailureDetails {
  /** What the user can do about it, as a sentence. */
  remedy?: string;
  /** The HTTP status, when an answer caused the failure. */
  status?: number;
  /** How long the other side asked us to stay away. */
  retryAfterMs?: number;
}

export class Failure extends Error {
  override readonly name = 'Failure';
  readonly retryable: boolean;

  constructor(
    readonly code: FailureCode,
    message: string,
    readonly details: FailureDetails = {},
  ) {
    super(message);
    this.retryable = RETRYABLE[code];
  }
}

export function isFailure(error: unknown, code: FailureCode): error is Failure {
  return error instanceof Failure && error.code === code;
}

/** Errors of unknown origin count as outages: retrying one loses nothing, and giving up might. */
export function isRetryable(error: unknown): boolean {
  return error instanceof Failure ? error.retryable : true;
}

/** The `code` of a system, TLS or SQL error. */
export function errorCode(error: unknown): string {
  const code = (error as { code?: unknown } | undefined)?.code;
  return typeof code === 'string' ? code : '';
}

/** The cause and the remedy, for a person to read. */
export function describe(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(describe).join('; ');
  if (!(error instanceof Error)) return String(error);
  const remedy = error instanceof Failure ? error.details.remedy : undefined;
  return remedy ? `${error.message.replace(/\.$/, '')}. ${remedy}` : error.message || error.name;
}
