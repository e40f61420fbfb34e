import { z } from 'zod';
import * as option from '../../core/options.js';

export const postgresOptions = z.strictObject({
  url: option
    .secretUrl(/^postgres(ql)?:$/, 'postgres://user:password@host:5432/database')
    .describe('PostgreSQL 15 or later. For TLS add ?sslmode=verify-full, and sslrootcert=FILE for a private CA.'),
  max_connections: option.integer(4, 200).default(12).describe('The size of the pool.'),
});

export type PostgresOptions = z.infer<typeof postgresOptions>;
