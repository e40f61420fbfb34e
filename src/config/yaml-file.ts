// Reads a YAML file that a person wrote. No message here quotes a value, since any value may be a secret.
import { dirname, resolve } from 'node:path';
import { closest, distance } from 'fastest-levenshtein';
import { LineCounter, parseDocument, visit, type Document } from 'yaml';
import type { z } from 'zod';
import { describe, Failure } from '../core/failure.js';
import { isJsonObject, nestsDeeperThan } from '../core/json.js';
import { readTextFile } from '../core/text-file.js';
import { isPem } from '../core/tls.js';
import { childOf, formOf, keysOf, outlineOf, type Outline } from './outline.js';

const MAX_BYTES = 4_000_000;
const MAX_VALUE_BYTES = 1_000_000;
const MAX_DEPTH = 20;

type Path = PropertyKey[];

type Reference = Partial<Record<'name' | 'fallback' | 'file', string>>;

function nameOf(path: Path): string {
  return path.map((key, index) => (typeof key === 'number' ? `[${key}]` : `${index > 0 ? '.' : ''}${String(key)}`)).join('');
}

function parseYaml(text: string, problems: string[]): unknown {
  const lineCounter = new LineCounter();
  // The failsafe schema leaves every scalar as text, so that a password such as 0123 or a family called 1e5 survives.
  const document: Document = parseDocument(text, {
    schema: 'failsafe',
    customTags: ['null'],
    merge: true,
    lineCounter,
    prettyErrors: false,
  });
  const report = (offset: number, problem: string): void =>
    void problems.push(`line ${lineCounter.linePos(offset).line}: ${problem}`);
  const advice = 'Indent with spaces, and put quotes around values with special characters, such as "${NAME}".';
  const [error] = [...document.errors, ...document.warnings];
  if (error) report(error.pos[0], `this is not valid YAML (${error.code.toLowerCase().replaceAll('_', ' ')}). ${advice}`);
  if (error) return undefined;
  visit(document, {
    Pair: (_, { key, value }) => {
      const offset = (key as { range?: number[] } | null)?.range?.[0] ?? 0;
      if (value === null)
        report(offset, 'a key has no value. Write "key: value" with a space, and put quotes around values with commas.');
    },
    Scalar: (_, { type, value, range }) => {
      if (type === 'PLAIN' && /^[“”‘’„«]/.test(String(value)))
        report(range?.[0] ?? 0, 'this has typographic quotes. Use straight ones (").');
    },
  });
  try {
    const data: unknown = document.toJS({ maxAliasCount: 1000 }) ?? {};
    if (nestsDeeperThan(data, MAX_DEPTH)) problems.push(`it nests more than ${MAX_DEPTH} levels deep`);
    return data;
  } catch {
    problems.push('an alias (*name) has no anchor, or is used too often. Put quotes around values that begin with *.');
  }
}

/** Replaces each `${NAME}` and `${file:PATH}` by what `read` gives for it. */
function substitute(text: string, read: (reference: Reference) => string): string {
  // The pattern also matches an unclosed `${`. Otherwise the search for `}` would restart at every later `${`, in quadratic time.
  const pattern = /\$(\$?)\{(?:file:(?!-)([^}]*)|([A-Za-z_]\w*)(?::-([^}]*))?)\}?/g;
  return text.replace(pattern, (reference, escaped, file?: string, name?: string, fallback?: string) => {
    if (!reference.endsWith('}')) return reference;
    return escaped ? reference.slice(1) : read({ name, fallback, file });
  });
}

function outlineAt([key, ...rest]: Path, outline: Outline | undefined, value: unknown): Outline | undefined {
  const form = formOf(outline, value);
  return key === undefined
    ? form
    : outlineAt(rest, childOf(form, key), (value as Record<PropertyKey, unknown> | undefined)?.[key]);
}

function describeIssue(issue: z.core.$ZodIssue, root: Outline, data: unknown): string[] {
  const where = nameOf(issue.path);
  // If a value may take several forms, and one of them is a section with a mistake inside, report only that form's errors.
  const sectionErrors =
    issue.code === 'invalid_union' &&
    issue.errors.find((form) => form.some(({ code, path }) => code === 'unrecognized_keys' || path.length > 0));
  if (sectionErrors)
    return sectionErrors.flatMap((inner) => describeIssue({ ...inner, path: [...issue.path, ...inner.path] }, root, data));
  if (issue.code !== 'unrecognized_keys') return [`${where || 'the file'}: ${issue.message}`];
  const known = Object.keys(keysOf(outlineAt(issue.path, root, data)));
  return issue.keys.map((key) => {
    // Only the first word of the key is quoted. If a ": " is missing, the rest is a value, which may be a secret.
    const word = /^[\w-]{0,60}/.exec(key)?.[0] ?? '';
    const nearest = known.length > 0 ? closest(word.toLowerCase(), known) : '';
    const hint =
      distance(word.toLowerCase(), nearest) <= nearest.length / 2
        ? `Did you mean ${nearest}?`
        : `The nearest is ${nearest}; all are: ${known.join(', ')}.`;
    return `${nameOf([...issue.path, word === key ? word : `${word}…`])}: unknown key. ${hint}`;
  });
}

const SHAPES: Record<string, string> = { object: 'a section of keys and values', array: 'a list', string: 'a single value' };

function issueMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'invalid_value') return `must be one of ${issue.values.join(', ')}`;
  if (issue.code !== 'invalid_type') return undefined;
  return issue.input === undefined ? 'is missing' : `must be ${SHAPES[issue.expected] ?? issue.expected}`;
}

/** An option of the format `pem` may hold the text itself in place of a file's path, and one of the format `location` an address. */
const namesFile = (text: string, format?: string): boolean =>
  format === 'path' || (format === 'pem' && !isPem(text)) || (format === 'location' && !text.includes('://'));

interface LoadOptions {
  environment?: NodeJS.ProcessEnv;
  maxBytes?: number;
  /** Is told of `file`, and of each file that it names for a value or for TLS. */
  onFile?: (file: string) => unknown;
}

/** Reads `file`, fills in `${NAME}` and `${file:PATH}`, resolves paths against the file, and checks it against `schema`. */
export function loadYamlFile<T>(file: string, schema: z.ZodType<T>, remedyIfMissing: string, options: LoadOptions = {}): T {
  const { environment = process.env, maxBytes = MAX_BYTES, onFile } = options;
  const problems: string[] = [];
  const stopOnProblems = (): void => {
    if (problems.length > 0) throw new Failure('usage', [`${file} is not valid:`, ...problems.slice(0, 20)].join('\n  '));
  };

  function readValue(path: Path, { name = '', fallback, file: named }: Reference): string {
    if (named === undefined) {
      const value = Object.hasOwn(environment, name) ? environment[name] : undefined;
      if (value === undefined && fallback === undefined)
        problems.push(`${nameOf(path)}: the environment variable ${name} is not set`);
      return value || (fallback ?? '');
    }
    const source = resolve(dirname(file), named.trim());
    onFile?.(source);
    try {
      return readTextFile(source, MAX_VALUE_BYTES, 'A relative path begins at this file.').replace(/\n$/, '');
    } catch (error) {
      problems.push(`${nameOf(path)}: ${describe(error)}`);
      return '';
    }
  }

  function prepare(value: unknown, outline: Outline | undefined, path: Path): unknown {
    if (value == null && outline?.format === 'path') return outline.default && prepare(outline.default, outline, path);
    // A key without a value counts as an empty section if it names a section, and as absent otherwise.
    if (value === null) return outline?.properties ? prepare({}, outline, path) : undefined;
    if (Array.isArray(value)) return value.map((item, index) => prepare(item, outline?.items, [...path, index]));
    if (isJsonObject(value)) {
      outline = formOf(outline, value);
      const pathKeys = Object.keys(keysOf(outline)).filter((key) => childOf(outline, key)?.format === 'path');
      const keys = new Set([...Object.keys(value), ...pathKeys]);
      return Object.fromEntries([...keys].map((key) => [key, prepare(value[key], childOf(outline, key), [...path, key])]));
    }
    if (typeof value !== 'string') return value;
    const text = substitute(value, (reference) => readValue(path, reference));
    if (text === '') return prepare(null, outline, path);
    if (outline?.format === 'pem' && !isPem(text)) onFile?.(resolve(dirname(file), text));
    return namesFile(text, outline?.format) ? resolve(dirname(file), text) : text;
  }

  const outline = outlineOf(schema);
  onFile?.(file);
  const written = parseYaml(readTextFile(file, maxBytes, remedyIfMissing), problems);
  stopOnProblems();
  const prepared = prepare(written, outline, []);
  stopOnProblems();
  const result = schema.safeParse(prepared, { error: issueMessage });
  problems.push(...(result.error?.issues.flatMap((issue) => describeIssue(issue, outline, prepared)) ?? []).slice(0, 100));
  stopOnProblems();
  return result.data as T;
}
