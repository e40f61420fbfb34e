// Stand-ins for what hands out and checks the tokens of Kafka and Postgres.
import { createHmac, hash } from 'node:crypto';
import { createServer } from 'node:net';
import { httpServer, listen } from './network.js';

/** An identity provider whose tokens the stack's broker takes, which checks no signature. Its fields may be changed. */
export async function identityProvider(principal) {
  const provider = { principal, secret: 'client-secret-one', seconds: 3600, issued: 0 };
  const encoded = (part) => Buffer.from(JSON.stringify(part)).toString('base64url');
  const url = await httpServer(async (request, response) => {
    const form = new URLSearchParams(Buffer.concat(await request.toArray()).toString());
    if (form.get('grant_type') !== 'client_credentials' || form.get('client_secret') !== provider.secret)
      return response.writeHead(401).end('{"error":"invalid_client"}');
    const iat = Math.floor(Date.now() / 1000) - 1;
    provider.issued++;
    const access_token = `${encoded({ alg: 'none' })}.${encoded({ sub: provider.principal, iat, exp: iat + 1 + provider.seconds })}.`;
    response.end(JSON.stringify({ access_token, expires_in: provider.seconds }));
  });
  const sasl = { mechanism: 'OAUTHBEARER', token_url: `${url}/token`, client_id: principal, client_secret: provider.secret };
  return Object.assign(provider, { sasl });
}

/** Checks a presigned address by the rules of Signature Version 4, and returns what it was signed for. */
export function verifyPresigned(address, secretKey) {
  const { host, searchParams } = new URL(address);
  const escape = (text) =>
    encodeURIComponent(text).replace(/[!'()*]/g, (one) => `%${one.charCodeAt(0).toString(16).toUpperCase()}`);
  const signed = [...searchParams]
    .filter(([name]) => !['X-Amz-Signature', 'User-Agent'].includes(name))
    .sort(([a], [b]) => (a < b ? -1 : 1));
  const request = [
    'GET',
    '/',
    signed.map((pair) => pair.map(escape).join('=')).join('&'),
    `host:${host}\n`,
    'host',
    hash('sha256', ''),
  ];
  const [keyId, ...scope] = searchParams.get('X-Amz-Credential').split('/');
  const text = ['AWS4-HMAC-SHA256', searchParams.get('X-Amz-Date'), scope.join('/'), hash('sha256', request.join('\n'))].join(
    '\n',
  );
  const signature = [...scope, text]
    .reduce((key, part) => createHmac('sha256', key).update(part).digest(), `AWS4${secretKey}`)
    .toString('hex');
  const { Action, DBUser, 'X-Amz-Expires': seconds } = Object.fromEntries(searchParams);
  return {
    isValid: signature === searchParams.get('X-Amz-Signature'),
    host,
    keyId,
    region: scope[1],
    service: scope[2],
    Action,
    DBUser,
    seconds,
  };
}

/** Asks each client for its password in clear, as RDS does for IAM, and refuses it. */
export async function passwordCatcher() {
  const passwords = [];
  const message = (type, body) => Buffer.concat([Buffer.from(type), Buffer.from([0, 0, 0, body.length + 4]), Buffer.from(body)]);
  const server = createServer((socket) =>
    socket.once('data', () => {
      socket.write(message('R', [0, 0, 0, 3]));
      socket.once('data', (data) => {
        passwords.push(data.toString('utf8', 5, data.length - 1));
        socket.end(message('E', 'SFATAL\0C28000\0MPAM authentication failed for user "me"\0\0'));
      });
    }),
  );
  return { port: (await listen(server)).port, passwords };
}
