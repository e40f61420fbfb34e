import { request } from 'undici';
import { expect, test } from 'vitest';
import { KINDS } from '../../src/records/index.js';
import { deployFamily } from '../support/feed.js';
import { metadataOf } from '../support/tables.js';

test('the catalog needs the scope lake, serves the tables, and refuses every change', async () => {
  const api_tokens = ['lake', 'intel'].map((scope) => ({ token: `the-token-for-${scope}`, scopes: [scope] }));
  const { arrive, runOnce, run, objects } = await deployFamily({ server: { listen: '127.0.0.1:0', api_tokens } });
  arrive();
  await runOnce();
  const { url } = await run('--roles', 'server');
  async function call(path, method = 'GET', token = 'the-token-for-lake') {
    const headers = { authorization: `Bearer ${token}`, 'x-iceberg-access-delegation': 'vended-credentials' };
    const { statusCode, body } = await request(`${url}/iceberg/v1/${path}`, { method, headers });
    return [statusCode, await body.text().then((text) => text && JSON.parse(text))];
  }
  const refusal = (code, type) => [code, { error: { code, type, message: expect.any(String) } }];
  const table = 'namespaces/threatweir/tables/detections';

  expect(await call('config', 'GET', 'wrong')).toEqual(refusal(401, 'NotAuthorizedException'));
  expect(await call(table, 'GET', 'the-token-for-intel')).toEqual(refusal(403, 'ForbiddenException'));
  expect(await call('namespaces')).toEqual([200, { namespaces: [['threatweir']] }]);
  expect(await call('namespaces?parent=threatweir')).toEqual([200, { namespaces: [] }]);
  expect((await call('namespaces/threatweir/tables'))[1].identifiers.map(({ name }) => name)).toEqual(
    KINDS.map(({ name }) => name),
  );
  const metadata = await objects((store) => metadataOf(store, 'detections'));
  expect(await call(table)).toEqual([
    200,
    { 'metadata-location': expect.stringMatching(/^file:.*metadata.json$/), metadata, config: {} },
  ]);
  expect(await call(table, 'HEAD')).toEqual([204, '']);
  expect(await call('namespaces/other/tables')).toEqual(refusal(404, 'NoSuchNamespaceException'));
  expect(await call('namespaces/threatweir/tables/..%2Fraw')).toEqual(refusal(404, 'NoSuchTableException'));
  for (const method of ['POST', 'DELETE']) expect(await call(table, method)).toEqual(refusal(403, 'ForbiddenException'));
});
