import { isIP } from 'node:net';
import { csvLine } from '../../core/csv.js';
import { csvRowReader } from '../../core/csv-rows.js';
import { Failure } from '../../core/failure.js';
import type { Field } from '../extract/fields.js';
import {
  decoded,
  encoded,
  eventOf,
  isBlankAt,
  MAX_RECORD_BYTES,
  NOTHING_FOUND,
  passed,
  type LogRecord,
  type Reader,
  type ReaderOptions,
} from '../log.js';
import { MARK_NAMES, markValues } from '../marks.js';
import type { Match } from '../match.js';
import { TIME_TEXT } from '../time-text.js';

const DELIMITERS = [',', ';', '\t', '|'];
const SAMPLE_ROWS = 20;

/** The first rows that are not blank. */
function sampleRows(sample: string, delimiter: string): string[][] {
  const read = csvRowReader(delimiter, MAX_RECORD_BYTES);
  const rows: string[][] = [];
  // Beyond its first two lines, the sample may end in the middle of a row.
  for (let at = 0; rows.length < SAMPLE_ROWS && at < sample.length;) {
    const row = read(sample, at, rows.length < 2);
    if (row?.cells?.join('').trim()) rows.push(row.cells);
    at = row?.next ?? sample.length;
  }
  return rows;
}

/** The delimiter that splits most of the first rows alike, and the width that it gives them. */
function sniff(sample: string, fields: string[]): { delimiter: string; width: number } {
  const declared = /^"?sep=([,;\t|])/i.exec(sample)?.[1];
  // A list under one heading has no delimiter, whatever its values hold.
  if (!declared && fields.length === 1 && /^.*/.exec(sample)?.[0].toLowerCase() === fields[0]?.toLowerCase())
    return { delimiter: '\t', width: 1 };
  const tried = (declared ? [declared] : DELIMITERS).flatMap((delimiter) => {
    const widths = sampleRows(sample, delimiter).map(({ length }) => length);
    return widths
      .filter((width) => width > 1)
      .map((width) => ({ delimiter, width, rows: widths.filter((other) => other === width).length / widths.length }));
  });
  const [best] = tried.sort((a, b) => b.rows - a.rows || b.width - a.width);
  return best && best.rows >= 0.3 ? best : { delimiter: declared ?? ',', width: 1 };
}

/** A time or an address is a value, and never the name of a column. */
const isValue = (cell: string): boolean => isIP(cell.trim()) > 0 || TIME_TEXT.exec(cell.trim())?.index === 0;

/** A column's name, such as `host.name`, may look like a domain. A row is taken to have domains only if all such cells end as most do. */
function hasDomains(cells: string[]): boolean {
  const dotted = cells.filter((cell) => /^\s*[\w@-]+\.\S+\s*$/.test(cell));
  return dotted.length > 0 && dotted.every((cell) => /\.(?:com|net|org|example)\.?\s*$/i.test(cell));
}

const isHeader = (cells: string[]): boolean =>
  cells.every((cell) => cell.length < 100 && !/=|:\/\/|\d:\d\d|^\s*\d+(?:\.\d+){3}/.test(cell) && !isValue(cell));

/** Tells CSV from lines of text that happen to hold commas. With `needsHeader`, only a table with a header counts. */
export function looksLikeCsv(
  { text, lines }: { text: string; lines: string[] },
  { search, header }: ReaderOptions,
  needsHeader = false,
): boolean {
  const { delimiter, width } = sniff(text, search.named);
  // A list has one value on each line, below any heading.
  if (width === 1) {
    const [first = '', ...others] = lines;
    const isOneValue = (line: string): boolean => /^(?:\S*|"[^"]*"|https?:\/\/\S+\/.*)$/.test(line.trim());
    return needsHeader
      ? others.length > 0 && /^"?[\w ]+"?$/.test(first) && others.every((line) => line.startsWith('"'))
      : others.every(isOneValue) && (isOneValue(first) || (others.length > 0 && isHeader([first])));
  }
  const rows = sampleRows(text, delimiter).filter(({ length }) => length > 1);
  const full = rows.filter(({ length }) => length === width);
  if (full.slice(0, 1).some(isHeader) || rows.slice(0, 1).some(isHeader)) return true;
  if (needsHeader) return false;
  // In prose, and in the name of a browser, a space follows each comma and semicolon.
  const isTight = (cells: string[]): boolean => 2 * cells.filter((cell) => cell.startsWith(' ')).length < cells.length - 1;
  const beginsWithCell = ([first = '']: string[]): boolean => width >= 8 || first.split(' ').length <= 3;
  return header === false || full.every((cells) => isTight(cells) && beginsWithCell(cells));
}

/** Finds the next of one character in a text. It remembers the answer, so that a character that is rare is not sought from each row. */
function finderOf(character: string): (text: string, from: number) => number {
  let [searched, start, found] = ['', 0, 0];
  return (text, from) => {
    if (from > found || from < start || text !== searched) {
      const at = text.indexOf(character, (start = from));
      found = at < 0 ? text.length : at;
    }
    // An equal text would otherwise be compared with this one again for each row.
    searched = text;
    return found;
  };
}

/** Whether a line may end inside a quoted cell. The last of its runs of an odd number of quotes would then begin a cell. */
function mayEndInQuotes(text: string, start: number, end: number, delimiter: string): boolean {
  for (let at = text.lastIndexOf('"', end); at >= start; at = at > 0 ? text.lastIndexOf('"', at) : -1) {
    const last = at;
    while (at >= start && text[at] === '"') at--;
    if ((last - at) % 2 === 0) continue;
    while (at >= start && text[at] === ' ') at--;
    return at < start || text[at] === delimiter;
  }
  return false;
}

/** `sample` is the start of the log. */
export function csvReader({ search, header: hasHeader = true, requireColumns }: ReaderOptions, sample: string): Reader {
  const { delimiter, width } = sniff(sample, search.named);
  const readRow = csvRowReader(delimiter, MAX_RECORD_BYTES);
  let header: string[] | undefined;

  const hasNamedColumn = (cells: string[]): boolean => cells.filter((cell) => search.isWanted(decoded(cell).trim())).length > 0;

  function isTitle(cells: string[]): boolean {
    const namesGroups = 2 * cells.filter((cell) => cell.trim()).length < width && !cells.some(isValue);
    return (
      width > 1 && (namesGroups || !cells.slice(1).join('').trim() || cells.length < width - (search.named.length > 0 ? 0 : 1))
    );
  }

  function adopt(names: string[]): void {
    header = names;
    const [missing] = search.unseen;
    if (missing && requireColumns)
      throw new Failure('usage', `The log has no column ${missing}`, {
        remedy: `Its columns are: ${names.slice(0, 50).join(', ').slice(0, 1000)}.`,
      });
  }

  const [nextLf, nextCr, nextQuote] = [finderOf('\n'), finderOf('\r'), finderOf('"')];

  return {
    marksEveryEvent: true,
    state: () => JSON.stringify(header ?? null),
    endOfEvent(text, start) {
      const end = Math.min(nextLf(text, start), nextCr(text, start));
      if (!header || end + 1 >= text.length || isBlankAt(text, start)) return 0;
      if (nextQuote(text, start) < end && mayEndInQuotes(text, start, end, delimiter))
        return readRow(text, start, false)?.next ?? 0;
      return end + (text[end] === '\r' && text[end + 1] === '\n' ? 2 : 1);
    },
    read(text, start, ended, isClean) {
      const row = readRow(text, start, ended);
      if (!row) return undefined;
      const { end, next } = row;
      const raw = text.slice(start, next);
      // Quotes that are broken are taken for text, as they are in a log that never quotes.
      const cells = row.cells ?? text.slice(start, end).split(delimiter);
      if (!row.cells && cells.length !== header?.length) return passed(raw, 'unparsed');
      if (!cells.some((cell) => cell.trim())) return passed(raw, 'filler');
      const extended = (more: string[]): string =>
        text.slice(start, end) +
        delimiter.repeat(Math.max(0, (header?.length ?? 0) - cells.length) + 1) +
        encoded(csvLine(more, delimiter)) +
        text.slice(end, next);
      const marked = (matches: Match[]): string => extended(markValues(matches));
      const fields = cells.map((cell, index): Field => [header?.[index] || `column ${index + 1}`, decoded(cell).trim()]);
      const found = isClean && cells.length === header?.length ? NOTHING_FOUND : search.fields(fields, true);
      // A title may stand above the header. A first row that holds an indicator, a time or an address is no header.
      if (!header && hasHeader && found.finds.every(({ type }) => type === 'host')) {
        const isNamed = hasNamedColumn(cells);
        // A row that only seemed to be a title or a header is marked like an event if one of its hosts matches.
        const heading = (write: () => string): LogRecord => ({
          ...{ ...passed(raw, 'header'), ...found },
          enriched: (matches) => (matches.length > 0 ? marked(matches) : write()),
        });
        if (/^"?sep=/i.test(raw) || (!isNamed && isTitle(cells))) return heading(() => raw);
        if (isNamed || !(cells.some(isValue) || hasDomains(cells))) {
          adopt(cells.map((cell) => decoded(cell).trim()));
          return heading(() => extended(MARK_NAMES));
        }
      }
      // In a row with too many or too few cells, the columns that were named may be anywhere.
      if (search.named.length > 0 && header?.some(Boolean) && cells.length !== header.length && found.finds.length === 0)
        return passed(raw, 'unparsed');
      header ??= cells.map(() => '');
      return eventOf(fields, found, raw, marked);
    },
  };
}
