// Finds the values in a STIX pattern, each of which is enough to make it match. Nothing is taken that would block more than the pattern.
import { fileOf, type Listed } from '../statement.js';
import { readDeclared, type DeclaredType } from './fields.js';

const MAX_LENGTH = 1_000_000;
const MAX_DEPTH = 50;

interface Comparison {
  /** In lower case and without quotes, such as `file:hashes.sha-256`. */
  path: string;
  operator: string;
  value: string;
}

type Term = Comparison | { join: 'AND' | 'OR'; terms: Term[] } | { observation: Term };

/** The subjects of one of a pattern's alternatives, or why it has none. */
export type Finding = Listed[] | string;

class Unreadable extends Error {}

/** A string that is never closed is one token too, or each quote in it would begin another search to the end. */
const STRING = String.raw`'[^'\\]*(?:\\.[^'\\]*)*'?`;
const TOKEN = new RegExp(
  String.raw`[\w-]+:(?:[\w.-]+|(?<=[.:])${STRING}|\[(?:\*|-?\d+)\])+|[bht]?${STRING}|[\w.+-]+|[!<>=]+|\S`,
  'gs',
);
const QUALIFIERS = ['FOLLOWEDBY', 'WITHIN', 'REPEATS', 'START'];
const OPERATORS = /^(?:==?|!=|<>|[<>]=?|IN|LIKE|MATCHES|ISSUBSET|ISSUPERSET)$/;

class Parser {
  private readonly tokens: string[];
  private place = 0;

  constructor(pattern: string) {
    if (pattern.length > MAX_LENGTH) throw new Unreadable(`The pattern is longer than ${MAX_LENGTH} characters`);
    this.tokens = pattern.match(TOKEN) ?? [];
  }

  parse(): Term {
    const term = this.joined('OR', false, 0);
    this.expect('');
    return term;
  }

  private peek(): string {
    return this.tokens[this.place]?.toUpperCase() ?? '';
  }

  private accept(token: string): boolean {
    return this.peek() === token && ++this.place > 0;
  }

  private expect(token: string): void {
    if (!this.accept(token)) this.fail();
  }

  private take(form: RegExp): string {
    return form.test(this.peek()) ? (this.tokens[this.place++] ?? '') : this.fail();
  }

  private fail(): never {
    const token = this.peek();
    if (QUALIFIERS.includes(token)) throw new Unreadable(`The pattern uses ${token}, so no value matches it alone`);
    const where = token ? `at ${this.tokens[this.place]?.slice(0, 40)}` : 'at its end';
    throw new Unreadable(`The pattern is not valid STIX ${where}`);
  }

  /** AND binds more tightly than OR. `isInside` holds within the square brackets of an observation. */
  private joined(join: 'AND' | 'OR', isInside: boolean, depth: number): Term {
    const terms = [];
    do terms.push(join === 'OR' ? this.joined('AND', isInside, depth) : this.single(isInside, depth));
    while (this.accept(join));
    return { join, terms };
  }

  private single(isInside: boolean, depth: number): Term {
    if (depth > MAX_DEPTH) throw new Unreadable(`The pattern nests more than ${MAX_DEPTH} deep`);
    if (this.accept('(')) {
      const term = this.joined('OR', isInside, depth + 1);
      this.expect(')');
      return term;
    }
    if (isInside) return this.comparison();
    this.expect('[');
    const observation = this.joined('OR', true, depth + 1);
    this.expect(']');
    return { observation };
  }

  /** `path IN (a, b)` is read as `path = a OR path = b`. */
  private comparison(): Term {
    const prefix = this.accept('NOT') ? 'NOT ' : '';
    const asksIfExists = this.accept('EXISTS');
    const path = this.take(/^[\w-]+:/)
      .replaceAll("'", '')
      .toLowerCase();
    if (asksIfExists) return { path, operator: `${prefix}EXISTS`, value: '' };
    const negation = this.accept('NOT') ? 'NOT ' : prefix;
    const written = this.take(OPERATORS).toUpperCase();
    const operator = negation + written.replace(/^(?:IN|==)$/, '=');
    if (written !== 'IN') return { path, operator, value: this.literal() };
    this.expect('(');
    const terms = [];
    do terms.push({ path, operator, value: this.literal() });
    while (this.accept(','));
    this.expect(')');
    return { join: 'OR', terms };
  }

  private literal(): string {
    return this.take(/^[BHT]?'.*'$|^[\d.+-]+$|^TRUE$|^FALSE$/s)
      .replace(/^'(.*)'$/s, '$1')
      .replace(/\\(['\\])/g, '$1');
  }
}

const PATHS: [RegExp, DeclaredType][] = [
  [/^file:hashes\.md-?5$/, 'md5'],
  [/^file:hashes\.sha[-_]?1$/, 'sha1'],
  [/^file:hashes\.sha[-_]?256$/, 'sha256'],
  [/^url:value$/, 'url'],
  [/^(?:domain-name|hostname|x-opencti-hostname|network-traffic:(?:src|dst)_ref)[:.]value$/, 'domain'],
  [/^ipv[46]-addr:value$/, 'ip'],
];

const typeAt = (path: string): DeclaredType | undefined => PATHS.find(([form]) => form.test(path))?.[1];

/** The subjects that an observable's property stands for. It is undefined for a property that is no indicator. */
export function readProperty(path: string, value: string): Finding | undefined {
  const type = typeAt(path.toLowerCase());
  return type && readDeclared(type, value);
}

/** The terms that `join` connects, through any parentheses. */
function partsOf(term: Term, join: 'AND' | 'OR'): Term[] {
  const isOpen = 'join' in term && (term.join === join || term.terms.length === 1);
  return isOpen ? term.terms.flatMap((part) => partsOf(part, join)) : [term];
}

const isEquality = (term: Term): term is Comparison => 'path' in term && term.operator === '=';
const isHash = (term: Term): term is Comparison => isEquality(term) && term.path.startsWith('file:') && !!typeAt(term.path);
const isOneOfEach = (hashes: Comparison[]): boolean => new Set(hashes.map(({ path }) => typeAt(path))).size === hashes.length;

function compared({ path, operator, value }: Comparison): Finding {
  const isNetwork = operator === 'ISSUBSET' && /^ipv[46]-addr:|^network-traffic:/.test(path);
  if (operator !== '=' && !isNetwork) return `The pattern uses ${operator.replace('NOT =', 'NOT')}, which names no single value`;
  return readProperty(path, value) ?? `${path.slice(0, 100)} is not an MD5, SHA-1, SHA-256, URL, domain or IP address`;
}

function oneFile(hashes: Comparison[]): Finding[] {
  const findings = hashes.map(compared);
  const file = fileOf(findings.flatMap((found) => (typeof found === 'string' ? [] : found.map(({ value }) => value))));
  return [...(file ? [[file]] : []), ...findings.filter((found) => typeof found === 'string')];
}

/** A hash fixes a file, whatever its name or size, and an address implies its own type. */
function onlyDescribes(term: Term, subject: RegExp): boolean {
  return 'terms' in term
    ? term.terms.every((part) => onlyDescribes(part, subject))
    : isEquality(term) && subject.test(term.path) && !typeAt(term.path);
}

function allOf(terms: Term[]): Finding[] {
  const ofFile = terms.filter((term) => !onlyDescribes(term, /^file:/));
  if (ofFile.length > 0 && ofFile.every(isHash) && isOneOfEach(ofFile)) return oneFile(ofFile);
  const ofTraffic = terms.filter((term) => !onlyDescribes(term, /^network-traffic:(?:src|dst)_ref\.type$/));
  const [only] = [ofFile, ofTraffic].find((left) => left.length === 1) ?? [];
  const subject = ofFile.length === 1 ? /^file:/ : /^network-traffic:/;
  const isSameObject = only && partsOf(only, 'OR').every((part) => 'path' in part && subject.test(part.path));
  return isSameObject ? anyOf(only) : ['The pattern joins conditions with AND, so one value alone would match too much'];
}

function anyOf(term: Term): Finding[] {
  const parts = partsOf(term, 'OR');
  const hashes = parts.filter(isHash);
  // Beside a hash that we can use, one of another algorithm is the same file's.
  const others = parts.filter((part) => !isHash(part) && !(hashes.length > 0 && onlyDescribes(part, /^file:hashes\./)));
  return [
    ...(isOneOfEach(hashes) ? oneFile(hashes) : hashes.map(compared)),
    ...others.flatMap((part): Finding[] => {
      if ('path' in part) return [compared(part)];
      return 'observation' in part ? anyOf(part.observation) : allOf(partsOf(part, 'AND'));
    }),
  ];
}

/** What each of the pattern's alternatives stands for. */
export function readPattern(pattern: string): Finding[] {
  try {
    return anyOf(new Parser(pattern).parse());
  } catch (error) {
    if (error instanceof Unreadable) return [error.message];
    throw error;
  }
}
