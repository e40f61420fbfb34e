// Reads JSON as a table. Each object or text in a list is a row, and the keys that lead to a value name its column.
import { describe, Failure } from '../../../../core/failure.js';
import { isJsonObject, nestsDeeperThan, type Json, type JsonObject } from '../../../../core/json.js';
import { textOf } from '../fields.js';
import { isBlank, isValues, MAX_COLUMNS, SAMPLES, type Cells, type Column } from './columns.js';
import { isMarkingName, markingUnder } from './details.js';
import type { Found } from './found.js';
import { isIndicatorName, isOtherName, wordsOf } from './names.js';
import { RowReader } from './rows.js';
import { linesOf } from './text.js';

/** A place in a document. It has a column once a value was seen there. */
interface Place {
  keys: string[];
  below: Map<string, Place>;
  column?: Column;
}

const MAX_DEPTH = 32;
const SAMPLED_KEYS = 3;

/** A list under such a key may mark all that is beside it, so it is one cell. */
const MARKINGS = /^(?:tags?|labels?|(?:object)?markings?|tlp)$/i;

/** An IPv6 address and a title may begin with a bracket too. */
export const isJson = (text: string): boolean => /^\s*(?:\{\s*(?:["}]|$)|\[\s*(?:["{[\]]|$))/.test(text);

export function parseDocument(text: string, line?: number): Json {
  const where = line ? `Line ${line}` : 'It';
  try {
    const document = JSON.parse(text) as Json;
    if (!nestsDeeperThan(document, MAX_DEPTH)) return document;
  } catch (error) {
    throw new Failure('bad_response', `${where} is not whole JSON, and may be cut short: ${describe(error)}`);
  }
  throw new Failure('too_large', `${where} nests deeper than the limit of ${MAX_DEPTH} levels`);
}

export const isJsonLines = (text: string): boolean => /^\s*[{[].*[}\]][ \t]*\n\s*[{[]/.test(text);

export function* documentsOnLines(text: string): Generator<[document: Json, line: number]> {
  for (const [written, line] of linesOf(text)) if (written.trim()) yield [parseDocument(written, line), line];
}

/** Whether the key is an id or an indicator, and not the name of a field. A dotted name such as `host.name` may read as a domain. */
function isDataKey(key: string, value: Json | undefined): boolean {
  if (/^\d+$/.test(key) || (typeof value === 'object' && /\d\D*\d/.test(key) && !/md5|sha|ipv/i.test(key))) return true;
  return /[.:\d]/.test(key) && !/\.(?:name|id|data|date|link)$/.test(key) && isValues(key);
}

function isKeyed(object: JsonObject): boolean {
  let seen = 0;
  for (const key in object) {
    if (!isDataKey(key, object[key])) return false;
    if (++seen === SAMPLED_KEYS) break;
  }
  return seen > 0;
}

const hasRows = (value: Json | undefined): boolean =>
  Array.isArray(value) ? typeof value[0] === 'object' && value[0] !== null : isJsonObject(value) && isKeyed(value);

/** Whether the object wraps lists, so that its other fields are about the document. */
function wrapsLists(object: JsonObject): boolean {
  return Object.entries(object).some(([key, value]) => {
    if (isOtherName(wordsOf(key))) return false;
    if (isJsonObject(value)) return isKeyed(value) || wrapsLists(value);
    return (
      Array.isArray(value) &&
      (value.length === 0 || hasRows(value) || value.slice(0, SAMPLES).some((one) => typeof one === 'string' && isValues(one)))
    );
  });
}

/** Turns documents into rows, and collects their columns. */
class Table {
  readonly columns: Column[] = [];
  private readonly root: Place = { keys: [], below: new Map() };

  constructor(private readonly found: Found) {}

  /** The rows of a whole document. */
  rows(document: Json): Generator<Cells> {
    const isWrapper = isJsonObject(document) && !isKeyed(document) && wrapsLists(document);
    return isWrapper ? this.wrapped(document, this.root) : this.rowsOnLine(document);
  }

  rowsOnLine(document: Json): Generator<Cells> {
    return this.rowsAt(document, this.root, []);
  }

  /** A wrapper's `url` is where the document came from. */
  private *wrapped(wrapper: JsonObject, place: Place): Generator<Cells> {
    for (const [key, value] of Object.entries(wrapper)) {
      const words = wordsOf(key);
      if (isMarkingName(words)) this.found.markAll(markingUnder(words, JSON.stringify(value)));
      if (isJsonObject(value) && !isKeyed(value)) yield* this.wrapped(value, this.at(place, key));
      else if (Array.isArray(value) ? !MARKINGS.test(key) : isJsonObject(value) || (isIndicatorName(words) && words !== 'url'))
        yield* this.rowsAt(value, this.at(place, key), []);
      else this.found.markAllBy(`${words}: ${JSON.stringify(value).replace(/^\W+/, '')}`);
    }
  }

  /** A row within another has the other's cells too. */
  private *rowsAt(value: Json, place: Place, outer: Cells): Generator<Cells> {
    if (Array.isArray(value)) {
      for (const item of value) {
        const isRow = Array.isArray(item) && !hasRows(item);
        yield* this.rowsAt(isRow ? Object.fromEntries(item.map((cell, index) => [`#${index + 1}`, cell])) : item, place, outer);
      }
    } else if (isJsonObject(value) && isKeyed(value)) {
      for (const key in value) {
        const cells = [...outer];
        if (!/^\d+$/.test(key)) this.fill(key, this.at(place, 'key'), cells, []);
        yield* this.rowsAt(value[key] ?? null, place, cells);
      }
    } else {
      const [cells, inner] = [[...outer], [] as [Json, Place][]];
      this.fill(value, place, cells, inner);
      if (inner.length === 0) yield cells;
      for (const [rows, at] of inner) yield* this.rowsAt(rows, at, cells);
    }
  }

  private fill(value: Json, place: Place, cells: Cells, inner: [Json, Place][]): void {
    if (value === null) return;
    if (hasRows(value) && !MARKINGS.test(place.keys.at(-1) ?? '')) inner.push([value, place]);
    else if (isJsonObject(value)) for (const key in value) this.fill(value[key] ?? null, this.at(place, key), cells, inner);
    else {
      const cell = (
        Array.isArray(value)
          ? value.map((one) => (typeof one === 'object' && one ? JSON.stringify(one) : one)).join('\n')
          : String(value)
      ).trim();
      const { index, samples } = (place.column ??= this.newColumn(place));
      cells[index] = cell;
      if (samples.length < SAMPLES && !isBlank(cell)) samples.push(cell);
    }
  }

  private at(place: Place, key: string): Place {
    const below = place.below.get(key) ?? { keys: [...place.keys, key], below: new Map() };
    place.below.set(key, below);
    return below;
  }

  private newColumn({ keys }: Place): Column {
    if (this.columns.length === MAX_COLUMNS)
      throw new Failure('too_large', `It has more than the limit of ${MAX_COLUMNS} different keys`);
    const column = {
      index: this.columns.length,
      name: keys.at(-1)?.replace(/^#\d+$/, '') ?? '',
      parents: keys.slice(0, -1),
      samples: [],
    };
    this.columns.push(column);
    return column;
  }
}

/** Whether a field of a document says that the request failed. */
function tellsOfFailure(words: string, value: Json): boolean {
  if (/^errors?(?: (?:message|msg|description))?$/.test(words)) return !!value && JSON.stringify(value).length > 2;
  if (/^(?:success|ok)$/.test(words)) return value === false;
  return (
    /^(?:status|code|status code|result)$/.test(words) &&
    typeof value !== 'object' &&
    /^(?:[45]\d\d\b|error|fail)/i.test(String(value))
  );
}

/** The last two signs are a message without a list, and the `type` of RFC 9457's problem details. */
function isError(document: JsonObject): boolean {
  const fields = Object.entries(document);
  if (fields.some(([key, value]) => tellsOfFailure(wordsOf(key), value))) return true;
  const hasMessage = fields.some(([key, value]) => value && /^(?:message|msg|detail)$/i.test(key));
  return (hasMessage || /^(?:https?|about|urn):/.test(textOf(document['type']))) && !wrapsLists(document);
}

function requireList(document: Json): void {
  if (!isJsonObject(document)) return;
  if (document['type'] === 'regex' && 'list' in document)
    throw new Failure('usage', 'It is a warning list of regular expressions, and not of values');
  if (!isKeyed(document) && isError(document))
    throw new Failure('bad_response', `It is an error message, and not a list: ${JSON.stringify(document).slice(0, 200)}`);
}

/** `rows` is read twice. The first pass finds the columns, since any row may bring a new one. */
function readTable(rows: (table: Table) => Iterable<[Cells, number?]>, wanted: string | undefined, found: Found): void {
  const table = new Table(found);
  for (const first = rows(table)[Symbol.iterator](); !first.next().done;);
  if (table.columns.length === 0) return;
  const reader = new RowReader(table.columns, wanted, found);
  for (const [cells, line] of rows(table)) reader.read(cells, line);
}

export function readJson(document: Json, wanted: string | undefined, found: Found): void {
  requireList(document);
  function* rows(table: Table): Generator<[Cells]> {
    for (const cells of table.rows(document)) yield [cells];
  }
  readTable(rows, wanted, found);
}

export function readJsonLines(text: string, wanted: string | undefined, found: Found): void {
  function* rows(table: Table): Generator<[Cells, number]> {
    for (const [document, line] of documentsOnLines(text)) for (const cells of table.rowsOnLine(document)) yield [cells, line];
  }
  readTable(rows, wanted, found);
}
