// Reads a list of indicators as people and public feeds write it: plain text, CSV or JSON.
import { Failure } from '../../../core/failure.js';
import type { Reading } from '../statement.js';
import { readCsv } from './list/csv.js';
import { Found } from './list/found.js';
import { documentsIn, isJson, readJson } from './list/json.js';
import { readText } from './list/text.js';

export interface ListOptions {
  /** The column that has the indicators: its name, its number from 1, or its dotted path in JSON. Commas separate several. */
  column?: string;
}

const MARKUP = /^\s*<(?:!doctype|!--|\?xml|[a-z][a-z\d]*[\s>])|^[ \t]*<(?:html|body)\b/i;

/** Throws `bad_response` if the text is a web page or was cut short, and `usage` if it is unclear which column to read. */
export function readList(given: string, { column }: ListOptions = {}): Reading {
  const text = given.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n');
  if (MARKUP.test(text) || /<\/html>\s*$/i.test(text.slice(-100)))
    throw new Failure('bad_response', 'It is HTML or XML, such as an error page, and not a list of indicators');
  const found = new Found();
  if (isJson(text)) readJson(documentsIn(text), column, found);
  else if (!readCsv(text, column, found)) readText(text, found);
  return found.reading();
}
