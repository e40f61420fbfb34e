import { z } from 'zod';
import * as option from '../../core/options.js';
import { awsKeys, BOTH_KEYS, hasBothKeys } from '../aws.js';

export const postgresOptions = z.strictObject({
  url: option
    .secretUrl(/^postgres(ql)?:$/, 'postgres://user:password@host:5432/database')
    .describe(
      'PostgreSQL 15 or later. Beyond loopback it takes TLS: add ?sslrootcert=FILE for a private CA, or ?sslmode=disable.',
    ),
  password: option.secret.optional().describe('In place of one in the url. It needs no percent-encoding.'),
  iam: z
    .strictObject({ region: option.text.describe("The database's region."), ...awsKeys })
    .refine(hasBothKeys, BOTH_KEYS)
    .optional()
    .describe('Log in to RDS with an IAM token, which is made anew for each connection.'),
  max_connections: option.integer(4, 200).default(12).describe('The size of the pool.'),
});

export type PostgresOptions = z.infer<typeof postgresOptions>;
