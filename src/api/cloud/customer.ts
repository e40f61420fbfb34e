// What the usage and the management endpoints have in common.
import type { z } from 'zod';
import { Failure } from '../../core/failure.js';
import { isJsonObject, stringifyJson } from '../../core/json.js';
import { redact } from '../../core/secrets.js';
import { check, parseBody, type Payload } from '../document.js';

export const CUSTOMER_API = '/api/customer_usage/v1';

/** Reads an answer with or without an envelope. These endpoints may report an error in a 200. */
export function readCustomerAnswer<T>(payload: Payload, schema: z.ZodType<T>): T {
  const document = parseBody(payload);
  const [inner, ...others] = isJsonObject(document) ? Object.values(document) : [];
  const content = isJsonObject(inner) && others.length === 0 ? inner : document;
  const errors = [...new Set([document, content])].flatMap((part) => (isJsonObject(part) && part.errors ? part.errors : []));
  if (errors.length === 0) return check(content, schema);
  const errorText = redact(stringifyJson(errors)).slice(0, 300);
  throw new Failure(
    /rate.?limit|too many requests/i.test(errorText) ? 'rate_limited' : 'refused',
    `The cloud answered with errors: ${errorText}`,
  );
}

const PASSWORD = /("password"\s*:\s*")(?:\\.|[^"\\])*|(<password>)(?:<!\[CDATA\[[^]*?(?:\]\]>|$)|[^<])*/g;

/** Redacts the passwords in a response, so that it can be archived or quoted in an error. */
export function withoutPasswords(body: Buffer): Buffer {
  return body.includes('password') ? Buffer.from(body.toString().replace(PASSWORD, '$1$2[redacted]')) : body;
}
