import { expect, onTestFinished, test } from 'vitest';
import { S3Objects } from '../../src/backends/objects/s3.js';
import { s3Options } from '../../src/backends/objects/s3-options.js';
import { httpServer } from '../support/network.js';

test.each([
  ['RequestTimeTooSkewed', true],
  ['AccessDenied', false],
])('whether a 403 for %s is tried again: %s', async (code, retryable) => {
  const endpoint = await httpServer((_, response) => response.writeHead(403).end(`<Error><Code>${code}</Code></Error>`));
  const settings = { bucket: 'intel', endpoint, force_path_style: true, access_key_id: 'made-up', secret_access_key: 'made-up' };
  const objects = new S3Objects(s3Options.parse(settings));
  onTestFinished(() => objects.close());
  await expect(objects.get('key')).rejects.toMatchObject({ retryable });
});
