import type { SubjectModule } from './subject-type.js';

/** Its value is in lower case and punycode. It covers its subdomains. */
export interface DomainSubject {
  type: 'domain';
  value: string;
}

export const domain: SubjectModule<DomainSubject> = {
  noun: 'domain',
  create: (value) => ({ type: 'domain', value }),
  fields: ({ value }) => ({ domain: value, host: value }),
};
