import { readTlp, strictest, type Tlp } from '../../../../records/marking.js';
import type { Listed, Reading, Statement, Unusable } from '../../statement.js';

export type Details = Omit<Statement, keyof Listed>;

const LONGEST_QUOTE = 200;
const MARKING = /(?<![\w/.-])TLP[:_ -]{0,3}(CLEAR|WHITE|GREEN|AMBER(?: ?[+-] ?STRICT)?|RED)\b/gi;

/** The strictest TLP marking that the text mentions. */
export function markingIn(text: string): Tlp | undefined {
  if (!/tlp/i.test(text)) return undefined;
  return strictest(...new Set([...text.matchAll(MARKING)].map(([, name = '']) => readTlp(name.replace(/ ?[+-] ?/, '+')))));
}

/** Collects what a list says. */
export class Found {
  private readonly statements: Statement[] = [];
  private readonly unusable: Unusable[] = [];
  private tlp?: Tlp;

  take(subjects: Listed[], line: number | undefined, details?: Details): void {
    for (const { type, value, sha256, md5 } of subjects) {
      // A literal with all its fields takes half the memory of an object that gets them later.
      const statement = type === 'file' ? { type, value, sha256, md5, line } : { type, value, line };
      if (value.includes('\ufffd')) this.skip(value, 'It has bytes that are not UTF-8', line);
      else this.statements.push(details ? Object.assign(statement, details) : statement);
    }
  }

  skip(text: string, reason: string, line?: number): void {
    this.unusable.push({ text: text.trim().slice(0, LONGEST_QUOTE), reason, line });
  }

  /** A marking in a title, a comment or a footer applies to the whole list. */
  markAllBy(text: string): void {
    const tlp = markingIn(text);
    if (tlp) this.tlp = strictest(this.tlp, tlp);
  }

  reading(): Reading {
    if (this.tlp) for (const statement of this.statements) statement.tlp = strictest(statement.tlp, this.tlp);
    return { entries: new Map([['', this.statements]]), unusable: this.unusable };
  }
}
