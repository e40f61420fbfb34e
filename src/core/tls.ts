import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext, rootCertificates } from 'node:tls';
import { z } from 'zod';
import { describe, Failure } from './failure.js';
import * as option from './options.js';
import { registerSecret } from './secrets.js';

export const isPem = (text: string): boolean => text.includes('-----BEGIN ');

/** A PEM file, which the loader resolves against the directory of the config, or the PEM text itself. */
const pem = z.string().min(1, 'is empty').max(1_000_000).meta({ format: 'pem' });

const privateKey = pem.overwrite((text) => (isPem(text) ? registerSecret(text) : text));
const keyPassphrase = option.secret.optional().describe('For an encrypted key.');

export const tlsOptions = z
  .strictObject({
    ca: pem.optional().describe('A PEM file of private certificate authorities, trusted beside the public ones.'),
    cert: pem.optional().describe('A PEM file with the client certificate.'),
    key: privateKey.optional().describe('A PEM file with its private key.'),
    passphrase: keyPassphrase,
  })
  .refine((given) => !given.cert === !given.key, 'needs both cert and key, or neither');

export const serverTlsOptions = z.strictObject({
  cert: pem.describe("A PEM file with the server's certificate, and then those of its authorities."),
  key: privateKey.describe('A PEM file with its private key.'),
  passphrase: keyPassphrase,
});

export type TlsOptions = z.infer<typeof tlsOptions>;

export interface TlsMaterial {
  ca?: string[];
  cert?: string;
  key?: string;
  passphrase?: string;
}

function readPem(given: string): string {
  const text = isPem(given) ? given : readFileSync(given, 'utf8');
  if (!isPem(text)) throw new Error(`${given} is not in PEM format`);
  return text;
}

const loaded = new WeakMap<TlsOptions, TlsMaterial>();

/** The options of `tls.connect`. The files are read once for each `options`, so a later change to them counts only once it has been checked. */
export function loadTls(options: TlsOptions = {}): TlsMaterial {
  const material = loaded.get(options) ?? readMaterial(options);
  loaded.set(options, material);
  return material;
}

function readMaterial({ ca, cert, key, passphrase }: TlsOptions): TlsMaterial {
  try {
    const identity = cert && key ? { cert: readPem(cert), key: readPem(key), passphrase } : undefined;
    if (identity) createSecureContext(identity);
    const authorities = ca && readPem(ca);
    if (authorities) new X509Certificate(authorities);
    return { ...identity, ...(authorities && { ca: [...rootCertificates, authorities] }) };
  } catch (error) {
    throw new Failure('usage', `The TLS files cannot be used: ${describe(error)}`, {
      remedy: 'Check the ca, cert, key and passphrase options.',
      cause: error,
    });
  }
}
