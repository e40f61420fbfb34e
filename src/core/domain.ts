// Domain names. Each has one form: lower case and punycode, without a final dot.
import { lazy, loadPackage } from './lazy.js';

const tldts = lazy(() => loadPackage('tldts') as typeof import('tldts'));

/** The top-level domains that are kept for examples and tests. */
const RESERVED = ['example', 'test', 'invalid'];

export const MAX_DOMAIN_LENGTH = 253;

/** The domain, and then each of its parents but the top-level domain. */
export function domainsAround(domain: string): string[] {
  const labels = domain.split('.');
  return labels.slice(0, -1).map((_, index) => labels.slice(index).join('.'));
}

/** Whether the name ends in a top-level domain that exists. A file's name mostly does not. */
export function hasRealSuffix(domain: string): boolean {
  const { isIcann, publicSuffix } = tldts().parse(domain, { extractHostname: false });
  return !!isIcann || RESERVED.includes(publicSuffix ?? '');
}

/** Whether anyone can get a name under this one: from a registry, as under `co.uk`, or with `orHoster` from a firm, as under `github.io`. */
export function isPublicSuffix(domain: string, orHoster: boolean): boolean {
  return tldts().getPublicSuffix(domain, { extractHostname: false, allowPrivateDomains: orHoster }) === domain;
}

/** The endings of files' names that are top-level domains too. */
export const FILE_ENDING = /\.(?:zip|mov|py|sh|pl|pm|rs|md|so|ps|cab|one|pub|app|run|java)$/i;
