// kafkajs reads these settings for each new connection, so their getters give it the secrets as they are then.
import { connect } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import type { ISocketFactory, SASLOptions } from 'kafkajs';
import { AccessTokens, type Grant } from '../../../api/oauth.js';
import { isLoopback } from '../../../core/cleartext.js';
import { loadTls, type TlsMaterial } from '../../../core/tls.js';
import { mskToken } from '../../aws-tokens.js';
import { CLEARTEXT_LOGIN, needsLoopback, type KafkaOptions } from './options.js';

export function tlsOf(options: KafkaOptions): ConnectionOptions | boolean {
  if (typeof options.ssl === 'boolean') return options.ssl;
  const material = (): TlsMaterial => loadTls(typeof options.ssl === 'object' ? options.ssl : undefined);
  material();
  const keys = ['ca', 'cert', 'key', 'passphrase'] as const;
  return Object.defineProperties(
    {},
    Object.fromEntries(keys.map((key) => [key, { enumerable: true, get: () => material()[key] }])),
  );
}

/** A broker on loopback may name other brokers that are not, which the check of the config cannot know. */
export function socketsOf(options: KafkaOptions): ISocketFactory | undefined {
  if (!needsLoopback(options)) return undefined;
  return ({ host, port, onConnect }) => {
    if (!isLoopback(host)) throw new Error(`kafka.sasl, at the broker ${host}, ${CLEARTEXT_LOGIN}`);
    return connect({ host, port }, onConnect).setKeepAlive(true, 60_000);
  };
}

export function saslOf(options: KafkaOptions): SASLOptions | undefined {
  if (!options.sasl) return undefined;
  const current = (): Record<string, string | undefined> => options.sasl as Record<string, string | undefined>;
  const tokens = new AccessTokens('kafka.sasl', () => ({
    ...(options.sasl as Grant),
    tls: typeof options.ssl === 'object' ? options.ssl : undefined,
  }));
  return {
    get mechanism() {
      return current().mechanism?.replace('aws-msk-iam', 'oauthbearer');
    },
    get username() {
      return current().username;
    },
    get password() {
      return current().password;
    },
    oauthBearerProvider: async () => ({
      value: await (options.sasl?.mechanism === 'aws-msk-iam' ? mskToken(options.sasl) : tokens.get()),
    }),
  } as SASLOptions;
}
