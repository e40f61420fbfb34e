// Reads a plain list: a value or several on a line, as in a blocklist, a hosts file or text pasted from an advisory.
import type { Tlp } from '../../../../records/marking.js';
import { markingIn } from '../fields.js';
import type { Found } from './found.js';
import { headingAfter, headingIn, isHeading, isUnder, type Heading } from './headings.js';
import { asUrls, NO_VALUE, readLine, withoutComment } from './line.js';

/** A spreadsheet's errors, such as #N/A, only begin like comments. */
export const COMMENT = /^\s*(?:"?#(?!N\/A|REF!|VALUE!|DIV\/0!|NAME\?|NUM!)|;|!|\/\/(?:\s|$)|\[Adblock|```\w*$)/;

/** The address at which a line of a hosts file points its names. */
export const HOSTS_ADDRESS =
  /^\s*(?:0\.0\.0\.0|127\.0\.[01]\.1|255\.255\.255\.255|::1?|f[ef]0[02]::\d|fe80::1%\w+)\s+(?=[^\s#;])/;
const LOCAL_NAMES = /(?<!\S)(?:localhost(?:\.localdomain)?|local|broadcasthost|ip6-\w+|0\.0\.0\.0)(?!\S)/g;

/** Each line with its number. The lines are never all in memory. */
export function* linesOf(text: string): Generator<[line: string, number: number]> {
  for (let [start, number] = [0, 1]; start < text.length; number++) {
    const end = text.indexOf('\n', start);
    yield [text.slice(start, end < 0 ? undefined : end), number];
    start = end < 0 ? text.length : end + 1;
  }
}

export function readText(text: string, found: Found): void {
  let heading: Heading | undefined;
  /** The marking of a first line that has words beside its value, and so may be a title. */
  let titleTlp: Tlp | undefined;
  let [isFirst, isUrlColumn] = [true, false];
  for (const [written, number] of linesOf(text)) {
    if (COMMENT.test(written)) {
      found.markAllBy(written);
      heading = headingIn(written);
      continue;
    }
    const plain = withoutComment(written.trim()).trim();
    const line = HOSTS_ADDRESS.test(plain) ? plain.replace(HOSTS_ADDRESS, '').replace(LOCAL_NAMES, '').trim() : plain;
    const tlp = markingIn(written);
    if (!/[\p{L}\p{N}]|::/u.test(line)) {
      found.markAll(tlp);
      continue;
    }
    const { subjects, skipped } = readLine(line);
    for (const { text, reason } of skipped) found.skip(text, reason, number);
    if (subjects.length === 0) {
      found.markAll(tlp);
      if (skipped.length === 0) {
        heading = headingAfter(heading, line);
        if (isHeading(line)) isUrlColumn = isFirst && /^"?url"?$/i.test(line);
        else if (!tlp) found.skip(line, NO_VALUE, number);
      }
    } else if (heading && isUnder(heading, line, subjects)) {
      found.markAll(tlp);
      found.skip(line, `It is under the heading "${heading.text}"`, number);
    } else {
      if (isFirst && tlp && line.split(/\s+/).length > 2) titleTlp = markingIn(line);
      const own = tlp ?? titleTlp;
      found.take(isUrlColumn ? asUrls(subjects, line) : subjects, number, own && { tlp: own });
    }
    isFirst = false;
  }
}
