import { CreateBucketCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { s3Client, uniqueName } from '../support/backends.js';
import { deploy } from '../support/deployment.js';
import { file, pages, store } from '../support/intel.js';

test("hunt searches the objects of a bucket in its threads, with the config's endpoint and keys", async () => {
  const { command, runOnce, withBackends } = await deploy({});
  await runOnce();
  await withBackends(({ database }) => store(database, pages.listed('Emotet', file(1))));
  const [Bucket, client] = [uniqueName(), s3Client()];
  await client.send(new CreateBucketCommand({ Bucket }));
  const log = `${`{"note":"${'x '.repeat(500)}"}\n`.repeat(5000)}{"md5":"${file(1).md5}"}\n`;
  for (const [Key, Body] of Object.entries({ 'logs/a': log, 'logs/b.gz': gzipSync(log), other: log }))
    await client.send(new PutObjectCommand({ Bucket, Key, Body }));
  const { status, stdout, stderr } = await command(['hunt', `s3://${Bucket}/logs`, '--format', 'json']);
  expect([status, JSON.parse(stdout).map((row) => [row.file, row.line])]).toEqual([
    0,
    ['a', 'b.gz'].map((name) => [`s3://${Bucket}/logs/${name}`, 5001]),
  ]);
  expect(stderr).toContain('10000 events were only scanned');
});
