import { z } from 'zod';
import * as option from '../../core/options.js';
import { awsKeys, BOTH_KEYS, hasBothKeys } from '../aws.js';

export const s3Options = z
  .strictObject({
    bucket: option.text.regex(/^[^/\s]+$/, 'must be the name alone, without s3:// or a path').describe('It must exist.'),
    prefix: z
      .string()
      .max(512)
      .default('')
      .transform((prefix) => prefix.replace(/^\/+/, '').replace(/([^/])\/*$/, '$1/'))
      .describe('The folder that holds raw/ and lake/.'),
    region: option.text.optional().describe("Otherwise AWS_REGION, or us-east-1. AWS redirects to the bucket's own."),
    endpoint: option.httpUrl.optional().describe('For a store other than AWS.'),
    force_path_style: option.flag.prefault(false).describe('Put the bucket in the path, as MinIO wants.'),
    ...awsKeys,
    server_side_encryption: z
      .enum(['AES256', 'aws:kms', 'aws:kms:dsse'])
      .optional()
      .describe("Otherwise the bucket's own default."),
    kms_key_id: option.text.optional().describe('The KMS key. It implies aws:kms.'),
  })
  .refine(hasBothKeys, BOTH_KEYS)
  .refine((s3) => !(s3.kms_key_id && s3.server_side_encryption === 'AES256'), 'cannot use kms_key_id with AES256');

export type S3Options = z.infer<typeof s3Options>;
