// Reads a list of indicators as people and public feeds write it: plain text, CSV or JSON.
import { Failure } from '../../../core/failure.js';
import { isJsonObject, type Json, type JsonObject } from '../../../core/json.js';
import type { Reading } from '../statement.js';
import { objectsOf } from './fields.js';
import { readCsv } from './list/csv.js';
import { Found } from './list/found.js';
import { documentsOnLines, isJson, isJsonLines, parseDocument, readJson, readJsonLines } from './list/json.js';
import { readText } from './list/text.js';
import { readEvent } from './misp.js';
import { isStix, readStix } from './stix.js';

export interface ListOptions {
  /** The column that has the indicators: its name, its number from 1, or its dotted path in JSON. Commas separate several. */
  column?: string;
}

/** Comments, or the start of a Markdown code block. */
const NOTES_ABOVE = /^(?:(?:#|\/\/|```).*\n+){0,100}/;
const MARKUP = /^\s*<(?:!doctype|!--|\?xml|[a-z][a-z\d]*[\s>])|^[ \t]*<(?:html|body)\b/i;

/** MISP's events: one or a list, bare or as its API answers. An attribute that a search found comes with its own event. */
function eventsIn(document: Json): JsonObject[] {
  const answer = (isJsonObject(document) && document.response) || document;
  return objectsOf(answer).flatMap<JsonObject>((one) => {
    const event = isJsonObject(one.Event) ? one.Event : one;
    if (event !== one && 'to_ids' in one) return { ...event, Attribute: [one] };
    if (answer !== document && !('uuid' in one) && 'Attribute' in one)
      return objectsOf(one.Attribute).map((attribute) => ({ ...objectsOf(attribute.Event)[0], Attribute: [attribute] }));
    const signs = ['uuid' in event, 'Attribute' in event || 'Object' in event, event !== one];
    return signs.filter(Boolean).length > 1 ? event : [];
  });
}

function readEvents(events: JsonObject[]): Reading {
  const read = events.map(readEvent);
  return { entries: new Map([['', read.flatMap((one) => one.statements)]]), unusable: read.flatMap((one) => one.unusable) };
}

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
  const hasLines = isJsonLines(json);
  const first = parseDocument(hasLines ? (/\S.*/.exec(json)?.[0] ?? '') : json);
  const whole = (): Json => (hasLines ? Array.from(documentsOnLines(json), ([one]) => one) : first);
  if (isStix(first)) return found.reading(readStix(whole()));
  if (eventsIn(first).length > 0) return found.reading(readEvents(eventsIn(whole())));
  if (hasLines) readJsonLines(json, column, found);
  else readJson(first, column, found);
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
