// The documented rules of the management endpoints, checked before anything is sent.
import { z } from 'zod';
import { Failure } from '../../core/failure.js';
import { problemsOf } from '../document.js';

const codes = (prefix: string, numbers: number[]): string[] =>
  numbers.map((number) => `${prefix}-${String(number).padStart(4, '0')}`);

const ALERT_PRODUCTS = [
  ...codes('TCA', [101, 103, 104, 105, 106, 201, 202, 203, 204, 205, 206, 207]),
  'TCA-0207-URL',
  ...codes('TCA', [301, 302, 303, 319, 320, 321, 401, 402, 403, 404, 405, 406, 407, 501, 502, 503]),
  ...codes('TCAI', [1, 11, 106, 320]),
];

export const STRAINS = ['PRODUCTS', 'BUNDLE'] as const;

const emails = z.array(z.string().regex(/^[^\s@,]+@[^\s@,]+$/, 'must be an e-mail address')).min(1, 'must name an address');
const someChange = (change: object): boolean => Object.values(change).some((value) => value !== undefined);

const userFields = z.strictObject({ email_addresses: emails, description: z.string(), enabled: z.boolean() });

export const newUser = userFields.extend({
  username: z
    .string()
    .regex(/^[a-z\d]([a-z\d/]*[a-z\d])?$/i, 'must be letters and digits, with / allowed inside')
    .refine((name) => !/test|demo|temp|trial/i.test(name), 'must not contain test, demo, temp or trial'),
});

export const userChange = userFields.partial().refine(someChange, 'nothing is to be changed');

const limitFields = z.strictObject({
  usernames: z.array(z.string().min(1)).min(1, 'must name a user'),
  is_unlimited: z.boolean().optional(),
  limit: z.int().min(0).optional(),
});

const EXCLUSIVE = 'a limit cannot be unlimited and have a number too';
const notBoth = ({ is_unlimited, limit }: Partial<z.infer<typeof limitFields>>): boolean => !is_unlimited || limit === undefined;

export const newLimit = limitFields
  .extend({ strain: z.enum(STRAINS), license_id: z.int().min(0) })
  .refine(notBoth, EXCLUSIVE)
  .refine(({ is_unlimited, limit }) => is_unlimited || limit !== undefined, 'a limit needs a number, or must be unlimited');

export const limitChange = limitFields.partial().refine(notBoth, EXCLUSIVE).refine(someChange, 'nothing is to be changed');

const THRESHOLD = 'must be a whole number from 1 to 100';

export const newAlert = z.strictObject({
  product_id: z.string().refine((id) => ALERT_PRODUCTS.includes(id), `must be one of ${ALERT_PRODUCTS.join(', ')}`),
  emails,
  thresholds: z.array(z.int(THRESHOLD).min(1, THRESHOLD).max(100, THRESHOLD)).min(1, 'must name a threshold'),
  enabled: z.boolean(),
});

export type NewUser = z.infer<typeof newUser>;
export type UserChange = z.infer<typeof userChange>;
export type NewLimit = z.infer<typeof newLimit>;
export type LimitChange = z.infer<typeof limitChange>;
export type NewAlert = z.infer<typeof newAlert>;

export function validate<T>(rule: z.ZodType<T>, value: T): T {
  const { data, error } = rule.safeParse(value);
  if (error) throw new Failure('usage', `Nothing was sent: ${problemsOf(error)}`);
  return data;
}
