// What the name of a column, a JSON key, a heading or a label says about the values under it.

/** The name's words in lower case, with one space between them. `SHA-256 Hash` and `sha256Hash` both give `sha256 hash`. */
export function wordsOf(name: string): string {
  return name
    .slice(0, 200)
    .replace(/\(s\)/g, '')
    .replace(/(?<=[a-z\d])(?=[A-Z][a-z]|URL|IP)/g, ' ')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, ' ')
    .replace(/\b(sha|md) (?=\d)/g, '$1')
    .trim();
}

const anyOf = (words: string): RegExp => new RegExp(`\\b(?:${words.trim().replace(/\s+/g, '|')})(?:e?s)?\\b`);
const madeOf = (words: RegExp, qualifiers: RegExp): RegExp =>
  new RegExp(`^(?:${qualifiers.source} )*${words.source}(?: (?:${words.source}|${qualifiers.source}))*$`);

const GENERAL = anyOf('indicator ioc observable value artifact');
const TYPED = anyOf(
  'url uri domain host hostname fqdn ip ipv4 ipv6 ipaddr ipaddress address cidr prefix network range subnet hash md5 sha1 sha256',
);
const QUALIFIER = anyOf('file name sum dst dest destination src source remote c2 malicious defanged port of compromise related');
const ROLE = anyOf('c2 c&c cnc server payload download dropper loader sample phishing infrastructure');
const [GENERAL_NAME, TYPED_NAME] = [madeOf(GENERAL, QUALIFIER), madeOf(TYPED, QUALIFIER)];

/** Things that look like indicators and are none. */
const LOOKALIKE = anyOf(`
  ref reference link permalink filename file.name filepath path attachment process version
  imphash imp.hash import.hash authentihash pehash vhash rich ja3 ja3s jarm x509 certificate fingerprint thumbprint mutex regkey`);

/** Things that are said about an indicator. */
const CONTEXT = anyOf(`
  report reporter advisory article blog virustotal vt sandbox analysis documentation docs detail info more see reading source.ur[il] feed homepage terms license
  comment note remark description title tag label author contact credit victim target sensor error message
  id uuid guid date time timestamp family malware signature`);

/** Whether the name is one such as `indicator` or `ioc_value`, which says that this is the column that matters. */
export const isGeneralName = (words: string): boolean => GENERAL_NAME.test(words);

/** Whether the name is a general one, or one such as `dst_ip` or `SHA-256`. */
export const isIndicatorName = (words: string): boolean =>
  isGeneralName(words) || (TYPED_NAME.test(words) && !isOtherName(words));

/** Whether the name is one such as `url` or `Phishing URLs`, and not `Domain or URL`. */
export const isUrlName = (words: string): boolean =>
  /\bur[il]s?\b/.test(words) && !TYPED.test(words.replace(/\bur[il]s?\b|\baddress\b/g, ''));

const HARMLESS = /\b(?:legit(?:imate)?|benign|harmless|known good|victims?|(?:non|not) malicious)\b/;

/** Whether a heading or a label says that its values are harmless. "Sites imitating legitimate ones" does not. */
export function isHarmlessName(words: string): boolean {
  const at = words.search(HARMLESS);
  const isOwn = at >= 0 && !/(?<!follow|host)ing\b|\b(?:malicious|c2|fake|that|to|against)\b/.test(words.slice(0, at));
  return isOwn || /\b(?:do not|don t|never) block\b|\bnot be blocked\b|^false positives?$/.test(words);
}

export const isLookalikeName = (words: string): boolean => LOOKALIKE.test(words);

export const mentionsIndicators = (words: string): boolean => GENERAL.test(words) || TYPED.test(words) || ROLE.test(words);

/** Whether the values under this name are references, file names, remarks and so on. */
export function isOtherName(words: string): boolean {
  const isOwn = /\b(?:malware|malicious) (?:url|domain|host|ip|hash|md5|sha)/.test(words);
  return LOOKALIKE.test(words) || /^sources?$/.test(words) || (CONTEXT.test(words) && !isOwn);
}
