import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Webhook } from 'standardwebhooks';
import { expect, onTestFinished, test } from 'vitest';
import { loadConfig } from '../../src/config/index.js';
import { openReceiver } from '../../src/outputs/destinations/receivers/index.js';
import { Clock } from '../../src/simulator/clock.js';
import { SimulatedSplunk } from '../../src/simulator/receivers/splunk.js';
import { temporaryDirectory } from '../support/backends.js';
import { certificate, httpServer } from '../support/network.js';

function load(...destinations) {
  const file = join(temporaryDirectory(), 'threatweir.yaml');
  writeFileSync(file, `destinations:\n${destinations.map((one) => `  - { ${one} }\n`).join('')}`);
  return { ...loadConfig(file, { KEY: 'a-key\n' }), file };
}

const ELASTIC = 'name: a, type: elasticsearch, url: "https://es.example"';
const HOOK = 'name: b, type: webhook, url: "https://hooks.example/in?sig=1"';

test('each type has its defaults, and paths are relative to the config', () => {
  const { destinations, file } = load(`${ELASTIC}, api_key: "\${KEY}", tls: { ca: ca.pem }`, `${HOOK}, secret: whsec_YWJj`);
  expect(destinations).toMatchObject([
    { send: ['indicators'], index: 'logs-ti_threatweir', api_key: 'a-key', tls: { ca: join(file, '../ca.pem') } },
    { send: ['findings'] },
  ]);
});

test.each([
  [['name: a, type: elastic'], 'destinations[0].type: must be one of elasticsearch, splunk_hec, sentinel, webhook'],
  [[`${ELASTIC}, apikey: x`], 'destinations[0].apikey: unknown key. Did you mean api_key?'],
  [[`${ELASTIC}, token: x`], /token: unknown key\. The nearest is (?!token)/],
  [[`${ELASTIC}, index: "logs-ti_*"`], 'must be one index'],
  [[`${ELASTIC}, username: me`], 'needs both username and password'],
  [[`${ELASTIC}, send: [alerts]`], 'indicators, findings or both'],
  [[`${ELASTIC}, since: lately`], 'destinations[0].since'],
  [[ELASTIC, ELASTIC], 'has two with the same name'],
  [[HOOK], 'destinations[0].secret: is missing'],
  [[`${HOOK}, secret: "whsec_not base64"`], 'must be base64 after whsec_'],
])('%j is refused', (destinations, message) => {
  expect(() => load(...destinations)).toThrow(message);
});

async function check(destination) {
  const { destinations, intel } = load(destination);
  const receiver = openReceiver(destinations[0], { intel, hooks: {} });
  return receiver.check().finally(() => receiver.close());
}

test.each([
  ['whsec_MTIzNDU2Nzg5MGFiY2RlZmdoaWprbG1u', undefined],
  ['MTIzNDU2Nzg5MGFiY2RlZmdoaWprbG1u', undefined],
  ['plain words, not base64', 'raw'],
])("the specification's own library verifies a message that is signed with %s", async (secret, format) => {
  let verified;
  const url = await httpServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray()).toString();
    verified = [request.url, new Webhook(secret, { format }).verify(body, request.headers).type];
    response.end();
  });
  await check(`name: a, type: webhook, url: "${url}/in/?to=1", secret: "${secret}"`);
  expect(verified).toEqual(['/in/?to=1', 'ping']);
});

test("a receiver's certificate must be trusted, and a private authority can be named", async () => {
  const { files, cert, key } = await certificate();
  const receiver = new SimulatedSplunk(new Clock());
  await receiver.server.listen({ tls: { cert, key } });
  onTestFinished(() => receiver.server.close());
  const splunk = `name: a, type: splunk_hec, url: "${receiver.server.url}/services/collector", token: ${receiver.settings.token}`;
  await expect(check(splunk)).rejects.toMatchObject({ details: { remedy: expect.stringContaining('destinations[a].tls.ca') } });
  expect(await check(`${splunk}, tls: { ca: "${files.cert}" }`)).toContain('accepts the token');
});
