import { isIPv4 } from 'node:net';
import { z } from 'zod';
import { Failure } from '../core/failure.js';
import * as option from '../core/options.js';

export const SCOPES = ['intel', 'usage', 'ops'] as const;
export type Scope = (typeof SCOPES)[number];

export interface Address {
  host: string;
  port: number;
}

export function parseAddress(text: string): Address {
  const [, v6, host = v6 ?? '127.0.0.1', port] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]+)):)?(\d{1,5})$/i.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535) throw new Failure('usage', 'must be HOST:PORT, such as 127.0.0.1:8480');
  return { host, port: Number(port) };
}

export function isLoopback(host: string): boolean {
  return ['localhost', '::1', '[::1]'].includes(host) || (isIPv4(host) && host.startsWith('127.'));
}

const apiToken = z.preprocess(
  (value) => (typeof value === 'string' ? { token: value } : value),
  z.strictObject({
    name: option.text.optional().describe('Who uses it.'),
    token: option.secret.describe('Sent as a Bearer token, or as a Basic password.'),
    scopes: z.array(z.enum(SCOPES)).default([]).describe('Any of intel, usage and ops. Naming none grants all.'),
  }),
);

export const serverOptions = z.strictObject({
  listen: option.text
    .transform(option.parsedBy(parseAddress))
    .prefault('127.0.0.1:8480')
    .describe('HOST:PORT. Port 0 takes a free one.'),
  api_tokens: z.array(apiToken).max(1000).default([]).describe('Each is a token, or a section with the keys below.'),
});
