import { whyNeverSeen } from '../../../../core/value.js';
import { strictest, type Tlp } from '../../../../records/marking.js';
import type { Listed, Reading, Statement, Unusable } from '../../statement.js';
import { markingIn } from '../fields.js';

export type Details = Omit<Statement, keyof Listed>;

const LONGEST_QUOTE = 200;

/** Collects what a list says. */
export class Found {
  private readonly statements: Statement[] = [];
  private readonly unusable: Unusable[] = [];
  private tlp?: Tlp;

  take(subjects: Listed[], line: number | undefined, details?: Details): void {
    for (const { type, value, sha256, md5 } of subjects) {
      // A literal with all its fields takes half the memory of an object that gets them later.
      const statement = type === 'file' ? { type, value, sha256, md5, line } : { type, value, line };
      const objection = value.includes('\ufffd') ? 'It has bytes that are not UTF-8' : type === 'url' && whyNeverSeen(value);
      if (objection) this.skip(value, objection, line);
      else this.statements.push(details ? Object.assign(statement, details) : statement);
    }
  }

  skip(text: string, reason: string, line?: number): void {
    this.unusable.push({ text: text.trim().slice(0, LONGEST_QUOTE), reason, line });
  }

  /** A marking in a title, a comment or a footer applies to the whole list. */
  markAllBy(text: string): void {
    this.markAll(markingIn(text));
  }

  markAll(tlp: Tlp | undefined): void {
    if (tlp) this.tlp = strictest(this.tlp, tlp);
  }

  /** What was collected, or else what another format's reader has `read`, with the marking of the whole list. */
  reading(read: Reading = { entries: new Map([['', this.statements]]), unusable: this.unusable }): Reading {
    if (this.tlp) for (const statement of [...read.entries.values()].flat()) statement.tlp = strictest(statement.tlp, this.tlp);
    return read;
  }
}
