export interface NormalisedUrl {
  url: string;
  /** The host, in lower case and punycode. It is null if the text does not parse as a URL, and then `url` is that text. */
  host: string | null;
}

const PARTS = /^(?:([a-z][a-z\d+.-]*):\/\/|\/\/)?([^/?#\\]*)(.*)$/is;

/**
 * The one form in which URLs are stored and looked up. Only the scheme and the host are touched, because a server may
 * tell apart any two spellings of a path or query.
 */
export function normaliseUrl(text: string): NormalisedUrl {
  const given = text.trim();
  const [, written, authority = '', rest = ''] = PARTS.exec(given) ?? [];
  const scheme = written?.toLowerCase() ?? 'http';
  const user = authority.slice(0, authority.lastIndexOf('@') + 1);
  const parsed = /\s/.test(authority) ? null : URL.parse(`${scheme}://${authority.slice(user.length)}`);
  // Without a scheme and "//", a colon before an @ marks an address such as mailto:a@b, and not a user with a password.
  if (!parsed?.hostname || (!written && user.includes(':'))) return { url: given, host: null };
  const url = `${scheme}://${user}${parsed.host.toLowerCase()}${rest.startsWith('/') ? '' : '/'}${rest}`;
  return { url, host: parsed.hostname.toLowerCase().replace(/\.$/, '') };
}
