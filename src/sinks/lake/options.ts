import { z } from 'zod';
import * as option from '../../core/options.js';

const glueOptions = z.strictObject({
  database: option.text
    .regex(/^[a-z\d_]{1,255}$/, 'must be lower-case letters, digits and _')
    .describe('It is created if need be.'),
  region: option.text.optional().describe("Otherwise S3's."),
  endpoint: option.httpUrl.optional().describe("For an address other than AWS's usual one."),
});

export const lakeOptions = z.strictObject({
  flush_rows: option.integer(1, 1_000_000).default(100_000).describe('Write files once this many events of a kind are waiting.'),
  flush_mb: option.integer(1, 500).default(48).describe('Or once they take this much as JSON.'),
  flush_age: option.duration('10ms', '1h').prefault('60s').describe('Or once the first of them has waited this long.'),
  tables: option.flag.prefault(true).describe('Keep an Iceberg table of each kind under iceberg/.'),
  compact_after: option
    .duration('1s', '30d')
    .prefault('15m')
    .describe('Merge a past date once it has had no new file for this long.'),
  file_mb: option.integer(1, 1000).default(128).describe('The size at which a merge begins another file.'),
  keep_files: option
    .duration('1s', '36500d')
    .optional()
    .describe('Delete the files of lake/ this long after they were merged. Without it, they stay for ever.'),
  glue: glueOptions.optional().describe('Keep the tables in the Glue Data Catalog too, for Athena.'),
});

export type LakeOptions = z.infer<typeof lakeOptions>;
