// Tells a connection to Postgres that can never work from one that is down, and names the remedy.
import { describe, errorCode, Failure, isProgrammingError, type FailureCode } from '../../core/failure.js';

const CREDENTIALS = 'Check the user and password in postgres.url.';
const CLIENT_CERTIFICATE = 'Check the client certificate: sslcert=FILE and sslkey=FILE in postgres.url.';

/**
 * The first pattern that matches "CODE message" decides. The code is a SQLSTATE or Node's, and is empty in pg's own errors.
 * PgBouncer gives all its errors the SQLSTATE 08P01, so only their words tell them apart.
 */
const REFUSALS: [RegExp, FailureCode, string][] = [
  [/^ERR_TLS_CERT_ALTNAME_INVALID/, 'certificate', "In postgres.url, use a host name that the server's certificate lists."],
  [/^CERT_(HAS_EXPIRED|NOT_YET_VALID)/, 'certificate', "Renew the server's certificate, or correct this machine's clock."],
  [/^ERR_OSSL_|^ERR_SSL_\w*ALERT_\w*(CERTIFICATE|UNKNOWN_CA)|^28000 .*certificate/, 'certificate', CLIENT_CERTIFICATE],
  [
    /^\w*(CERT|UNABLE_TO_|INVALID_CA|INVALID_PURPOSE|PATH_LENGTH)/,
    'certificate',
    "The server's certificate is not trusted. Add sslrootcert=FILE to postgres.url, naming the PEM file of its authority.",
  ],
  [
    /^ The server does not support SSL/,
    'certificate',
    'Turn on TLS on the server, or set sslmode=disable in postgres.url to send the login and the data in clear.',
  ],
  [
    /^ERR_SSL_\w*(PROTOCOL|HANDSHAKE_FAILURE|WRONG_VERSION|TOO_SMALL)|^EPROTO /,
    'certificate',
    'No TLS connection could be agreed. The server must offer TLS 1.2 or later; if it wants a client certificate, ' +
      'add sslcert=FILE and sslkey=FILE to postgres.url.',
  ],
  [
    /^28000 .*(no encryption|SSL off)|^08P01 SSL required/,
    'credentials',
    'If the server takes only TLS, add sslmode=verify-full to postgres.url. Otherwise allow this host and user in pg_hba.conf.',
  ],
  [
    /^28.*PAM authentication/,
    'credentials',
    'Check postgres.iam, that the user has the role rds_iam, and that the policy allows rds-db:connect.',
  ],
  [/^28|^08P01 .*(authentication failed|no such user)|^ SASL: .*password must be/, 'credentials', CREDENTIALS],
  [/^3D000|^08P01 no such database/, 'not_found', 'Create the database, or correct postgres.url.'],
  [/^08P01 .*statement pooling/, 'refused', "Set PgBouncer's pool_mode to transaction or session."],
  [/^08P01 unsupported startup parameter/, 'refused', 'PgBouncer does not pass it on: remove it from postgres.url.'],
];

/** Turns the error of a connection into a `Failure`. It has no SQLSTATE, which a sink might blame on its rows. */
export function throwConnectionFailure(cause: unknown): never {
  if (isProgrammingError(cause) || cause instanceof Failure) throw cause;
  const [, code = 'unavailable', remedy = 'Check postgres.url, and that the server is up.'] =
    REFUSALS.find(([pattern]) => pattern.test(`${errorCode(cause)} ${describe(cause)}`)) ?? [];
  throw new Failure(code, `Postgres: ${describe(cause).trim()}`, { remedy, cause });
}
