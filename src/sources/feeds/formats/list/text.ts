// Reads a plain list: a value or several on a line, as in a blocklist, a hosts file or text pasted from an advisory.
import { markingIn, type Found } from './found.js';
import { NO_VALUE, readLine, withoutComment } from './line.js';
import { isIndicatorName, isLookalikeName, mentionsIndicators, wordsOf } from './names.js';

export const COMMENT = /^\s*(?:"?#|;|!|\/\/(?:\s|$)|\[Adblock|```\w*$)/;

/** The address at which a line of a hosts file points its names. */
export const HOSTS_ADDRESS =
  /^\s*(?:0\.0\.0\.0|127\.0\.[01]\.1|255\.255\.255\.255|::1?|f[ef]0[02]::\d|fe80::1%\w+)\s+(?=[^\s#;])/;
const LOCAL_NAMES = /(?<!\S)(?:localhost(?:\.localdomain)?|local|broadcasthost|ip6-\w+|0\.0\.0\.0)(?!\S)/g;

const LONGEST_HEADING = 6;

/** Each line with its number. The lines are never all in memory. */
export function* linesOf(text: string): Generator<[line: string, number: number]> {
  for (let [start, number] = [0, 1]; start < text.length; number++) {
    const end = text.indexOf('\n', start);
    yield [text.slice(start, end < 0 ? undefined : end), number];
    start = end < 0 ? text.length : end + 1;
  }
}

/** Whether the values below this heading are references, file names and the like. It is undefined for a line that is no heading. */
export function headsLookalikes(line: string): boolean | undefined {
  const words = wordsOf(line);
  if (words.split(' ').length > LONGEST_HEADING) return line.endsWith(':') ? false : undefined;
  const isOther = /^(?:sources|see also|further reading)$/.test(words) || isLookalikeName(words);
  if (isOther) return !/\b(?:and|malicious|phishing)\b/.test(words) && !/: *\S/.test(line);
  return line.endsWith(':') || isIndicatorName(words) || (mentionsIndicators(words) && /s$/.test(words)) ? false : undefined;
}

export function readText(text: string, found: Found): void {
  let lookalikes: string | undefined;
  for (const [written, number] of linesOf(text)) {
    if (COMMENT.test(written)) {
      found.markAllBy(written);
      const heading = /^##+ ([\p{L} ]+):?$/u.exec(written)?.[1];
      lookalikes = heading && headsLookalikes(heading) ? heading : undefined;
      continue;
    }
    const plain = withoutComment(written.trim()).trim();
    const line = HOSTS_ADDRESS.test(plain) ? plain.replace(HOSTS_ADDRESS, '').replace(LOCAL_NAMES, '').trim() : plain;
    if (!/[\p{L}\p{N}]|::/u.test(line)) continue;
    const { subjects, skipped, hasWords } = readLine(line);
    const tlp = markingIn(written);
    if (subjects.length === 0) found.markAllBy(written);
    for (const { text, reason } of skipped) found.skip(text, reason, number);
    if (subjects.length > 0) {
      if (lookalikes && !(hasWords && line.includes(': '))) found.skip(line, `It is under the heading "${lookalikes}"`, number);
      else found.take(subjects, number, tlp && { tlp });
    } else if (skipped.length === 0) {
      const isOther = headsLookalikes(line);
      if (isOther !== undefined) lookalikes = isOther ? line.replace(/:$/, '') : undefined;
      else if (!tlp) found.skip(line, NO_VALUE, number);
    }
  }
}
