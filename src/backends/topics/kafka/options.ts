import { z } from 'zod';
import { allowCleartext, cleartextRefusal, isLoopback, refuseCleartext } from '../../../core/cleartext.js';
import { isJsonObject } from '../../../core/json.js';
import * as option from '../../../core/options.js';
import { tlsOptions } from '../../../core/tls.js';
import { awsKeys, BOTH_KEYS, hasBothKeys } from '../../aws.js';

const broker = option.text.regex(/^[^\s/,]+:\d{1,5}$/, 'must be host:port');

export const DEFAULT_TOPIC_PREFIX = 'threatweir';

const LOGINS = [
  z.strictObject({
    mechanism: z.enum(['plain', 'scram-sha-256', 'scram-sha-512']),
    username: option.text.describe('The SASL user.'),
    password: option.secret.describe('Its password.'),
  }),
  z.strictObject({
    mechanism: z.literal('oauthbearer'),
    token_url: option.httpUrl.describe(
      "The identity provider's token endpoint. The authorities of kafka.ssl.ca are trusted there too.",
    ),
    client_id: option.text.describe('For the client credentials grant.'),
    client_secret: option.secret.describe('Its secret.'),
    scope: option.text.optional().describe('What the token is asked for.'),
  }),
  z
    .strictObject({ mechanism: z.literal('aws-msk-iam'), region: option.text.describe("The cluster's region."), ...awsKeys })
    .refine(hasBothKeys, BOTH_KEYS),
] as const;

const MECHANISMS = 'must be one of plain, scram-sha-256, scram-sha-512, oauthbearer, aws-msk-iam';

const sasl = z.preprocess(
  (given) =>
    isJsonObject(given) && typeof given.mechanism === 'string' ? { ...given, mechanism: given.mechanism.toLowerCase() } : given,
  z.discriminatedUnion('mechanism', LOGINS, { error: ({ code }) => (code === 'invalid_union' ? MECHANISMS : undefined) }),
);

/** Whether the login goes in clear without leave, so that only brokers on loopback may have it. */
export function needsLoopback(kafka: { sasl?: unknown; ssl: unknown; allow_cleartext: boolean }): boolean {
  return !!kafka.sasl && !kafka.ssl && !kafka.allow_cleartext;
}

export const CLEARTEXT_LOGIN = cleartextRefusal('Set kafka.ssl');

export const kafkaOptions = z
  .strictObject({
    brokers: z
      .preprocess((value) => (typeof value === 'string' ? value.split(/\s*,\s*/) : value), z.array(broker).min(1).max(100))
      .describe('A list of host:port, or one string with commas.'),
    topic_prefix: option.text
      .regex(/^[\w.-]{1,200}$/, 'may hold only letters, digits, dots, dashes and underscores')
      .default(DEFAULT_TOPIC_PREFIX)
      .describe('Begins the name of every topic and consumer group.'),
    partitions: option.integer(1, 1000).default(6).describe('For topics that threatweir creates.'),
    replication_factor: option
      .integer(1, 10)
      .optional()
      .describe('For topics that threatweir creates. Otherwise 3, or less on a cluster that is set up for fewer brokers.'),
    min_insync_replicas: option
      .integer(1, 10)
      .optional()
      .describe('For topics that threatweir creates. Otherwise half of the replication factor, rounded up.'),
    compression: z.enum(['none', 'gzip']).default('none').describe('Of published batches.'),
    ssl: z
      .union([option.flag, tlsOptions], 'must be true, false, or a section with ca, cert and key')
      .default(false)
      .describe('true for TLS with the public authorities, or a section with the keys of cloud.tls.'),
    sasl: sasl.optional().describe('Authentication to the brokers.'),
    allow_cleartext: allowCleartext,
  })
  .refine(
    ({ min_insync_replicas = 1, replication_factor = Infinity }) => min_insync_replicas <= replication_factor,
    'cannot have a min_insync_replicas above its replication_factor',
  )
  .refine((kafka) => !needsLoopback(kafka) || kafka.brokers.every((address) => isLoopback(address.replace(/:\d+$/, ''))), {
    path: ['sasl'],
    error: CLEARTEXT_LOGIN,
  })
  .superRefine(
    refuseCleartext(({ sasl }) => ({ 'sasl.token_url': sasl?.mechanism === 'oauthbearer' ? sasl.token_url : undefined })),
  );

export type KafkaOptions = z.infer<typeof kafkaOptions>;
