// The building blocks of the configuration's schema. YAML scalars and environment variables both arrive as text.
import { unescape } from 'node:querystring';
import { validate as isCron } from 'node-cron';
import { z } from 'zod';
import { describe, isProgrammingError } from './failure.js';
import { registerSecret } from './secrets.js';
import { parseTimeSpec, readDuration } from './time.js';

const MAX_TEXT = 4096;

export const text = z.string().min(1, 'is empty').max(MAX_TEXT);

export const secret = text.overwrite(registerSecret);

/** A header may not hold a line break, which a key that was pasted or read from a file often ends in. */
export const headerSecret = z
  .string()
  .trim()
  .pipe(secret.regex(/^[ -~]*$/, 'must be one line of ASCII characters'));

const MIN_TOKEN = 16;

/** A secret that opens our own server, and so must be too long to guess. */
export const token = secret.min(MIN_TOKEN, `must have at least ${MIN_TOKEN} characters. \`openssl rand -hex 24\` makes one.`);

/** The loader resolves every option that is marked like this against the directory of the config file. */
export const path = text.meta({ format: 'path' });

export const flag = z.union([z.boolean(), z.stringbool()], 'must be true or false');

export function number(min: number, max: number): z.ZodType<number, unknown> {
  const error = `must be a number from ${min} to ${max}`;
  return z.coerce.number(error).min(min, error).max(max, error);
}

export function integer(min: number, max: number): z.ZodType<number, unknown> {
  const error = `must be a whole number from ${min} to ${max}`;
  return z.coerce.number(error).int(error).min(min, error).max(max, error);
}

/** A length of time such as `30s`, as seconds. */
export function duration(min: string, max: string): z.ZodType<number, string> {
  const error = `must be a length of time with its unit, from ${min} to ${max}`;
  const bound = (limit: string): number => readDuration(limit) ?? NaN;
  return text.transform(readDuration).pipe(z.number(error).min(bound(min), error).max(bound(max), error));
}

/** Turns a parser that throws into a zod transform that reports the error as an issue. */
export function parsedBy<T>(parse: (value: string) => T): (value: string, context: z.RefinementCtx) => T {
  return (value, context) => {
    try {
      return parse(value);
    } catch (error) {
      if (isProgrammingError(error)) throw error;
      context.addIssue(describe(error));
      return z.NEVER;
    }
  };
}

/** A time, or an age such as `30d`. */
export const timeSpec = text.transform(parsedBy(parseTimeSpec));

export function schedule(defaultCron: string): z.ZodType<string, string | undefined> {
  return text
    .refine(isCron, 'is not a cron expression such as "*/5 * * * *"')
    .default(defaultCron)
    .describe('When to poll: cron, in UTC.');
}

/** An http or https address. Credentials in it would end up in logs, so they are refused. */
export const httpUrl = z
  .url({ protocol: /^https?$/, error: 'must be an address that begins with http:// or https://', abort: true })
  .refine((url) => !/^\w+:\/\/[^/]*@|[?#]/.test(url), 'must not hold credentials, a query or a fragment');

/** An address that may hold a password. */
export function secretUrl(protocol: RegExp, example: string): z.ZodType<string, string> {
  const error = `must be an address such as ${example}, with special characters percent-encoded`;
  return text
    .refine((url) => URL.canParse(url) && protocol.test(new URL(url).protocol), { error, abort: true })
    .overwrite((url) => {
      const { password = '', searchParams } = URL.parse(url) ?? {};
      [password, unescape(password), searchParams?.get('password') ?? ''].forEach(registerSecret);
      return url;
    });
}
