// Reads JSON as a table. Each object or text in a list is a row, and the keys that lead to a value name its column.
import { describe, Failure } from '../../../../core/failure.js';
import { isJsonObject, nestsDeeperThan, type Json, type JsonObject } from '../../../../core/json.js';
import { isBlank, isValues, MAX_COLUMNS, SAMPLES, type Column } from './columns.js';
import type { Found } from './found.js';
import { isIndicatorName, isOtherName, wordsOf } from './names.js';
import { rowReader, type Cells } from './rows.js';
import { linesOf } from './text.js';

/** The documents of a text, each with its line if there is one a line. It may be called again. */
type Documents = () => Iterable<[document: Json, line?: number]>;

/** A place in a document. It has a column once a value was seen there. */
interface Place {
  keys: string[];
  below: Map<string, Place>;
  column?: Column;
}

const MAX_DEPTH = 32;

/** An IPv6 address and a title may begin with a bracket too. */
export const isJson = (text: string): boolean => /^\s*(?:\{\s*(?:["}]|$)|\[\s*(?:["{[\]]|$))/.test(text);

function parsed(text: string, line?: number): Json {
  const where = line ? `Line ${line}` : 'It';
  try {
    const document = JSON.parse(text) as Json;
    if (!nestsDeeperThan(document, MAX_DEPTH)) return document;
  } catch (error) {
    throw new Failure('bad_response', `${where} is not whole JSON, and may be cut short: ${describe(error)}`);
  }
  throw new Failure('too_large', `${where} nests deeper than the limit of ${MAX_DEPTH} levels`);
}

export function documentsIn(text: string): Documents {
  if (!/^\s*[{[].*[}\]][ \t]*\n\s*[{[]/.test(text)) {
    const document = parsed(text);
    return () => [[document]];
  }
  return function* () {
    for (const [written, line] of linesOf(text)) if (written.trim()) yield [parsed(written, line), line];
  };
}

const isId = (key: string): boolean => /^\d+$|^[\w-]*\d[\w-]*\d/.test(key) && !/md5|sha|ipv/i.test(key);

/** Whether the object's keys are ids or indicators, and not the names of fields. */
function isKeyed(object: JsonObject): boolean {
  let seen = 0;
  for (const key in object) {
    if (!(
      (isId(key) && typeof object[key] === 'object') ||
      /^\d+$/.test(key) ||
      (/[.:\d]/.test(key) && !/^[a-z]+(?:\.[a-z_]+\d*)+$/.test(key) ? isValues(key) : isDomainKey(key, object))
    ))
      return false;
    if (++seen === 3) break;
  }
  return seen > 0;
}

/** A dotted field such as `threat.name` reads as a domain too, but some of its siblings do not. */
const isDomainKey = (key: string, object: JsonObject): boolean =>
  key.includes('.') && isValues(key) && !(typeof object[key] === 'string' && isValues(object[key]));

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

  *rows(document: Json, isOnly: boolean): Generator<Cells> {
    if (isOnly && isJsonObject(document) && !isKeyed(document) && wrapsLists(document)) yield* this.wrapped(document, this.root);
    else yield* this.rowsAt(document, this.root, []);
  }

  private *wrapped(wrapper: JsonObject, place: Place): Generator<Cells> {
    for (const [key, value] of Object.entries(wrapper)) {
      if (isJsonObject(value) && !isKeyed(value)) yield* this.wrapped(value, this.at(place, key));
      else if (typeof value === 'object' || isIndicatorName(wordsOf(key)) === false || /^url$/i.test(key)) {
        if (typeof value === 'object' && (hasRows(value) || !isOtherName(wordsOf(key))))
          yield* this.rowsAt(value, this.at(place, key), []);
        else this.found.markAllBy(`${key}:${JSON.stringify(value)}`.replace(':"', ':'));
      } else yield* this.rowsAt(value, this.at(place, key), []);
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
    if (hasRows(value)) inner.push([value, place]);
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

function requireList(document: Json): void {
  if (!isJsonObject(document)) return;
  if (document['type'] === 'regex' && 'list' in document)
    throw new Failure('usage', 'It is a warning list of regular expressions, and not of values');
  const error = document['error'] ?? document['errors'] ?? (wrapsLists(document) ? undefined : document['message']);
  if (error && JSON.stringify(error).length > 2)
    throw new Failure('bad_response', `It is an error message, and not a list: ${JSON.stringify(error).slice(0, 200)}`);
}

export function readJson(documents: Documents, wanted: string | undefined, found: Found): void {
  const table = new Table(found);
  function each(visit: (cells: Cells, line?: number) => void): void {
    for (const [document, line] of documents()) {
      if (!line) requireList(document);
      for (const cells of table.rows(document, !line)) visit(cells, line);
    }
  }
  // The first pass finds the columns, since any row may bring a new one.
  each(() => undefined);
  if (table.columns.length > 0) each(rowReader(table.columns, wanted, found));
}
