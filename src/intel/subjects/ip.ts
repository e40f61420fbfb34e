import { asHost } from '../../core/address.js';
import type { SubjectModule } from './subject-type.js';

/** Its value is an address or a network, in the form that `readAddress` gives. */
export interface IpSubject {
  type: 'ip';
  value: string;
}

export const ip: SubjectModule<IpSubject> = {
  noun: 'address',
  create: (value) => ({ type: 'ip', value }),
  fields: ({ value }) => ({ ip: value, host: value.includes('/') ? null : asHost(value) }),
};
