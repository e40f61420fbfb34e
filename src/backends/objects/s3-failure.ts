// Tells an outage of the object store from a refusal that no retry will change.
import { S3ServiceException } from '@aws-sdk/client-s3';
import { describe, Failure, isProgrammingError, type FailureCode } from '../../core/failure.js';

/** The status of the response behind an error. A gateway's error page has one too, though the SDK cannot parse it. */
export function statusOf(error: unknown): number | undefined {
  const { $metadata, $response } = (error ?? {}) as {
    $metadata?: { httpStatusCode?: number };
    $response?: { statusCode?: number };
  };
  return $metadata?.httpStatusCode ?? $response?.statusCode;
}

/** The first rule that matches the HTTP status and the store's error code, such as "403 AccessDenied", decides. */
const RULES: [RegExp, FailureCode, string][] = [
  [/NoSuchBucket/, 'not_found', 'Create the bucket, or correct s3.bucket.'],
  [/InvalidObjectState/, 'refused', 'The object is in Glacier or an archive tier. Restore it with `aws s3api restore-object`.'],
  [/^412/, 'refused', 'The object changed while it was read. Try again.'],
  // The SDK learns the store's time from this refusal, so a retry succeeds.
  [/RequestTimeTooSkewed/, 'unavailable', "Set this host's clock."],
  [/ExpiredToken|TokenRefreshRequired/, 'unavailable', 'Renew the AWS credentials, unless their provider does so by itself.'],
  [
    /BadDigest|IncompleteBody|SHA256Mismatch/,
    'bad_response',
    'The upload was damaged on the way. Check the network and any proxy.',
  ],
  [/^429|SlowDown|Throttl|ConditionalRequestConflict|OperationAborted/, 'unavailable', 'The store is busy.'],
  [/^(408|499)|RequestTimeout/, 'unavailable', 'Check the network, and that the store is up.'],
  [/KMS\.(?!.*(Internal|Unavailable|Timeout))/, 'refused', 'Check s3.kms_key_id, and that these credentials may use the key.'],
  [
    /^40[13]|InvalidToken|CredentialsProviderError/,
    'credentials',
    'Give AWS credentials that may list the bucket, and get, put and delete its objects.',
  ],
  [/^30[17]|AuthorizationHeaderMalformed|LocationConstraint/, 'refused', "Set s3.region to the bucket's region."],
  [/^413|EntityTooLarge|Quota/, 'refused', 'Raise the limit on size in the store, or in the proxy in front of it.'],
  [/^501/, 'refused', 'The store must support If-None-Match on writes, and any encryption that the config asks for.'],
  [
    /^4(?!.*KMS)/,
    'refused',
    "The store refuses this request. Check s3.endpoint, s3.force_path_style, the encryption settings and the bucket's policy.",
  ],
];

/** Turns an error from the SDK into a `Failure`. A bug is returned as it was thrown. */
export function translateS3Error(cause: unknown, bucket: string): Error {
  // An error with a `$response` arose while the SDK read the store's response, so the store is at fault.
  if (isProgrammingError(cause) && !('$response' in cause)) return cause;
  const status = statusOf(cause);
  const name = cause instanceof Error ? cause.name : '';
  const [, code = 'unavailable', remedy = 'Check s3.endpoint and s3.region, and that the store is up.'] =
    RULES.find(([pattern]) => pattern.test(`${status ?? ''} ${name}`)) ?? [];
  const answer = cause instanceof S3ServiceException ? `${name}: ${describe(cause)}` : 'with a body that is no S3 error';
  const problem = status && status >= 300 ? `HTTP ${status} ${answer}` : describe(cause);
  return new Failure(code, `S3 bucket ${bucket}: ${problem}`, { remedy, cause });
}
