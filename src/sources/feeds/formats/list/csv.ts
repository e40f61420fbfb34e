// Tells a table from a plain list, finds its separator and its header, and reads its rows.
import { CsvError, parse, type Options } from 'csv-parse/sync';
import { groupBy } from '../../../../core/collections.js';
import { Failure } from '../../../../core/failure.js';
import { candidatesAmong, isBlank, isCalled, isValues, MAX_COLUMNS, readCell, SAMPLES, type Column } from './columns.js';
import type { Found } from './found.js';
import { withoutComment } from './line.js';
import { isIndicatorName, wordsOf } from './names.js';
import { rowReader } from './rows.js';
import { COMMENT, HOSTS_ADDRESS, linesOf } from './text.js';

interface Row {
  cells: string[];
  /** The line on which the row begins. */
  line: number;
}

interface Layout {
  delimiter: string;
  header?: Row;
  /** The first rows below the header. */
  rows: Row[];
}

const DELIMITERS = ['\t', ',', ';', '|'];
const MAX_TITLE_ROWS = 30;
const MAX_SAMPLE_LENGTH = 1_000_000;
const SAMPLED_LINES = 50;

/** Calls `visit` with each row that is not empty or a comment. */
function eachRow(text: string, options: Options, visit: (row: Row) => void): void {
  parse(text, {
    ...{ record_delimiter: '\n', relax_quotes: true, relax_column_count: true, ltrim: true, skip_empty_lines: true },
    ...{ comment: '#', comment_no_infix: true, ...options },
    on_record(record, { lines }) {
      const cells = record.map((cell) => cell.trim());
      const breaks = record.reduce((count, cell) => count + (cell.includes('\n') ? cell.split('\n').length - 1 : 0), 0);
      if (!cells.every(isBlank) && !cells[0]?.startsWith('# ')) visit({ cells, line: lines - breaks });
      return null;
    },
  });
}

function firstRows(text: string, delimiter: string): Row[] {
  const rows: Row[] = [];
  const to_line = text.slice(0, MAX_SAMPLE_LENGTH).search(/^(?!#).+/m);
  const comments = text.slice(0, Math.max(0, to_line)).split('\n').length;
  const options = { delimiter, skip_records_with_error: true, to_line: comments + MAX_TITLE_ROWS + SAMPLES };
  eachRow(text.slice(0, MAX_SAMPLE_LENGTH), options, (row) => rows.push(row));
  return rows;
}

/** The comments above the first row of data, as rows. One may be the header. */
function commentRows(text: string, delimiter: string, before: number): Row[] {
  const comments: [string, number][] = [];
  for (const [written, line] of linesOf(text)) {
    if (line >= before) break;
    if (/^"?#/.test(written) && written.includes(delimiter))
      comments.push([written.replace(/^("?)#+(?:fields\t| *)/, '$1'), line]);
  }
  return comments
    .slice(-MAX_TITLE_ROWS)
    .flatMap(([row, line]) => firstRows(row, delimiter).map(({ cells }) => ({ cells, line })));
}

const commonest = (numbers: number[]): number[] =>
  [...groupBy(numbers, (number) => number).values()].sort((a, b) => b.length - a.length)[0] ?? [];

const hasValues = ({ cells }: Row): boolean => cells.slice(0, MAX_COLUMNS).some(isValues);
const filledIn = ({ cells }: Row): number => cells.filter(Boolean).length;

function layoutOf(text: string, delimiter: string, wanted: string | undefined): Layout {
  const rows = firstRows(text, delimiter);
  const below = ({ line }: Row): Row[] => rows.filter((row) => row.line > line);
  const isNamed = (name: string): boolean =>
    isIndicatorName(wordsOf(name)) || !!wanted?.split(',').some((one) => isCalled(name, one));
  const data = rows.filter(hasValues);
  const [width = 0] = commonest(data.map(({ cells }) => cells.length));
  const comments = commentRows(text, delimiter, data[0]?.line ?? 0).filter(({ cells }) => cells.length === width);
  const tried = [...rows.slice(0, MAX_TITLE_ROWS), ...comments.toReversed()].filter(
    (row) => row.cells.length > 1 && row.cells.length <= MAX_COLUMNS && !data.includes(row),
  );
  const namesItsValues = (row: Row): boolean =>
    row.cells.some(
      (name, index) =>
        isNamed(name) &&
        !data.some(
          ({ line, cells }) => line < row.line && cells.length === width && cells.every(Boolean) && isValues(cells[index] ?? ''),
        ) &&
        (data.length === 0 || below(row).some(({ cells }) => isValues(cells[index] ?? ''))),
    );
  // A title may name a type too, but it has fewer cells than the header.
  const [named] = tried.filter(namesItsValues).sort((a, b) => filledIn(b) - filledIn(a));
  const unnamed = rows[rows.findIndex((row) => data.includes(row) && row.cells.length === width) - 1];
  const isHeader = unnamed && tried.includes(unnamed) && filledIn(unnamed) > 1 && unnamed.cells.length === width;
  const isWords = isHeader && !unnamed.cells.some((cell) => /^[\d;!]|\w\.\w/.test(cell));
  const header =
    width === 1 && wanted === undefined ? undefined : (named ?? (isWords && splitsAlike(text, delimiter) ? unnamed : undefined));
  return { delimiter, header, rows: header ? below(header) : rows };
}

function columnsOf({ header, rows }: Layout): Column[] {
  const data = rows.filter((row) => header ?? hasValues(row));
  const length = header?.cells.length ?? Math.max(0, ...data.map(({ cells }) => cells.length));
  return Array.from({ length: Math.min(length, MAX_COLUMNS) }, (_, index) => ({
    index,
    name: header?.cells[index] ?? '',
    samples: data.map(({ cells }) => cells[index] ?? '').filter((cell) => !isBlank(cell)),
  }));
}

/** Whether the separator splits most lines that have values alike. It may as well be part of a comment, or of a URL's query. */
function splitsAlike(text: string, delimiter: string): boolean {
  const lines = [];
  for (const [line] of linesOf(text)) {
    if (!COMMENT.test(line) && !HOSTS_ADDRESS.test(line) && !/^\S*:\/\/\S*[?=]\S*$/.test(line)) lines.push(withoutComment(line));
    if (lines.length === SAMPLED_LINES) break;
  }
  const rows = firstRows(lines.join('\n'), delimiter);
  const data = rows.filter(hasValues);
  const [width = 0, ...alike] = commonest(data.map(({ cells }) => cells.length));
  return alike.length > 0
    ? width > 1 && alike.length + 1 > data.length * 0.7
    : width > 2 && data.length === 1 && rows.at(-1) === data[0];
}

/** Whether the rows only have several values each, which no column sets apart. One of two columns of URLs may have references. */
function isRunOfValues(layout: Layout): boolean {
  const data = layout.rows.filter(hasValues);
  const columns = columnsOf(layout).filter(({ samples }) => samples.length > 0);
  const kindOf = (cell: string): string =>
    readCell(cell)
      .subjects.map(({ type, value }) => (type === 'file' ? value.length : type))[0]
      ?.toString() ?? '';
  const kinds = columns.map(({ samples }) => [...new Set(samples.map(kindOf).filter(Boolean))]);
  if (kinds.some(({ length }) => length === 0)) return candidatesAmong(columns).length > 2 && data.length === 1;
  const isOneKind = new Set(kinds.flat()).size === 1 && !kinds.flat().includes('url');
  return (
    data.length === 1 ||
    isOneKind ||
    kinds.every(({ length }) => length > 1) ||
    (kinds.length > 2 && !kinds.at(-1)?.includes('url') && kinds.some(({ length }) => length > 1))
  );
}

function findLayout(text: string, wanted: string | undefined): Layout | undefined {
  const declared = /^"?sep=([,;\t|])/i.exec(text)?.[1];
  const sample = text.slice(0, MAX_SAMPLE_LENGTH);
  const layouts = (declared ? [declared] : DELIMITERS.filter((delimiter) => sample.includes(delimiter)))
    .map((delimiter) => layoutOf(text, delimiter, wanted))
    .map((layout) => ({ layout, width: layout.header ? filledIn(layout.header) : columnsOf(layout).length }))
    .sort((a, b) => b.width - a.width)
    .map(({ layout }) => layout);
  const headed = layouts.find(({ header }) => header);
  if (headed) return headed;
  const even = layouts.find(({ delimiter }) => splitsAlike(text, delimiter));
  if (wanted !== undefined) return even ?? layouts.find((layout) => /^\d/.test(wanted) && columnsOf(layout).length > 1);
  return even && candidatesAmong(columnsOf(even)).length > 0 && !isRunOfValues(even) ? even : undefined;
}

/** A list with one column has no separator. Its heading, if it has one, is its column's name. */
function requireOnlyColumn(text: string, wanted: string): void {
  const isHeading = (line: string): boolean => isCalled(line, wanted);
  if (wanted.trim() === '1' || text.slice(0, MAX_SAMPLE_LENGTH).split('\n', SAMPLES).some(isHeading) || !text.trim()) return;
  throw new Failure('usage', `It has no column ${JSON.stringify(wanted)}, because it is a list without a header`, {
    remedy: 'Give the number of the column, or leave out --column (for a feed, `column`).',
  });
}

const cutShort = (where: string, cause?: unknown): Failure =>
  new Failure('bad_response', `The table is cut short or damaged: ${where}`, { cause });

/** Reads the text if it is a table, and returns whether it is. */
export function readCsv(text: string, wanted: string | undefined, found: Found): boolean {
  const layout = findLayout(text, wanted);
  if (!layout && wanted !== undefined) requireOnlyColumn(text, wanted);
  if (!layout) return false;
  const { delimiter, header } = layout;
  const [width = 0] = commonest((header ? [header] : layout.rows.filter(hasValues)).map(({ cells }) => cells.length));
  const read = rowReader(columnsOf(layout), wanted, found);
  let [last, shortRows] = [undefined as Row | undefined, 0];

  function visit(row: Row): void {
    const { cells, line } = (last = row);
    if (line <= (header?.line ?? 0) || (line === 1 && /^sep=/i.test(cells[0] ?? ''))) {
      found.markAllBy(cells.join(' '));
      for (const cell of cells.filter(isValues)) found.skip(cell, 'It is above the header', line);
    } else if (
      !header?.cells.every((name, index) => name === cells[index]) &&
      !(cells.length === 1 && COMMENT.test(cells[0] ?? ''))
    ) {
      if (cells.length < width) shortRows++;
      const isSplit = cells.slice(width).some((cell) => cell && !cell.includes(' '));
      read(
        cells,
        line,
        isSplit ? `Its row has more cells than the others, so the URL may be cut at a ${JSON.stringify(delimiter)}` : undefined,
      );
    }
  }

  for (const [comment] of text.matchAll(/^"?#.*/gm)) found.markAllBy(comment);
  try {
    eachRow(text, { delimiter }, visit);
  } catch (error) {
    throw error instanceof CsvError ? cutShort(`a quote after line ${last?.line ?? 0} is never closed`, error) : error;
  }
  const ending = text.slice(text.lastIndexOf('\n') + 1);
  const isCut =
    last && last.cells.length < width && shortRows === 1 && layout.rows.length > 2 && ending.trim() && !COMMENT.test(ending);
  if (isCut && /^\S*\d|[.:]\w/.test(ending)) throw cutShort(`it ends in the middle of line ${last?.line}`);
  return true;
}
