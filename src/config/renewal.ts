// Which values of a config can be renewed in a running process. They are replaced in place, so their users read them at each use.
import { X509Certificate } from 'node:crypto';
import { Failure } from '../core/failure.js';
import { loadTls, type TlsOptions } from '../core/tls.js';
import type { Config } from './index.js';

type Values = Record<string, unknown>;

/** A part of the config whose secrets belong together. */
export interface Section {
  /** As messages name it, such as `workers[hub]`. */
  name: string;
  values: Values;
}

const SECRETS = [
  ...['url', 'proxy', 'tls', 'ssl', 'sasl', 'username', 'password', 'iam', 'access_key_id', 'secret_access_key'],
  ...['token', 'tokens', 'api_tokens', 'api_key', 'secret', 'client_id', 'client_secret', 'headers'],
];

export function sectionsOf(config: Config): Section[] {
  const { postgres, kafka, s3, cloud, server, sources } = config;
  const listed = (['workers', 'feeds', 'destinations'] as const).flatMap((list) =>
    config[list].map((one) => [`${list}[${one.name}]`, one] as const),
  );
  const all = [
    ...Object.entries({ postgres, kafka, s3, cloud, server, 'sources.worker_callback': sources.worker_callback }),
    ...listed,
  ];
  return all.flatMap(([name, values]) => (values ? { name, values } : []));
}

/** Where a section's secrets are sent. New secrets for another address must not go to the old one. */
export function addressOf({ name, values }: Section): string {
  const { url, brokers, endpoint, bucket, type, login_url, tenant_id, workspace_id, username, tls } = values;
  const { protocol, host, pathname } = URL.parse(String(url)) ?? {};
  const own = name === 'cloud' ? username : name === 'server' && !!tls;
  return JSON.stringify([protocol, host, pathname, brokers, endpoint, bucket, type, login_url, tenant_id, workspace_id, own]);
}

const tlsOf = ({ values: { tls, ssl } }: Section): TlsOptions | undefined =>
  [tls, ssl].find((one) => typeof one === 'object') ?? undefined;

/** A section's secrets as text, with the content of its TLS files. Throws if those cannot be used. */
export function secretsOf(section: Section): string {
  return JSON.stringify([SECRETS.map((key) => section.values[key]), loadTls(tlsOf(section))]);
}

/** Throws if `next` lacks a secret that `current` has, or has a certificate that is not valid now. */
export function requireSound(current: Section, next: Section): void {
  const refuse = (message: string): never => {
    throw new Failure('usage', message);
  };
  const isSet = (value: unknown): boolean => !!value && !(Array.isArray(value) && value.length === 0);
  for (const key of SECRETS)
    if (isSet(current.values[key]) && !isSet(next.values[key])) refuse(`${key} is empty, and removing it takes a restart`);
  const { cert } = loadTls(tlsOf(next));
  const { validFrom, validTo } = cert ? new X509Certificate(cert) : { validFrom: '', validTo: '' };
  if (Date.parse(validFrom) > Date.now() || Date.parse(validTo) < Date.now())
    refuse(`The certificate is valid only from ${validFrom} to ${validTo}`);
}

export function renew(current: Section, next: Section): void {
  for (const key of SECRETS) if (key in next.values) current.values[key] = next.values[key];
}

/** All of a config that only a restart changes, as text. */
export function settingsOf(config: Config): string {
  const sections = sectionsOf(config);
  const owners = new Set<unknown>(sections.map(({ values }) => values));
  function unlessSecret(this: unknown, key: string, value: unknown): unknown {
    return owners.has(this) && SECRETS.includes(key) ? undefined : value;
  }
  return JSON.stringify([config, sections.map(addressOf)], unlessSecret);
}
