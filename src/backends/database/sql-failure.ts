import { describe, errorCode, Failure } from '../../core/failure.js';

/** The SQLSTATE classes that mean an outage: a lost connection, a lack of resources, a shutdown, or an I/O error. */
const OUTAGE = /^(08|53|57P|58)/;
const DISK_FULL = '53100';

/** Turns the error with which Postgres or PGlite answered a statement into a retryable `Failure` that keeps the SQLSTATE. */
export function sqlFailure(cause: Error): Failure {
  const nativeCode = errorCode(cause);
  if (!OUTAGE.test(nativeCode)) return new Failure('query_failed', describe(cause), { nativeCode, cause });
  const remedy = nativeCode === DISK_FULL ? "Make room on the database's disk." : undefined;
  return new Failure('unavailable', `Postgres: ${describe(cause)}`, { remedy, nativeCode, cause });
}
