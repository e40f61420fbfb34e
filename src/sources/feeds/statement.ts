// What a feed, a file or an operator says, as the readers of every format give it.
import { prefixLength, isIpv6, readAddressRange, specialUseOf } from '../../core/address.js';
import { hasRealSuffix, isPublicSuffix, MAX_DOMAIN_LENGTH } from '../../core/domain.js';
import { hashTypeOf, isEmptyFileHash } from '../../core/hashes.js';
import { readValue, refang, whyNeverSeen } from '../../core/value.js';
import type { Tlp } from '../../records/marking.js';
import type { SubjectType } from '../../records/sighting.js';

/** A subject, in the form in which it is stored. A file's `value` is its best hash, and `sha256` and `md5` may repeat that. */
export interface Listed {
  type: SubjectType;
  value: string;
  sha256?: string;
  md5?: string;
}

export type Named = { value: string; sha256?: string | null; md5?: string | null };

/** The values that a subject goes by: its own, and a file's other hashes. They may repeat. */
export const namesOf = ({ value, sha256, md5 }: Named): string[] => [value, sha256 ?? value, md5 ?? value];

/** What is said of one subject. Its times are Unix seconds. What it leaves out comes from the feed's options or the command's flags. */
export interface Statement extends Listed {
  verdict?: 'malicious' | 'suspicious';
  families?: string[];
  actors?: string[];
  tlp?: Tlp;
  first_seen?: number;
  last_seen?: number;
  /** It may be in the past. */
  expires_at?: number;
  /** The source's own name for it, or its comment. */
  reason?: string;
  /** It is set where a statement keeps the privacy of an earlier listing. */
  isPrivate?: boolean;
  /** Its line in a list. */
  line?: number;
}

/** Something that was meant as an indicator, and cannot be one. */
export interface Unusable {
  text: string;
  reason: string;
  line?: number;
  /** Set if usable indicators may be missing or held back because of it, so that `status` warns. */
  isPressing?: boolean;
}

/**
 * What a document says, by the id of each of its entries: a STIX indicator, a MISP event, or '' for a whole list. An entry's statements
 * replace all that it said before, so a revoked one has none.
 */
export interface Reading {
  entries: Map<string, Statement[]>;
  /** For each entry of a file that is revoked, one of its subjects, with the time of that version in `last_seen`. */
  revoked?: Map<string, Statement>;
  unusable: Unusable[];
}

/** One file from its hashes, which are in lower case. A source may give the empty file's hash in place of one that it lacks. */
export function fileOf(hashes: string[]): Listed | undefined {
  const own = hashes.every(isEmptyFileHash) ? hashes : hashes.filter((hash) => !isEmptyFileHash(hash));
  const [sha1, sha256, md5] = (['sha1', 'sha256', 'md5'] as const).map((type) => own.find((hash) => hashTypeOf(hash) === type));
  const value = sha1 ?? sha256 ?? md5;
  return value ? { type: 'file', value, sha256, md5 } : undefined;
}

/** Matches a name that needs no normalising, as most in a long list do. */
const PLAIN_DOMAIN = /^(?:(?!xn--)[a-z\d-]{1,63}\.){1,10}[a-z]{2,63}$/;

/**
 * The subjects that one value stands for, as it may be pasted or defanged. There are several for a URL without a scheme, and for a
 * range that is not one network. There are none if the text is no single hash, URL, domain, address or range.
 */
export function readListed(text: string): Listed[] {
  if (PLAIN_DOMAIN.test(text) && text.length <= MAX_DOMAIN_LENGTH)
    return hasRealSuffix(text) ? [{ type: 'domain', value: text }] : [];
  const hashType = hashTypeOf(text);
  if (hashType)
    return [{ type: 'file', value: text.toLowerCase(), ...(hashType !== 'sha1' && { [hashType]: text.toLowerCase() }) }];
  const value = readValue(text.replace(/^\s*\*?\.(?=[^\s.]+\.\S)/, ''));
  if (!value) return (readAddressRange(refang(text)) ?? []).map((network) => ({ type: 'ip', value: network }));
  const { type, forms, maybeSeveral } = value;
  const [form] = forms;
  if (maybeSeveral) return [];
  if (type === 'ip') return [{ type, value: form }];
  if (type === 'host') return form.length <= MAX_DOMAIN_LENGTH && hasRealSuffix(form) ? [{ type: 'domain', value: form }] : [];
  if (type !== 'url') return [fileOf([form]) as Listed];
  const hasScheme = /^[^/]*:\/\//.test(refang(text));
  return (hasScheme ? [form] : forms).map((url) => ({ type, value: url }));
}

/** The shortest prefixes that an indicator's network may have. The widest on public blocklists are of this size. */
const WIDEST = { ipv4: 10, ipv6: 19 };
const WIDEST_ALLOWED = 7;

const PUBLIC_SUFFIX = 'It is a public suffix, under which anyone can have a name';

/** Why listing the subject would block far more than a threat, or nothing. It is undefined for a subject that may be listed. */
export function whyRefused({ type, value }: Listed): string | undefined {
  if (type === 'domain' && isPublicSuffix(value, true)) return PUBLIC_SUFFIX;
  if (type !== 'ip') return type === 'url' ? whyNeverSeen(value) : undefined;
  const widest = isIpv6(value) ? WIDEST.ipv6 : WIDEST.ipv4;
  if (prefixLength(value) < widest) return `It is wider than /${widest}`;
  const use = specialUseOf(value);
  return use && `It has ${use} addresses`;
}

/**
 * Why allowing the subject would silence far too much. Lists of popular sites have hosters' suffixes such as `duckdns.org`, under
 * which many threats are, so only an operator may allow one of those.
 */
export function whyNotAllowed({ type, value }: Listed, isFromFeed: boolean): string | undefined {
  if (type === 'domain' && isPublicSuffix(value, isFromFeed)) return PUBLIC_SUFFIX;
  return type === 'ip' && prefixLength(value) < WIDEST_ALLOWED ? `It is wider than /${WIDEST_ALLOWED}` : undefined;
}
