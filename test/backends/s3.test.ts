import { expect, onTestFinished, test, vi } from 'vitest';
import { S3Objects } from '../../src/backends/objects/s3.js';
import { s3Options } from '../../src/backends/objects/s3-options.js';
import { describe } from '../../src/core/failure.js';
import { httpServer } from '../support/network.js';

async function storeThatAnswers(status, body) {
  // The SDK's own retries would only make the test wait.
  vi.stubEnv('AWS_MAX_ATTEMPTS', '1');
  const endpoint = await httpServer((_, response) => response.writeHead(status).end(body));
  const settings = { bucket: 'intel', endpoint, force_path_style: true, access_key_id: 'made-up', secret_access_key: 'made-up' };
  const objects = new S3Objects(s3Options.parse(settings));
  onTestFinished(() => objects.close());
  return objects;
}

const errorBody = (code) => `<Error><Code>${code}</Code><Message>No.</Message></Error>`;

test.each([
  [400, 'InvalidArgument', 'refused', 's3.endpoint'],
  [400, 'AuthorizationHeaderMalformed', 'refused', 's3.region'],
  [400, 'KMS.NotFoundException', 'refused', 's3.kms_key_id'],
  [400, 'EntityTooLarge', 'refused', 'size'],
  [400, 'InvalidToken', 'credentials', 'credentials'],
  [401, 'Unauthorized', 'credentials', 'credentials'],
  [403, 'AccessDenied', 'credentials', 'credentials'],
  [405, 'MethodNotAllowed', 'refused', 's3.endpoint'],
  [409, 'InvalidBucketState', 'refused', 's3.endpoint'],
  [501, 'NotImplemented', 'refused', 'If-None-Match'],
  [400, 'BadDigest', 'bad_response', 'on the way'],
  [400, 'ExpiredToken', 'unavailable', 'Renew'],
  [403, 'ExpiredToken', 'unavailable', 'Renew'],
  [400, 'RequestTimeout', 'unavailable', 'is up'],
  [400, 'KMS.ThrottlingException', 'unavailable', 'busy'],
  [403, 'RequestTimeTooSkewed', 'unavailable', 'clock'],
  [408, 'Timeout', 'unavailable', 'is up'],
  [409, 'ConditionalRequestConflict', 'unavailable', 'busy'],
  [429, 'Busy', 'unavailable', 'busy'],
  [503, 'SlowDown', 'unavailable', 'busy'],
  [500, 'InternalError', 'unavailable', 'is up'],
])('HTTP %i with %s is a failure with the code %s', async (status, storeCode, code, remedy) => {
  const objects = await storeThatAnswers(status, errorBody(storeCode));
  for (const request of [() => objects.get('key'), () => objects.create('key', Buffer.from('text'))]) {
    const error = await request().catch((thrown) => thrown);
    expect(error).toMatchObject({ code, details: { remedy: expect.stringContaining(remedy) } });
    expect(describe(error)).toContain(`HTTP ${status} ${storeCode}`);
  }
});

test.each([
  [413, '<html><body><h1>Too large</h1><hr></body></html>', false],
  [404, 'Not here', false],
  [400, '', false],
  [502, '<html><hr></html>', true],
])("a gateway's HTTP %i is judged by its status", async (status, body, retryable) => {
  const objects = await storeThatAnswers(status, body);
  await expect(objects.get('key')).rejects.toMatchObject({ retryable, message: expect.stringContaining(`HTTP ${status}`) });
});

test('deleting succeeds on a store that reports a missing object', async () => {
  const objects = await storeThatAnswers(404, errorBody('NoSuchKey'));
  await expect(objects.delete('key')).resolves.toBeUndefined();
});
