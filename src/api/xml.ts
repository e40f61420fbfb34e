import { isJsonObject, type Json, type JsonObject } from '../core/json.js';
import { lazy, loadPackage } from '../core/lazy.js';

const MAX_XML_DEPTH = 200;

const ENTITIES: Record<string, string> = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" };

/** Decodes XML's five entities and its numeric references in one pass, so that `&amp;lt;` becomes `&lt;` and not `<`. */
export function decodeEntities(text: string): string {
  return text.replace(/&(?:(amp|lt|gt|quot|apos)|#(\d{1,7}|x[\da-fA-F]{1,6}));/g, (reference, name?: string, number?: string) => {
    const codePoint = Number(`0${number}`);
    return name ? (ENTITIES[name] ?? reference) : codePoint <= 0x10ffff ? String.fromCodePoint(codePoint) : reference;
  });
}

/** Prefixed to each element's name during parsing, because the parser rejects or renames names such as `constructor`. */
const NAME_PREFIX = '$';

const ignore = (): void => undefined;
const validator = lazy(() => (loadPackage('fast-xml-validator') as typeof import('fast-xml-validator')).SyntaxValidator);
const parser = lazy(() => {
  const { XMLParser } = loadPackage('fast-xml-parser') as typeof import('fast-xml-parser');
  return new XMLParser({
    // Values stay text, or a hash that has only digits would become a number.
    parseTagValue: false,
    trimValues: false,
    ignoreDeclaration: true,
    ignorePiTags: true,
    jPath: false,
    maxNestedTags: MAX_XML_DEPTH,
    transformTagName: (name) => (name.startsWith(NAME_PREFIX) ? name : NAME_PREFIX + name),
    entityDecoder: {
      decode: decodeEntities,
      reset: ignore,
      setExternalEntities: ignore,
      addInputEntities: ignore,
      setXmlVersion: ignore,
    },
  });
});

/** White space with a line break is only the indentation of an empty element. */
const withoutIndentation = (text: string): string => (text.includes('\n') && text.trim() === '' ? '' : text);

function toJson(node: Json): Json {
  if (typeof node === 'string') return withoutIndentation(node);
  if (Array.isArray(node)) return node.map(toJson);
  if (!isJsonObject(node)) return node;
  const children = Object.entries(node).filter(([name]) => name.startsWith(NAME_PREFIX));
  const [name, members] = children[0] ?? [];
  if (children.length === 1 && name === `${NAME_PREFIX}item`)
    return Array.isArray(members) ? members.map(toJson) : [toJson(members ?? '')];
  return Object.fromEntries(children.map(([child, value]) => [child.slice(NAME_PREFIX.length), toJson(value)]));
}

export function parseAnyXml(text: string): Json {
  if (/<!DOCTYPE/i.test(text.replace(/<!\[CDATA\[[^]*?(?:\]\]>|$)/g, ''))) throw new Error('a DOCTYPE is not accepted');
  // The parser alone would accept a truncated document. Control characters are hidden from the validator, so that one of them
  // spoils only its own value, and not the document.
  validator().validate(text.replace(/\p{Cc}/gu, ' '));
  return toJson(parser().parse(text) as Json);
}

const DECLARATION = /^<\?xml version="1\.0"(?: encoding="utf-8")?\?>/i;
const NOT_PLAIN = /&(?!(?:amp|lt|gt|quot|apos|#\d{1,7});)|\]\]>|[\r\ufffe\uffff]/;

interface OpenElement {
  name: string;
  childNames: string[];
  children: Json[];
}

/** Returns nothing if a name is repeated outside a list. */
function fromChildren({ childNames, children }: OpenElement): Json | undefined {
  if (childNames.every((name) => name === 'item')) return children;
  const object: JsonObject = {};
  for (const [index, name] of childNames.entries()) {
    if (Object.hasOwn(object, name)) return undefined;
    object[name] = children[index] ?? '';
  }
  return object;
}

/**
 * Reads a well-formed document that has only elements and text, as the service's do, ten times as fast as `parseAnyXml`.
 * Returns nothing for any other document.
 */
export function parsePlainXml(text: string): Json | undefined {
  if (NOT_PLAIN.test(text)) return undefined;
  const tag = /([^<]*)<(\/?)([A-Za-z][\w.-]*)( ?\/)?>/y;
  tag.lastIndex = DECLARATION.exec(text)?.[0].length ?? 0;
  const open: OpenElement[] = [];
  let current: OpenElement = { name: '', childNames: [], children: [] };
  for (let found; (found = tag.exec(text)) && open.length < MAX_XML_DEPTH / 2;) {
    const [, before = '', isEnd, name = '', isEmpty] = found;
    const isLeaf = isEnd && current.children.length === 0;
    if ((!isLeaf && before.trim() !== '') || (isEnd && (isEmpty || name !== current.name))) return undefined;
    if (!isEnd && !isEmpty) {
      open.push(current);
      current = { name, childNames: [], children: [] };
      continue;
    }
    const content = isLeaf ? withoutIndentation(before.includes('&') ? decodeEntities(before) : before) : '';
    const value = isEnd && !isLeaf ? fromChildren(current) : content;
    if (value === undefined) return undefined;
    if (isEnd) current = open.pop() ?? current;
    current.childNames.push(name);
    current.children.push(value);
    if (open.length === 0) return /^[ \t\n]*$/.test(text.slice(tag.lastIndex)) ? fromChildren(current) : undefined;
  }
  return undefined;
}

/** Reads XML as the JSON that it stands for. Every scalar is text, and an empty element is '' whatever its type. */
export const parseXml = (text: string): Json => parsePlainXml(text) ?? parseAnyXml(text);
