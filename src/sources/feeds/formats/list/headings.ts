// Follows the headings of an advisory, under some of which the values are no indicators.
import type { Listed } from '../../statement.js';
import { isDefanged } from './line.js';
import { isHarmlessName, isIndicatorName, mentionsIndicators, wordsOf } from './names.js';

/** A heading above values that are not taken. */
export interface Heading {
  text: string;
  kind: 'harmless' | 'hashes' | 'files' | 'references';
}

const KINDS: [Heading['kind'], RegExp][] = [
  ['hashes', /^(?:\w+ )?(?:imphash|import hash|ja3s?|jarm|certificate|fingerprint|thumbprint)(?:e?s)?(?: hash(?:es)?)?$/],
  ['files', /^(?:\w+ )?(?:file ?names?|file paths?|files?|scripts|attachments)(?: (?:dropped|created|written|observed))?$/],
  [
    'references',
    /^(?!malicious )(?:\w+ ){0,2}(?:references?|sources|resources|see also|further reading|(?:more|further) information|(?:useful|related|external) links|contacts?(?: us| information| details)?|versions?)$/,
  ],
];

const NUMBERING = /^(?:(?:\d+|[ivx]+|[a-z]|appendix|annex|section|table) )+/;
const COLON = /:[*_]*$/;

const titleOf = (line: string): string => wordsOf(line).replace(NUMBERING, '');
const isShort = (line: string): boolean => !line.endsWith('.') && titleOf(line).split(' ').length <= 6;

function headingOf(line: string): Heading | undefined {
  const words = titleOf(line);
  const isHarmless = COLON.test(line)
    ? isHarmlessName(words)
    : isShort(line) && isHarmlessName(words.replace(/ (?!.*block$).*/, ''));
  const kind = isHarmless ? 'harmless' : KINDS.find(([, names]) => names.test(words))?.[0];
  return kind && { text: line.replace(COLON, '').slice(0, 100), kind };
}

/** Whether a line without values is surely a heading, and not a mistyped value. */
export const isHeading = (line: string): boolean => COLON.test(line) || !!headingOf(line) || isIndicatorName(titleOf(line));

/** The heading that is in force after a line without values. A sentence does not end a section of harmless values. */
export function headingAfter(current: Heading | undefined, line: string): Heading | undefined {
  const mayEnd = current?.kind !== 'harmless' || isShort(line);
  return isHeading(line) || (mayEnd && mentionsIndicators(wordsOf(line))) ? headingOf(line) : current;
}

/** The heading that a comment is, as in Markdown. A list's own comments, such as `# Contact:`, head nothing. */
export function headingIn(comment: string): Heading | undefined {
  const [, marks, text = ''] = /^(#+) (.*)/.exec(comment.trim()) ?? [];
  const heading = headingOf(text.replace(COLON, ''));
  return marks !== '#' || (heading?.kind === 'harmless' && COLON.test(text)) ? heading : undefined;
}

/** Whether a line with values is one of those that the heading announces. No reference or file name is defanged, or a hash. */
export function isUnder({ kind }: Heading, line: string, subjects: Listed[]): boolean {
  if (kind === 'harmless') return true;
  if (isDefanged(line) || /^[\w -]+: /.test(line)) return false;
  if (kind === 'files') return subjects.every(({ type }) => type === 'domain');
  return subjects.some(({ type }) => type === 'file') === (kind === 'hashes');
}
