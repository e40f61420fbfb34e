import { z } from 'zod';
import { describe, Failure } from '../core/failure.js';
import { isJsonObject, parseJson, type Json } from '../core/json.js';
import { readFields, type DroppedField, type FieldRules } from './fields.js';
import type { HttpResponse } from './response.js';
import { parseXml } from './xml.js';

/** A document, with the response that it was read from. */
export interface Answer<Document> extends HttpResponse {
  document: Document;
}

/** The result of parsing one part of a document: its value, or the problem and the payload that has it. */
export type ParseResult<T> =
  | { value: T; dropped?: DroppedField[]; problem?: never; payload?: never }
  | { value?: never; dropped?: never; problem: string; payload: Json };

/** Parsed bodies are cached, because a source parses a body to find its cursor, and a transform then needs it again. */
const parsedBodies = new WeakMap<Buffer, Json>();

export const isParsed = (body: Buffer): boolean => parsedBodies.has(body);

/** A parsed body takes several times the memory of its bytes, which may be kept for longer. */
export function forgetDocument(body: Buffer): void {
  parsedBodies.delete(body);
}

/** Reads JSON or XML, whichever the body is. Callers must not change the result. */
function parseDocument(body: Buffer): Json {
  let document = parsedBodies.get(body);
  if (document === undefined) {
    const text = body.toString().trimStart();
    try {
      document = text.startsWith('<') ? parseXml(text) : parseJson(text);
    } catch (cause) {
      throw new Failure('bad_response', describe(cause), { cause });
    }
    parsedBodies.set(body, document);
  }
  return document;
}

/** What is wrong with a value, in one line that quotes none of it. */
export function problemsOf({ issues }: z.ZodError): string {
  const problems = issues
    .slice(0, 3)
    .map(({ path, message }) => (path.length > 0 ? `${path.join('.').slice(0, 100)}: ${message}` : message));
  return problems.join('; ');
}

export function check<T>(value: unknown, schema: z.ZodType<T>): T {
  const result = schema.safeParse(value);
  if (!result.success) throw new Failure('bad_response', problemsOf(result.error), { cause: result.error });
  return result.data;
}

/** Like `check`, but it leaves out the bad fields that `value` can do without. */
export function checkFields<T>(value: Json, schema: z.ZodType<T>, rules: FieldRules): { data: T; dropped: DroppedField[] } {
  const result = readFields(schema, value, rules);
  if (result.error) throw new Failure('bad_response', problemsOf(result.error), { cause: result.error });
  return result;
}

/** Makes a schema that leaves bad optional fields out without a word. It is for a client whose response is transformed later. */
export function tolerant<T>(schema: z.ZodType<T>, rules: FieldRules): z.ZodType<T> {
  return z.transform((value) => checkFields(value as Json, schema, rules).data);
}

export function readDocument<T>(body: Buffer, schema: z.ZodType<T>): T {
  return check(parseDocument(body), schema);
}

/** Reads what is inside a cloud response's envelope, whatever the envelope's key. */
export function readEnvelope<T>(body: Buffer, schema: z.ZodType<T>): T {
  const document = parseDocument(body);
  const contents = isJsonObject(document) ? Object.values(document) : [];
  if (contents.length !== 1) throw new Failure('bad_response', 'it has no envelope');
  return check(contents[0], schema);
}
