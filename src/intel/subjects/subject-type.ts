import type { Sql } from '../../backends/database/database.js';
import type { HashType } from '../../core/hashes.js';

/** What sightings may tell of a subject beside its value. */
export interface Details {
  sha256: string | null;
  md5: string | null;
  size: number | null;
}

/** The fields under which lookups and plain JSON give a subject of any type. */
export type SubjectFields = Record<HashType | 'url' | 'host' | 'domain' | 'ip', string | null> & { size: number | null };

export type Resolved = Record<'value' | 'subject', string>;

export interface SubjectModule<Subject> {
  /** As a sentence names one. */
  noun: string;
  /** `value` is in the form in which it is stored. */
  create(value: string, details: Details): Subject;
  fields(subject: Subject): Partial<SubjectFields>;
  /** The subjects that some values stand for. Default: each value is its own subject. */
  resolve?: (sql: Sql, values: string[], withPrivate: boolean) => Promise<Resolved[]>;
}
