import { normaliseUrl } from '../../core/url.js';
import type { SubjectModule } from './subject-type.js';

/** Its value is the URL in the form that `normaliseUrl` gives. */
export interface UrlSubject {
  type: 'url';
  value: string;
  host: string | null;
}

export const url: SubjectModule<UrlSubject> = {
  noun: 'URL',
  create: (value) => ({ type: 'url', value, host: normaliseUrl(value).host }),
  fields: ({ value, host }) => ({ url: value, host }),
};
