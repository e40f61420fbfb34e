import { once } from 'node:events';
import { createServer } from 'node:http';
import { gzipSync } from 'node:zlib';
import { CreateBucketCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import { expect, onTestFinished, test, vi } from 'vitest';
import { mapConcurrently } from '../../../src/core/collections.js';
import { listPlaces } from '../../../src/logs/stored/places.js';
import { s3Client, stack, uniqueName } from '../../support/backends.js';
import { logOf, read } from './reading.js';

const LOG = logOf(50);
const saying = (words) => expect.stringContaining(words);

/** The options of a config whose own bucket is another. */
const configured = (endpoint = stack.S3_ENDPOINT) => ({
  ...{ bucket: 'intel', prefix: 'intel/', endpoint, force_path_style: true },
  ...{ access_key_id: stack.AWS_ACCESS_KEY_ID, secret_access_key: stack.AWS_SECRET_ACCESS_KEY },
});

async function bucketWith(objects) {
  const [Bucket, client] = [uniqueName(), s3Client()];
  await client.send(new CreateBucketCommand({ Bucket }));
  await mapConcurrently(Object.entries(objects), 8, ([Key, Body]) => client.send(new PutObjectCommand({ Bucket, Key, Body })));
  return `s3://${Bucket}`;
}

test('an address stands for a bucket, a folder, an object, or the start of keys', async () => {
  const at = await bucketWith({
    'logs/': '',
    'logs/a b+%41.gz': gzipSync(LOG),
    'logs/12-01': LOG,
    'logs/12-02': '',
    'logs-old/a': LOG,
  });
  const names = async (...paths) =>
    (
      await listPlaces(
        paths.map((path) => at + path),
        configured(),
        new Map(),
      )
    ).map(({ name }) => name.slice(at.length));
  expect(await names('')).toHaveLength(4);
  expect(await names('/logs/12-01', '/logs/12')).toEqual(['/logs/12-01', '/logs/12-02']);
  expect(await read([`${at}/logs`, `${at}/Logs`, `${at}x/`, 's3://'], { s3: configured() })).toEqual({
    logs: { [`${at}/logs/12-01`]: LOG, [`${at}/logs/12-02`]: '', [`${at}/logs/a b+%41.gz`]: LOG },
    problems: {
      [`${at}/Logs`]: saying('No object'),
      [`${at}x/`]: saying("Correct the bucket's name"),
      's3://': saying('no bucket'),
    },
  });
  const { problems } = await read([at], { s3: { ...configured(), secret_access_key: 'wrong' } });
  expect(problems).toEqual({ [at]: saying('list the bucket and get its objects') });
});

test("without a config, the SDK's variables give the store and the keys", async () => {
  const at = await bucketWith({ a: LOG });
  vi.stubEnv('AWS_ENDPOINT_URL', stack.S3_ENDPOINT);
  for (const name of ['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY']) vi.stubEnv(name, stack[name]);
  expect(await read([at])).toEqual({ logs: { [`${at}/a`]: LOG }, problems: {} });
});

/** The stack's S3 has no Glacier, and breaks no download. This store lists one key on each page. */
async function faultyStore(answers) {
  const keys = Object.keys(answers);
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'http://store');
    if (!searchParams.has('list-type')) return answers[pathname.split('/')[2]](request, response);
    const page = Number(searchParams.get('continuation-token'));
    const next = page + 1 < keys.length ? `<NextContinuationToken>${page + 1}</NextContinuationToken>` : '';
    response.end(
      `<ListBucketResult><Contents><Key>${keys[page]}</Key><Size>${LOG.length}</Size></Contents>${next}</ListBucketResult>`,
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (server.closeAllConnections(), void server.close()));
  return configured(`http://127.0.0.1:${server.address().port}`);
}

function breakOff({ headers }, response) {
  const at = Number(/\d+/.exec(headers.range ?? '0'));
  const range = at ? { 'content-range': `bytes ${at}-${LOG.length - 1}/${LOG.length}` } : {};
  response.writeHead(at ? 206 : 200, { 'content-length': LOG.length - at, etag: '"one"', ...range });
  response.write(LOG.slice(at, at + 500), () => response.socket.end());
}

const refuse = (status, code) => (_, response) => response.writeHead(status).end(`<Error><Code>${code}</Code></Error>`);

test('a broken download is resumed, and one that cannot be is reported, as is an object in Glacier', async () => {
  const s3 = await faultyStore({
    resumed: breakOff,
    changed: (request, response) =>
      (request.headers['if-match'] ? refuse(412, 'PreconditionFailed') : breakOff)(request, response),
    restarted: (_, response) => breakOff({ headers: {} }, response),
    cold: refuse(403, 'InvalidObjectState'),
  });
  expect(await read(['s3://b'], { s3 })).toEqual({
    logs: { 's3://b/resumed': LOG, 's3://b/changed': LOG.slice(0, 500), 's3://b/restarted': LOG.slice(0, 500) },
    problems: {
      's3://b/changed': saying('changed while'),
      's3://b/restarted': saying('cannot be resumed'),
      's3://b/cold': saying('Glacier'),
    },
  });
});
