import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { CreateBucketCommand, HeadObjectCommand } from '@aws-sdk/client-s3';
import { expect, test } from 'vitest';
import { freshBackends, open, s3Client, stack, temporaryDirectory, uniqueName } from '../support/backends.js';
import { deploy } from '../support/deployment.js';
import { httpServer } from '../support/network.js';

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

/** A proxy in front of MinIO. `refuses` picks the requests that it answers with `status` and `code` instead. */
function storeThatRefuses(refuses, status = 501, code = 'NotImplemented') {
  return httpServer((incoming, response) => {
    const { method, url, headers } = incoming;
    if (refuses(incoming))
      return incoming.resume().on('end', () => response.writeHead(status).end(`<Error><Code>${code}</Code></Error>`));
    const forward = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    incoming.pipe(request(stack.S3_ENDPOINT, { method, path: url, headers }, forward).on('error', () => response.destroy()));
  });
}

test('a store that refuses the newer checksums, and demands Content-MD5, takes a whole run', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'] } });
  deployment.feeds.family('Examplebot').scatter(50, deployment.now - 1000, deployment.now - 100);
  deployment.config.s3.endpoint = await storeThatRefuses(
    ({ method, headers }) =>
      Object.keys(headers).some((name) => /checksum|trailer/.test(name)) || (method === 'PUT' && !headers['content-md5']),
  );
  await deployment.runOnce();
  await deployment.expectDetections();
});

test('a bucket with Object Lock takes uploads', async () => {
  const [settings, bucket] = [await freshBackends(), uniqueName()];
  await s3Client().send(new CreateBucketCommand({ Bucket: bucket, ObjectLockEnabledForBucket: true }));
  const { objects } = await open({ ...settings, s3: { ...settings.s3, bucket } });
  expect(await objects.create('raw/locked', Buffer.from('text'))).toBe(true);
});

test("a store's refusal stops run at once, and is not called an outage", async () => {
  const deployment = await deploy({});
  deployment.config.s3.endpoint = await storeThatRefuses(() => true);
  const { status, stderr } = await deployment.command(['run', '--once']);
  expect([status, stderr]).toEqual([1, expect.stringContaining('HTTP 501 NotImplemented')]);
  expect(stderr).not.toContain('tried again');
});

test('refused writes to the archive or the lake lose nothing, and make no dead letter', async () => {
  const deployment = await deploy({ family_feed: { families: ['Examplebot'] } });
  deployment.feeds.family('Examplebot').scatter(50, deployment.now - 1000, deployment.now - 100);
  let folder = '/raw/';
  const refuses = ({ method, url }) => method === 'PUT' && url.includes(folder);
  deployment.config.s3.endpoint = await storeThatRefuses(refuses, 400, 'InvalidRequest');
  const refusal = { status: 1, stderr: expect.stringContaining('HTTP 400 InvalidRequest') };
  expect(await deployment.command(['run', '--once'])).toMatchObject(refusal);

  folder = '/lake/';
  deployment.config.lake = { flush_age: '1s' };
  const running = await deployment.run();
  await expect.poll(() => running.stderr).toContain('HTTP 400 InvalidRequest');
  folder = '/nowhere/';
  await running.stop();
  await deployment.runOnce();
  await deployment.expectDetections();
  expect(await deployment.sql('SELECT reason FROM dead_letters')).toEqual([]);
});
