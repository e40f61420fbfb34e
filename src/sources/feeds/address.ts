// What a feed's address may hold, and where it may lead.
import { readAddress, specialUseOf } from '../../core/address.js';
import { isLoopback } from '../../core/cleartext.js';

/** A feed's `url` is otherwise the path of a file. */
export const isAddress = (url: string): boolean => /^[a-z][a-z\d+.-]+:\/\//i.test(url);

const KEY_NAME = /key|token|secret|pass|auth|sig|code/i;
const KEY_SHAPE = /^(?=.*\d)(?=.*[a-z])[\w=+-]{20,}$/i;
const COLLECTION = /\/collections\/[^/]*/;

/** The parts of an address that look like keys. Many services take theirs in the query or the path. */
export function keysIn(url: string): string[] {
  const { pathname = '', searchParams = [] } = (isAddress(url) && URL.parse(url)) || {};
  const inQuery = [...searchParams].flatMap(([name, value]) =>
    value && KEY_NAME.test(name) ? value : [name, value].filter(isKey),
  );
  return [...inQuery, ...pathname.replace(COLLECTION, '').split('/').filter(isKey)];
}

/** Words with dashes between them, such as `blocklist-ipv4-last-30-days`, have no long run of characters. */
const isKey = (text: string): boolean => KEY_SHAPE.test(text) && /[a-z\d]{12}/i.test(text);

function isInternal({ hostname }: URL): boolean {
  const address = readAddress(hostname);
  return isLoopback(hostname) || (address !== undefined && specialUseOf(address) !== undefined);
}

/** Why a redirect to another origin is not followed. It is undefined for one that may be followed without the feed's secrets. */
export function whyNotFollowed(from: URL, to: URL, secrets: string[]): string | undefined {
  if (!/^https?:$/.test(to.protocol)) return 'it is not an http or https address';
  if (from.protocol === 'https:' && to.protocol === 'http:') return 'it has no TLS';
  if (isInternal(to) && !isInternal(from)) return 'it is an internal address';
  const given = [to.href, ...to.searchParams.values()];
  const hasSecret = secrets.some((secret) => given.some((text) => (secret.length < 8 ? text === secret : text.includes(secret))));
  return hasSecret ? "its address holds the feed's key" : undefined;
}
