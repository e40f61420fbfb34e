import { z } from 'zod';
import * as wire from '../wire.js';

const changed = { created_at: wire.optional(wire.time), updated_at: wire.optional(wire.time) };

export const company = z.object({ name: wire.text, user_count: wire.optional(wire.integer) });

export const user = z.object({
  username: wire.text.refine((name) => /^[^\0]{1,200}$/.test(name), 'must be 1 to 200 characters'),
  email_addresses: wire.list(wire.text),
  description: wire.optional(wire.text),
  enabled: wire.optional(wire.boolean),
  ...changed,
});

export const licence = z.object({
  strain: wire.text,
  id: wire.integer,
  type: wire.optional(wire.text),
  products: wire.list(wire.text),
  limit_type: wire.optional(wire.text),
  is_unlimited: wire.optional(wire.boolean),
  limit: wire.optional(wire.integer),
  available_limit: wire.optional(wire.integer),
  start_date: wire.optional(wire.day),
  end_date: wire.optional(wire.day),
  ...changed,
});

/** The share of a licence that some users may use. */
export const limit = z.object({
  id: wire.integer,
  strain: wire.optional(wire.text),
  license_id: wire.optional(wire.integer),
  is_unlimited: wire.optional(wire.boolean),
  limit: wire.optional(wire.integer),
  usernames: wire.list(wire.text),
  ...changed,
});

export const alert = z.object({
  product_id: wire.text,
  emails: wire.list(wire.text),
  thresholds: wire.list(wire.integer),
  enabled: wire.optional(wire.boolean),
});

export type Company = z.infer<typeof company>;
export type User = z.infer<typeof user>;
export type Licence = z.infer<typeof licence>;
export type Limit = z.infer<typeof limit>;
export type Alert = z.infer<typeof alert>;
