// What the simulated APIs have in common: routes, errors, and documents as JSON or XML.
import type { IncomingHttpHeaders } from 'node:http';
import { stringify } from 'lossless-json';
import { z } from 'zod';

export interface Call {
  /** The groups of the route's pattern, percent-decoded. */
  parts: string[];
  query: URLSearchParams;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

export interface Reply {
  status?: number;
  headers?: Record<string, string>;
  body: string;
}

export interface Route {
  method: string;
  pattern: RegExp;
  answer: (call: Call) => Reply | Promise<Reply>;
}

/** `path` is a regular expression for the whole path. */
export const route = (method: string, path: string, answer: Route['answer']): Route => ({
  method,
  pattern: new RegExp(`^${path}$`),
  answer,
});

/** Thrown by a route to answer with an error. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

function toXml(name: string, value: unknown): string {
  const element = (content: string): string => (content === '' ? `<${name}/>` : `<${name}>${content}</${name}>`);
  if (value === undefined) return '';
  if (typeof value === 'object') {
    const children = Object.entries(value ?? {}).map(([key, member]) => toXml(Array.isArray(value) ? 'item' : key, member));
    return element(children.join(''));
  }
  return element(`${value as string}`.replace(/[&<>]|[^ -~]/gu, (character) => `&#${character.codePointAt(0)};`));
}

export function json(value: unknown, status?: number): Reply {
  return { status, headers: { 'content-type': 'application/json' }, body: stringify(value) ?? '' };
}

export const bodyOf = <T>({ body }: Call, schema: z.ZodType<T>): T => schema.parse(JSON.parse(body.toString()));

/** A route under `/_simulator/`. Those give other programs the controls that tests use directly. */
export function control(method: string, name: string, act: (call: Call) => unknown): Route {
  return route(method, `/_simulator/${name}`, (call) => json(act(call) ?? {}));
}

/** Wraps `content` in the envelope. Like the real cloud, it answers in XML unless JSON is requested. */
export function enveloped(envelope: string, content: unknown, format: string | null): Reply {
  if (format === 'json') return json({ [envelope]: content });
  if (format !== null && format !== 'xml') throw new HttpError(400, 'format must be xml or json');
  return {
    headers: { 'content-type': 'application/xml' },
    body: `<?xml version="1.0" encoding="UTF-8"?>\n${toXml(envelope, content)}`,
  };
}

export function readCount(query: URLSearchParams, name: string, fallback: number): number {
  const count = query.get(name) ?? String(fallback);
  if (/^\d+$/.test(count) && Number(count) >= 1 && Number(count) <= 1000) return Number(count);
  throw new HttpError(400, `${name} must be an integer from 1 to 1000`);
}

export function readFrom(format = '', value = ''): number {
  if (format === 'timestamp' && /^\d+$/.test(value)) return Number(value);
  if (format === 'utc' && /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d$/.test(value)) return Date.parse(`${value}Z`) / 1000;
  throw new HttpError(400, 'the time does not match its format');
}

/** The `query` in the envelope of a JSON request. */
export function readQuery<T>(call: Call, envelope: string, query: z.ZodType<T>): T {
  const content = bodyOf(call, z.record(z.string(), z.object({ query })))[envelope];
  if (!content) throw new HttpError(400, `the request must be under the key ${envelope}`);
  return content.query;
}
