// Reads a list of indicators as people and public feeds write it: plain text, CSV or JSON.
import { Failure } from '../../../core/failure.js';
import { isJsonObject } from '../../../core/json.js';
import type { Reading } from '../statement.js';
import { readCsv } from './list/csv.js';
import { Found } from './list/found.js';
import { documentsOnLines, isJson, isJsonLines, parseDocument, readJson, readJsonLines } from './list/json.js';
import { readText } from './list/text.js';
import { eventIn, readEvent } from './misp.js';
import { isStix, readStix } from './stix.js';

export interface ListOptions {
  /** The column that has the indicators: its name, its number from 1, or its dotted path in JSON. Commas separate several. */
  column?: string;
}

/** Comments, or the start of a Markdown code block. */
const NOTES_ABOVE = /^(?:(?:#|\/\/|```).*\n+){0,100}/;
const MARKUP = /^\s*<(?:!doctype|!--|\?xml|[a-z][a-z\d]*[\s>])|^[ \t]*<(?:html|body)\b/i;

/**
 * Reads a list, or a STIX bundle with an entry for each indicator. Throws `bad_response` if the text is a web page or was cut short,
 * and `usage` if it is unclear which column to read.
 */
export function readDocument(given: string, { column }: ListOptions = {}): Reading {
  const text = given.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n');
  if (MARKUP.test(text) || /<\/html>\s*$/i.test(text.slice(-100)))
    throw new Failure('bad_response', 'It is HTML or XML, such as an error page, and not a list of indicators');
  const found = new Found();
  const [notes = ''] = NOTES_ABOVE.exec(text) ?? [];
  if (!isJson(text.slice(notes.length))) {
    if (!readCsv(text, column, found)) readText(text, found);
    return found.reading();
  }
  found.markAllBy(notes);
  const json = notes.replace(/.+/g, '') + text.slice(notes.length).replace(/\n```\s*$/, '');
  if (isJsonLines(json)) {
    if (isStix(parseDocument(/\S.*/.exec(json)?.[0] ?? ''))) return readStix(Array.from(documentsOnLines(json), ([one]) => one));
    readJsonLines(json, column, found);
  } else {
    const document = parseDocument(json);
    if (isStix(document)) return readStix(document);
    const event = isJsonObject(document) && 'Event' in document && eventIn(document);
    if (event) {
      const { statements, unusable } = readEvent(event);
      return { entries: new Map([['', statements]]), unusable };
    }
    readJson(document, column, found);
  }
  return found.reading();
}

/** The same with all statements under the entry '', so that the next list replaces them all. */
export function readList(text: string, options?: ListOptions): Reading {
  const { entries, unusable } = readDocument(text, options);
  return {
    entries: new Map([['', entries.size === 1 ? ([...entries.values()][0] ?? []) : [...entries.values()].flat()]]),
    unusable,
  };
}
