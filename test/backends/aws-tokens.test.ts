import { fromNodeProviderChain } from '@aws-sdk/credential-providers';
import { expect, test, vi } from 'vitest';
import { translateKafkaError } from '../../src/backends/topics/kafka/client.js';
import { saslOf } from '../../src/backends/topics/kafka/login.js';
import { kafkaOptions } from '../../src/backends/topics/kafka/options.js';
import { kafkajs } from '../../src/backends/topics/kafka/kafkajs.js';
import { open } from '../support/backends.js';
import { passwordCatcher, verifyPresigned } from '../support/logins.js';

vi.mock('@aws-sdk/credential-providers', { spy: true });

const keys = { region: 'eu-west-1', access_key_id: 'AKIDEXAMPLE', secret_access_key: 'not-a-secret' };

test('each connection to RDS logs in with a token of its own', async () => {
  const { port, passwords } = await passwordCatcher();
  const { database } = await open({ postgres: { url: `postgres://me@127.0.0.1:${port}/db`, iam: keys } });
  vi.useFakeTimers({ toFake: ['Date'] });
  for (const hours of [0, 1]) {
    vi.setSystemTime(Date.now() + hours * 3_600_000);
    await expect(database.query('SELECT 1')).rejects.toMatchObject({
      code: 'credentials',
      details: { remedy: expect.stringContaining('rds_iam') },
    });
  }
  const wanted = {
    isValid: true,
    host: `127.0.0.1:${port}`,
    keyId: 'AKIDEXAMPLE',
    region: 'eu-west-1',
    service: 'rds-db',
    Action: 'connect',
    DBUser: 'me',
  };
  expect(passwords.map((token) => verifyPresigned(`https://${token}`, keys.secret_access_key))).toMatchObject([wanted, wanted]);
  expect([new Set(passwords).size, verifyPresigned(`https://${passwords[0]}`, 'another').isValid]).toEqual([2, false]);
});

test("MSK's token is signed with the keys as they are then: the config's, or the environment's", async () => {
  const tokenOf = async (sasl, secret) =>
    verifyPresigned(Buffer.from((await sasl.oauthBearerProvider()).value, 'base64url').toString(), secret);
  const options = kafkaOptions.parse({ brokers: '127.0.0.1:1', ssl: true, sasl: { mechanism: 'aws-msk-iam', ...keys } });
  const sasl = saslOf(options);
  const wanted = {
    isValid: true,
    host: 'kafka.eu-west-1.amazonaws.com',
    service: 'kafka-cluster',
    Action: 'kafka-cluster:Connect',
    seconds: '900',
  };
  expect([sasl.mechanism, await tokenOf(sasl, keys.secret_access_key)]).toMatchObject(['oauthbearer', wanted]);
  options.sasl = { mechanism: 'aws-msk-iam', region: 'eu-west-1' };
  vi.stubEnv('AWS_ROLE_SESSION_NAME', undefined);
  vi.stubEnv('AWS_ACCESS_KEY_ID', 'AKIDOTHER');
  vi.stubEnv('AWS_SECRET_ACCESS_KEY', 'from-the-environment');
  expect(await tokenOf(sasl, 'from-the-environment')).toMatchObject({ ...wanted, keyId: 'AKIDOTHER' });
  expect(fromNodeProviderChain).toHaveBeenCalledWith({ roleSessionName: 'threatweir' });
});

test.each([
  ['Cannot change principals during re-authentication from IAM.a: IAM.b', 'unavailable'],
  ['[7f3c]: Session too short', 'unavailable'],
  ['[7f3c]: Too many connects', 'unavailable'],
  ['Closed connection', 'unavailable'],
  ['Connection error: read ECONNRESET', 'unavailable'],
  ['Request SaslAuthenticate(key: 36, version: 1) timed out', 'unavailable'],
  ['[7f3c]: Access denied', 'credentials'],
])('a login to Kafka that fails with "%s" counts as %s', (reason, code) => {
  const error = new kafkajs.KafkaJSSASLAuthenticationError(`SASL OAUTHBEARER authentication failed: ${reason}`);
  expect(translateKafkaError(error)).toMatchObject({ code });
});
