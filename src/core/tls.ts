import { readFileSync } from 'node:fs';
import { createSecureContext, rootCertificates } from 'node:tls';
import { z } from 'zod';
import { describe, Failure } from './failure.js';
import * as option from './options.js';

export const tlsOptions = z
  .strictObject({
    ca: option.path.optional().describe('A PEM file of private certificate authorities, trusted beside the public ones.'),
    cert: option.path.optional().describe('A PEM file with the client certificate.'),
    key: option.path.optional().describe('A PEM file with its private key.'),
    passphrase: option.secret.optional().describe('For an encrypted key.'),
  })
  .refine(({ cert, key }) => !cert === !key, 'needs both cert and key, or neither');

export type TlsOptions = z.infer<typeof tlsOptions>;

export interface TlsMaterial {
  ca?: string[];
  cert?: string;
  key?: string;
  passphrase?: string;
}

function readPem(path: string): string {
  const pem = readFileSync(path, 'utf8');
  if (!pem.includes('-----BEGIN ')) throw new Error(`${path} is not in PEM format`);
  return pem;
}

/** Reads the files that `options` names, as the options of `tls.connect`. */
export function loadTls({ ca, cert, key, passphrase }: TlsOptions = {}): TlsMaterial {
  try {
    const identity = cert && key ? { cert: readPem(cert), key: readPem(key), passphrase } : undefined;
    if (identity) createSecureContext(identity);
    return { ...identity, ...(ca && { ca: [...rootCertificates, readPem(ca)] }) };
  } catch (error) {
    throw new Failure('usage', `The TLS files cannot be used: ${describe(error)}`, {
      remedy: 'Check the ca, cert, key and passphrase options.',
      cause: error,
    });
  }
}
