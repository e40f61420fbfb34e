// How the clients of AWS's services get their credentials.
import { z } from 'zod';
import * as option from '../core/options.js';

export const awsKeys = {
  access_key_id: option.text.optional().describe('Otherwise the usual AWS credential chain is used.'),
  secret_access_key: option.secret.optional().describe('Goes with access_key_id.'),
};

export type AwsKeys = z.infer<z.ZodObject<typeof awsKeys>>;

export const hasBothKeys = ({ access_key_id, secret_access_key }: AwsKeys): boolean => !access_key_id === !secret_access_key;
export const BOTH_KEYS = 'needs both access_key_id and secret_access_key, or neither';

export type AwsCredentials = () => Promise<{ accessKeyId: string; secretAccessKey: string; expiration?: Date }>;

/** Call it before a package of the SDK is used. Those are pinned to releases that support Node 20, and their notice about later ones would break the JSON log. */
export function silenceAwsNotice(): void {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
}

/** The config's keys, if it has any. They count as expired at once, so that the SDK asks again and gets renewed ones. */
export function configuredCredentials(keys: AwsKeys): AwsCredentials | undefined {
  if (!keys.access_key_id) return undefined;
  return () =>
    Promise.resolve({
      accessKeyId: keys.access_key_id ?? '',
      secretAccessKey: keys.secret_access_key ?? '',
      expiration: new Date(),
    });
}
