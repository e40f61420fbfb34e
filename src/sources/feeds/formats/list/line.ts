// Finds the values in one line of a plain list, or in one cell of a table.
import { FILE_ENDING } from '../../../../core/domain.js';
import { hashTypeOf } from '../../../../core/hashes.js';
import { MAX_VALUE_LENGTH, refang } from '../../../../core/value.js';
import { readListed, type Listed } from '../../statement.js';
import { readDeclared } from '../fields.js';
import { isHarmlessName, isOtherName, isUrlName, mentionsIndicators, wordsOf } from './names.js';
import { beginsSentence, warnsOff } from './prose.js';

export const NO_VALUE = 'It is not a hash, URL, domain, address or range';
export const IN_PROSE = 'It is part of a sentence or a remark. If it is an indicator, put it on a line of its own';

export interface Line {
  subjects: Listed[];
  /** What looks like a value and was not taken. It is empty if the line has only words. */
  skipped: { text: string; reason: string }[];
  /** Whether the line has words beside its values. */
  hasWords: boolean;
}

export const mayBeFileName = (text: string): boolean => FILE_ENDING.test(text) && !/:\/\/|[[({](?:\.|dot)/i.test(text);

export const withoutComment = (line: string): string => line.replace(/\s(?:#|;|\/\/\s).*|#(?<=^[^\s/#]+#)(?![@?$]?#).*/, '');

const PLAIN_VALUE = /^[a-z\d][^\s,;|"]*[\w/=]$/i;
const URL_START = /^\W*[a-z][a-z*_]*(?:[[(]s[\])])?\[?:\]?\/\//i;
const SPACED_HOST = /\/\/[\w.-]+ \.[a-z]/;
const NEXT_URL = /[,;|](?=["'<]?h(?:tt|xx)ps?\[?:)/i;
/** A URL such as `http://a.example/my file.exe`, which has spaces in the name of its file. */
const SPACED_URL = /^\w+:\/\/(?:[^\s/]*\/)+[^\s./]*(?: [^\s(#;-]\S*)+(?<=\.\w{2,4})$/;
const MEANT_AS_VALUE = /^[\da-f]{20,}$|[a-z].*\.\w\w|\d\.\d+\.\d+\.\d|\[\.\]/i;
const LONGEST_LABEL = 4;

/** An ad blocker's rule: an exception, one for an address, one that hides a part of a page, or one for certain sites. */
export const AD_RULE = /^(?:@@|\|\|[\w.*-]+(?:[$/:^]|$)|[\w.,~*-]+#[@?$%]{0,2}#\S|[^\s$]*\$(?:\S*,)?(?:domain|denyallow)=)/;
const BLOCKING_RULE = /^\|\|([^\s^$|]+)\^?\|?(?:\$(?:(?:all|important|document|doc)(?:,|$))+)?$/;

export const isDefanged = (text: string): boolean => refang(text) !== text;

/** The subjects of a text that is said to be a URL. A bare host is then its front page, and not all that is on it. */
export function asUrls(subjects: Listed[], text: string): Listed[] {
  return subjects.flatMap((subject) => {
    if (subject.type === 'url' || subject.type === 'file') return subject;
    // Only the text has the port.
    const readings = [...(subjects.length === 1 ? [text] : []), subject.value].map((one) => readDeclared('url', one));
    return readings.find((urls) => typeof urls !== 'string') ?? subject;
  });
}

/** Removes the bullets, brackets, quotes and punctuation around a word. */
function bare(word: string): string {
  const text = word.replace(/^(?:[-–—•·▪●◦‣>("'`“‘<=\uf0b7]|\*(?!\.))+/, '');
  const isWrapped = /^[-•]?[("'`“‘<*=]/.test(word);
  if (URL_START.test(text)) return text.replace(isWrapped || isDefanged(text) ? /[)"'`”’>*,;.]{1,5}$/ : /[,;]{1,5}$/, '');
  return text.replace(/(?:[)"'`”’>*.!]|(?<!:):){1,5}$/, '');
}

/** A separator may be part of a URL. So may another URL, in its query. */
function splitUrls(word: string): string[] {
  const [before = ''] = word.split(/[?#]/, 1);
  const urls = before.split(NEXT_URL);
  return urls.with(-1, urls.at(-1) + word.slice(before.length));
}

function wordsIn(line: string): string[] {
  return line
    .replace(/ ?([[({](?:\.|dot)[\])}]) ?/gi, '$1')
    .replace(/(?<=^|\s)([\d.[\]]{7,21}) [-–] (?=[\d.[\]]{7,21}(?:\s|$))/g, '$1-')
    .replace(/(?<=\d) (?=255\.\d+\.\d+\.\d)/g, '/')
    .replace(/(?<!\S)(md5|sha-?\d+|ip|domain|url)[:=](?=[^\s/])/gi, '$1: ')
    .split(/\s+/)
    .flatMap((word) => (URL_START.test(word) ? splitUrls(word) : word.split(/[,;|]/)))
    .filter(Boolean);
}

/** Why a value that follows these words is not taken. `isSure` says that it is a hash or defanged, as a reference is not. */
function objectionTo(label: string[], isFirst: boolean, isSure: boolean): string | undefined {
  const words = wordsOf(label.filter((word) => !/\.\w/.test(word)).join(' '));
  const endsInColon = /[:=]$/.test(label.at(-1) ?? '');
  if (label.length > LONGEST_LABEL || !(isFirst || endsInColon)) return IN_PROSE;
  if (isOtherName(words) || isHarmlessName(words) || /^(?:your|client)\b/.test(words))
    return `It is labelled "${label.join(' ').replace(/:$/, '')}"`;
  return mentionsIndicators(words.replace(/\bc c\b/, 'c2')) || isSure ? undefined : IN_PROSE;
}

const unread = (text: string, reason: string): Line => ({ subjects: [], skipped: [{ text, reason }], hasWords: true });

/**
 * Takes the values that begin the line or follow a label such as `C2:`. A value in a sentence or a remark is skipped, because
 * advisories name harmless sites there.
 */
export function readLine(line: string): Line {
  if (AD_RULE.test(line)) {
    const [, blocked] = BLOCKING_RULE.exec(line) ?? [];
    return blocked ? readLine(blocked) : unread(line, "It is an ad blocker's rule that does not block a whole site");
  }
  const whole = line.length > MAX_VALUE_LENGTH || !(PLAIN_VALUE.test(line) || SPACED_URL.test(line)) ? [] : readListed(line);
  const read: Line = { subjects: whole, skipped: [], hasWords: false };
  if (whole.length > 0) return read;
  if (SPACED_HOST.test(line)) return unread(line, 'Its URL has a space in the name of its host');
  const words = wordsIn(line).map((word) => ({ word, text: word.length > MAX_VALUE_LENGTH ? '' : bare(word) }));
  const hasHash = words.some(({ text }) => hashTypeOf(text));
  let [label, objection] = [[] as string[], undefined as string | undefined];
  let [last, isVouched, isUrl] = ['', false, false];
  for (const { word, text } of words) {
    const subjects = readListed(text);
    const isFileName = hasHash && (subjects.length === 0 ? /\.[a-z]\w*$/i.test(text) : mayBeFileName(text));
    if (subjects.length > 0 && !isFileName) {
      const isSure = subjects[0]?.type === 'file' || isDefanged(text);
      if (label.length > 0) objection = objectionTo(label, read.subjects.length === 0, isSure);
      else if (word.startsWith('(') && read.subjects.length > 0) objection = IN_PROSE;
      if (objection) read.skipped.push({ text, reason: objection });
      else {
        if (label.length > 0) isUrl = isUrlName(wordsOf(label.join(' ')));
        read.subjects.push(...(isUrl ? asUrls(subjects, text) : subjects));
        [last, isVouched] = [text, isVouched || isSure || /[:=]$/.test(label.at(-1) ?? '')];
      }
      label = [];
    } else if (isFileName) read.hasWords = true;
    else if (label.length === 0 && MEANT_AS_VALUE.test(word.slice(0, 300))) read.skipped.push({ text: word, reason: NO_VALUE });
    else if (
      label.length > 0 ? /[\p{L}:=]/u.test(word) : /\p{L}/u.test(word) && !/^(?:and|or|o|[a-z][.)]|\d[\d:.TZ+-]+)$/.test(word)
    ) {
      label.push(word);
      read.hasWords = true;
    }
  }
  const at = last && read.hasWords ? line.indexOf(last) : -1;
  const after = at < 0 ? '' : line.slice(at + last.length);
  if (warnsOff(after)) return unread(line, 'Its remark says that it is harmless');
  return !isVouched && beginsSentence(last, after) ? unread(line, IN_PROSE) : read;
}
