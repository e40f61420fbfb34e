// Reads a plain list: a value or several on a line, as in a blocklist, a hosts file or text pasted from an advisory.
import { refang } from '../../../../core/value.js';
import type { Listed } from '../../statement.js';
import { markingIn, type Found } from './found.js';
import { NO_VALUE, readLine, withoutComment } from './line.js';
import { isIndicatorName, mentionsIndicators, wordsOf } from './names.js';

/** A spreadsheet's errors, such as #N/A, only begin like comments. */
export const COMMENT = /^\s*(?:"?#(?!N\/A|REF!|VALUE!|DIV\/0!|NAME\?|NUM!)|;|!|\/\/(?:\s|$)|\[Adblock|```\w*$)/;

/** The address at which a line of a hosts file points its names. */
export const HOSTS_ADDRESS =
  /^\s*(?:0\.0\.0\.0|127\.0\.[01]\.1|255\.255\.255\.255|::1?|f[ef]0[02]::\d|fe80::1%\w+)\s+(?=[^\s#;])/;
const LOCAL_NAMES = /(?<!\S)(?:localhost(?:\.localdomain)?|local|broadcasthost|ip6-\w+|0\.0\.0\.0)(?!\S)/g;

const OTHER_HASHES = /^(?:\w+ )?(?:imphash|import hash|ja3s?|jarm|certificate|fingerprint|thumbprint)(?:e?s)?(?: hash(?:es)?)?$/;
const OTHER_NAMES = /^(?:\w+ )?(?:references?|sources|see also|further reading|file ?names?|file paths?|attachments|versions?)$/;

/** Each line with its number. The lines are never all in memory. */
export function* linesOf(text: string): Generator<[line: string, number: number]> {
  for (let [start, number] = [0, 1]; start < text.length; number++) {
    const end = text.indexOf('\n', start);
    yield [text.slice(start, end < 0 ? undefined : end), number];
    start = end < 0 ? text.length : end + 1;
  }
}

/** Whether the values below this heading are references, file names and the like. */
export const headsLookalikes = (line: string): boolean => [OTHER_HASHES, OTHER_NAMES].some((names) => names.test(wordsOf(line)));

/** Whether a line without values is surely a heading, and not a mistyped value. */
export const isHeading = (line: string): boolean => line.endsWith(':') || headsLookalikes(line) || isIndicatorName(wordsOf(line));

/** Whether a line with values is one of those that the heading announces. No reference or file name is defanged, or a hash. */
export function isUnder(heading: string, line: string, subjects: Listed[]): boolean {
  const hasHash = subjects.some(({ type }) => type === 'file');
  return hasHash === OTHER_HASHES.test(wordsOf(heading)) && refang(line) === line && !/^[\w -]+: /.test(line);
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
    const { subjects, skipped } = readLine(line);
    const tlp = markingIn(written);
    if (subjects.length === 0) found.markAllBy(written);
    for (const { text, reason } of skipped) found.skip(text, reason, number);
    if (subjects.length > 0) {
      if (lookalikes && isUnder(lookalikes, line, subjects)) found.skip(line, `It is under the heading "${lookalikes}"`, number);
      else found.take(subjects, number, tlp && { tlp });
    } else if (skipped.length === 0) {
      if (isHeading(line) || mentionsIndicators(wordsOf(line)))
        lookalikes = headsLookalikes(line) ? line.replace(/:$/, '') : undefined;
      if (!isHeading(line) && !tlp) found.skip(line, NO_VALUE, number);
    }
  }
}
