// What an indicator is about. Each type has a module here, and whatever treats the types differently does so through `ByType`.
import type { SubjectType } from '../../records/sighting.js';
import { domain, type DomainSubject } from './domain.js';
import { file, type FileSubject } from './file.js';
import { ip, type IpSubject } from './ip.js';
import type { Details, SubjectFields, SubjectModule } from './subject-type.js';
import { url, type UrlSubject } from './url.js';

export type Subject = FileSubject | UrlSubject | DomainSubject | IpSubject;

type SubjectOf<Type extends SubjectType> = Extract<Subject, { type: Type }>;

export const MODULES: { [Type in SubjectType]: SubjectModule<SubjectOf<Type>> } = { file, url, domain, ip };

/** A function for each type, so that the compiler names each place that a new type has yet to reach. */
export type ByType<Result, More extends unknown[] = []> = {
  [Type in SubjectType]: (subject: SubjectOf<Type>, ...more: More) => Result;
};

/** Makes one function of those for each type. */
export function byType<Result, More extends unknown[] = []>(
  cases: ByType<Result, More>,
): (subject: Subject, ...more: More) => Result {
  return (subject, ...more) => (cases[subject.type] as (subject: Subject, ...more: More) => Result)(subject, ...more);
}

const NO_DETAILS: Details = { sha256: null, md5: null, size: null };

export const NO_FIELDS: SubjectFields = {
  sha1: null,
  sha256: null,
  md5: null,
  size: null,
  url: null,
  host: null,
  domain: null,
  ip: null,
};

export const subjectOf = (type: SubjectType, value: string, details = NO_DETAILS): Subject =>
  MODULES[type].create(value, details);

export const nounOf = (type: SubjectType): string => MODULES[type].noun;

export function fieldsOf(subject: Subject): SubjectFields {
  return { ...NO_FIELDS, ...(MODULES[subject.type] as SubjectModule<Subject>).fields(subject) };
}
