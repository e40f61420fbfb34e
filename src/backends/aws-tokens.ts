// The short-lived tokens with which RDS and MSK take an IAM identity. Each is a signed address, made without a request.
import { describe, Failure, isProgrammingError } from '../core/failure.js';
import { lazy } from '../core/lazy.js';
import { configuredCredentials, silenceAwsNotice, type AwsCredentials, type AwsKeys } from './aws.js';

/** One chain serves the process, because it keeps a role's credentials until they are about to expire. */
const usualChain = lazy(async () => {
  const { fromNodeProviderChain } = await import('@aws-sdk/credential-providers');
  // The SDK would name each session of a web identity after the time, and Kafka ends a connection whose principal changes.
  return fromNodeProviderChain({ roleSessionName: process.env.AWS_ROLE_SESSION_NAME || 'threatweir' });
});

async function signed(keys: AwsKeys, configKey: string, sign: (credentials: AwsCredentials) => Promise<string>): Promise<string> {
  silenceAwsNotice();
  return sign(configuredCredentials(keys) ?? (await usualChain())).catch((cause: unknown) => {
    if (isProgrammingError(cause)) throw cause;
    // The chain may only have failed to reach STS, so this is retried like an outage.
    throw new Failure('unavailable', `No IAM token could be made: ${describe(cause)}`, {
      remedy: `Give the process an AWS role, or put keys in ${configKey}.`,
      cause,
    });
  });
}

export function rdsToken(
  iam: AwsKeys & { region: string },
  login: { hostname: string; port: number; username: string },
): Promise<string> {
  return signed(iam, 'postgres.iam', async (credentials) => {
    const { Signer } = await import('@aws-sdk/rds-signer');
    return new Signer({ ...login, region: iam.region, credentials }).getAuthToken();
  });
}

export function mskToken(iam: AwsKeys & { region: string }): Promise<string> {
  return signed(iam, 'kafka.sasl', async (awsCredentialsProvider) => {
    const { generateAuthTokenFromCredentialsProvider } = await import('aws-msk-iam-sasl-signer-js');
    // The signer would shorten the token's life to that of the credentials, and configured keys have none left.
    const provider: AwsCredentials = async () => ({
      ...(await awsCredentialsProvider()),
      ...(iam.access_key_id && { expiration: undefined }),
    });
    return (await generateAuthTokenFromCredentialsProvider({ region: iam.region, awsCredentialsProvider: provider })).token;
  });
}
