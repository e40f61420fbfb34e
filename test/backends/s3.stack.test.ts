import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { HeadObjectCommand } from '@aws-sdk/client-s3';
import { expect, test } from 'vitest';
import { freshBackends, open, s3Client, stack, temporaryDirectory } from '../support/backends.js';
import { deploy } from '../support/deployment.js';

test.each([
  [{ server_side_encryption: 'AES256' }, 'AES256'],
  [{ kms_key_id: 'stack' }, 'aws:kms'],
])('objects are encrypted on the server with %o', async (encryption, expected) => {
  const settings = await freshBackends();
  const { objects } = await open({ ...settings, s3: { ...settings.s3, ...encryption } });
  await objects.create('raw/secret', Buffer.from('text'));
  const head = await s3Client().send(new HeadObjectCommand({ Bucket: settings.s3.bucket, Key: 'intel/raw/secret' }));
  expect([head.ServerSideEncryption, String(await objects.get('raw/secret'))]).toEqual([expected, 'text']);
});

test('credentials come from the usual chain: the environment, or a profile', async () => {
  const deployment = await deploy({});
  deployment.config.s3 = { ...deployment.config.s3, access_key_id: undefined, secret_access_key: undefined };
  const { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY } = stack;
  const HOME = temporaryDirectory();
  const AWS_SHARED_CREDENTIALS_FILE = join(HOME, 'credentials');
  writeFileSync(
    AWS_SHARED_CREDENTIALS_FILE,
    `[intel]\naws_access_key_id = ${AWS_ACCESS_KEY_ID}\naws_secret_access_key = ${AWS_SECRET_ACCESS_KEY}\n`,
  );
  const doctor = (env) => deployment.command(['doctor'], { env: { HOME, ...env } });
  expect(await doctor({})).toMatchObject({ status: 1, stdout: expect.stringContaining('Give AWS credentials') });
  expect(await doctor({ AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY })).toMatchObject({ status: 0 });
  expect(await doctor({ AWS_SHARED_CREDENTIALS_FILE, AWS_PROFILE: 'intel' })).toMatchObject({ status: 0 });
});

test('a bucket that does not exist stops run at once, and says so', async () => {
  const deployment = await deploy({});
  deployment.config.s3 = { ...deployment.config.s3, bucket: 'never-made' };
  expect(await deployment.command(['run'])).toMatchObject({ status: 1, stderr: expect.stringContaining('Create the bucket') });
});
