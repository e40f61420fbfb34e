// A password or a token leaves this machine only over TLS, unless its section of the config has `allow_cleartext`.
import { isIPv4 } from 'node:net';
import type { z } from 'zod';
import * as option from './options.js';

export function isLoopback(host: string): boolean {
  return ['localhost', '::1', '[::1]'].includes(host.toLowerCase()) || (isIPv4(host) && host.startsWith('127.'));
}

export const allowCleartext = option.flag
  .prefault(false)
  .describe("Let this section's passwords and tokens go beyond loopback without TLS.");

/** The message of a refusal. `remedy` says how to turn TLS on. */
export const cleartextRefusal = (remedy = 'Use https://'): string =>
  `would send a secret across the network in clear. ${remedy}, or accept that with allow_cleartext: true in this section`;

const isHttp = (url = ''): boolean => URL.parse(url)?.protocol === 'http:';
const isRemote = (url = ''): boolean => !isLoopback(URL.parse(url)?.hostname ?? 'localhost');

export const isLocalHttp = (url: string): boolean => isHttp(url) && !isRemote(url);

interface Route {
  allow_cleartext: boolean;
  proxy?: string;
}

/** The addresses that a section's secrets are sent to, each under its key in the section. */
type Addresses = Record<string, string | undefined>;

/** The keys of a section whose values would expose a secret. */
export function exposingKeys({ allow_cleartext, proxy }: Route, addresses: Addresses): string[] {
  if (allow_cleartext) return [];
  const plain = Object.keys(addresses).filter((key) => isHttp(addresses[key]));
  const remote = plain.filter((key) => isRemote(addresses[key]));
  const { username, password } = URL.parse(proxy ?? '') ?? {};
  // A proxy is sent its own login, and whatever is on its way to an http:// address, even one on loopback.
  const byProxy = isRemote(proxy) && isHttp(proxy) && (!!username || !!password || plain.length > remote.length);
  return byProxy ? [...remote, 'proxy'] : remote;
}

/** Makes the check of a section's schema. */
export function refuseCleartext<Section extends Route>(
  addressesOf: (section: Section) => Addresses,
): (section: Section, context: z.RefinementCtx) => void {
  return (section, context) => {
    for (const key of exposingKeys(section, addressesOf(section)))
      context.addIssue({ code: 'custom', path: key.split('.'), message: cleartextRefusal() });
  };
}
