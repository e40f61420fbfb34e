import { z } from 'zod';
import { describe, Failure } from '../core/failure.js';
import { isJsonObject, parseJson, type Json } from '../core/json.js';
import { readFields, type DroppedField, type FieldRules } from './fields.js';
import type { HttpResponse } from './response.js';
import { parseXml } from './xml.js';

/** A body, with its parse if there is one. The parse takes several times the memory of the bytes. */
export interface Payload {
  body: Buffer;
  parsed?: Json;
}

/** A document, with the response that it was read from. */
export interface Answer<Document> extends HttpResponse, Payload {
  document: Document;
}

/** The result of parsing one part of a document: its value, or the problem and the payload that has it. */
export type ParseResult<T> =
  | { value: T; dropped?: DroppedField[]; problem?: never; payload?: never }
  | { value?: never; dropped?: never; problem: string; payload: Json };

/** Reads JSON or XML, whichever the body is, unless it has been parsed already. Callers must not change the result. */
export function parseBody({ body, parsed }: Payload): Json {
  if (parsed !== undefined) return parsed;
  const text = body.toString().trimStart();
  try {
    return text.startsWith('<') ? parseXml(text) : parseJson(text);
  } catch (cause) {
    throw new Failure('bad_response', describe(cause), { cause });
  }
}

/** Parses a response once, for `read` and for the transform of the page that a source makes of the answer. */
export function toAnswer<Document>(response: HttpResponse, read: (payload: Payload) => Document): Answer<Document> {
  const payload = { ...response, parsed: parseBody(response) };
  return { ...payload, document: read(payload) };
}

/** What is wrong with a value, in one line that quotes none of it. */
export function problemsOf({ issues }: z.ZodError): string {
  const problems = issues
    .slice(0, 3)
    .map(({ path, message }) => (path.length > 0 ? `${path.join('.').slice(0, 100)}: ${message}` : message));
  return problems.join('; ');
}

/** Throws `bad_response` unless `value` fits `schema`, once the bad fields that it can do without are left out. */
export function checkFields<T>(value: Json, schema: z.ZodType<T>, rules: FieldRules): { data: T; dropped: DroppedField[] } {
  const result = readFields(schema, value, rules);
  if (result.error) throw new Failure('bad_response', problemsOf(result.error), { cause: result.error });
  return result;
}

/** Like `checkFields`, but any bad field is an error. */
export const check = <T>(value: unknown, schema: z.ZodType<T>): T => checkFields(value as Json, schema, { lenient: false }).data;

/** Makes a schema that leaves bad optional fields out silently. It is for a client whose response is transformed later. */
export function tolerant<T>(schema: z.ZodType<T>, rules: FieldRules): z.ZodType<T> {
  return z.transform((value) => checkFields(value as Json, schema, rules).data);
}

/** Reads what is inside a cloud response's envelope, whatever the envelope's key. */
export function readEnvelope<T>(payload: Payload, schema: z.ZodType<T>): T {
  const document = parseBody(payload);
  const contents = isJsonObject(document) ? Object.values(document) : [];
  if (contents.length !== 1) throw new Failure('bad_response', 'it has no envelope');
  return check(contents[0], schema);
}
