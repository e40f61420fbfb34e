// Tells a table from a plain list by its first rows, and finds its separator and its header.
import { groupBy } from '../../../../core/collections.js';
import { Failure } from '../../../../core/failure.js';
import { candidatesAmong, isBlank, isCalled, isValues, MAX_COLUMNS, readCell, type Column } from './columns.js';
import { filledIn, firstRows, hasValues, MAX_SAMPLE_LENGTH, MAX_TITLE_ROWS, type Row } from './csv-rows.js';
import { AD_RULE, mayBeFileName, withoutComment } from './line.js';
import { isIndicatorName, isUrlName, mentionsIndicators, wordsOf } from './names.js';
import { isMost, isStartName, withRanges } from './ranges.js';
import { COMMENT, HOSTS_ADDRESS, linesOf } from './text.js';

export interface Layout {
  delimiter: string;
  header?: Row;
  /** The first rows below the header. Without a header, they are those that have values. */
  rows: Row[];
}

const DELIMITERS = ['\t', ',', ';', '|'];
const SAMPLED_LINES = 50;

/** The rows that have the commonest number of cells. */
export const commonest = (rows: Row[]): Row[] =>
  [...groupBy(rows, ({ cells }) => cells.length).values()].sort((a, b) => b.length - a.length)[0] ?? [];

export function columnsOf({ header, rows }: Omit<Layout, 'delimiter'>): Column[] {
  const length = header?.cells.length ?? Math.max(0, ...rows.map(({ cells }) => cells.length));
  return Array.from({ length: Math.min(length, MAX_COLUMNS) }, (_, index) => ({
    index,
    name: header?.cells[index] ?? '',
    samples: rows.map(({ cells }) => cells[index] ?? '').filter((cell) => !isBlank(cell)),
  }));
}

/** The last comments above a line, as rows. Many public lists have their header there. */
function commentsAbove(before: number, text: string, delimiter: string): Row[] {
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

const isUrlWithQuery = (line: string): boolean => line.includes('://') && /[?=]/.test(line) && !/[\s"]/.test(line);

/** Whether the separator splits most lines with values alike. It may as well be part of a comment, or of a URL's query. */
function splitsAlike(text: string, delimiter: string, fewestCellsIfAlone: number): boolean {
  const lines = [];
  for (const [line] of linesOf(text)) {
    if (![COMMENT, HOSTS_ADDRESS, AD_RULE].some((other) => other.test(line)) && !isUrlWithQuery(line))
      lines.push(withoutComment(line));
    if (lines.length === SAMPLED_LINES) break;
  }
  const rows = firstRows(lines.join('\n'), delimiter);
  const data = rows.filter(hasValues);
  const alike = commonest(data);
  const width = alike[0]?.cells.length ?? 0;
  if (data.length === 1) return width >= fewestCellsIfAlone && rows.at(-1) === data[0];
  return width > 1 && alike.length > data.length * 0.7;
}

/** The header is the row that has a known name above some values, or else a row of words just above the values. */
function layoutOf(text: string, delimiter: string, wanted: string | undefined): Layout {
  const rows = firstRows(text, delimiter);
  const data = rows.filter(hasValues);
  const [usual] = commonest(data);
  const widths = new Set(data.map(({ cells }) => cells.length));
  const below = ({ line }: Row): Row[] => rows.filter((row) => row.line > line);
  const isNamed = (name: string): boolean =>
    isIndicatorName(wordsOf(name)) ||
    (data.length > 0 && isStartName(wordsOf(name))) ||
    !!wanted?.split(',').some((one) => isCalled(name, one));
  const namesValuesIn = (row: Row, others: Row[]): boolean =>
    row.cells.some((name, index) => isNamed(name) && others.some(({ cells }) => isValues(cells[index] ?? '')));

  const comments = commentsAbove(data[0]?.line ?? 0, text, delimiter).filter(({ cells }) => cells.length === usual?.cells.length);
  const tried = [...rows.slice(0, MAX_TITLE_ROWS), ...comments.toReversed()].filter((row) => {
    const { length } = row.cells;
    const fits = row === rows[0] || data.length === 0 || Math.max(...widths) >= Math.min(length, filledIn(row));
    return length > 1 && length <= MAX_COLUMNS && fits && !data.includes(row);
  });
  // A title such as "Indicators" is a known name too, but it has fewer cells than the header.
  const named = tried
    .filter((row) => (data.length === 0 ? row.cells.some(isNamed) : namesValuesIn(row, below(row))))
    .filter((row) => data.filter(({ line }) => line < row.line).length < 2 || !(usual && usual.line < row.line))
    .sort((a, b) => filledIn(b) - filledIn(a));
  const above = usual && rows[rows.indexOf(usual) - 1];
  const isWords =
    above && tried.includes(above) && filledIn(above) > 1 && !above.cells.some((cell) => /^[\d;!]|\w\.\w/.test(cell));
  const header =
    named.toSorted((a, b) => a.line - b.line).find((row) => filledIn(row) > 1 && namesValuesIn(row, below(row).slice(0, 1))) ??
    named[0] ??
    (isWords && above.cells.length === usual.cells.length && splitsAlike(text, delimiter, 2) ? above : undefined);
  return { delimiter, header, rows: header ? below(header) : data };
}

const kindOf = (cell: string): string[] =>
  readCell(cell).subjects.map(({ type, value }) => (type === 'file' ? `hash of ${value.length}` : type));

/** Whether the rows only have several values each, which no column sets apart. A column of URLs may have references. */
function isRunOfValues(layout: Layout): boolean {
  const columns = columnsOf(layout).filter(({ samples }) => samples.length > 0);
  if (withRanges(columnsOf(layout)).some(({ rest }) => rest)) return false;
  const kinds = columns.map(({ samples }) => [...new Set(samples.flatMap(kindOf))]);
  const [hasWords, hasUrls] = [kinds.some(({ length }) => length === 0), kinds.some((kind) => kind.join() === 'url')];
  if (layout.rows.length === 1) return !hasWords || (!hasUrls && candidatesAmong(columns).length > 1);
  return !hasWords && !hasUrls && (new Set(kinds.flat()).size === 1 || kinds.some(({ length }) => length > 1));
}

/** A URL goes on after the name of a page, but hardly after that of another file. */
const DOWNLOAD = /\.(?!php|aspx?|jsp|cgi|html?)[a-z]{2,4}$/i;
const FIELD = /^$|^\d{1,4}([./-])\d\d?\1\d|^\d{10}$|^(?:malware|malicious|suspicious|phish|spam|scam|botnet|online|offline)/i;
const isField = (cell: string): boolean =>
  FIELD.test(cell) || (isValues(cell) && !mayBeFileName(cell)) || (/^\w+$/.test(cell) && mentionsIndicators(wordsOf(cell)));

/** Whether the rows of a table without a header are whole URLs that have the separator in their paths. Throws if that is unclear. */
function areWholeUrls({ delimiter, rows }: Layout, text: string, wanted: string | undefined): boolean {
  const lines = text.split('\n');
  const isInDoubt = ({ cells: [url = '', next = ''], line }: Row): boolean =>
    /^[^\s"]+$/.test(lines[line - 1]?.trim() ?? '') &&
    /^[^/]+\/\/[^/]+\/.*[^/]$/.test(url) &&
    !DOWNLOAD.test(url) &&
    !isField(next);
  const doubtful = rows.filter(isInDoubt);
  if (doubtful.length * 2 < rows.length || delimiter === '\t') return false;
  if (wanted !== undefined) return isUrlName(wordsOf(wanted));
  const goesOnAsPath = ({ cells }: Row): boolean => /\/|\.[a-z]\w{1,4}$/i.test(cells.slice(1).join());
  if (isMost(doubtful, goesOnAsPath) || /^urls?$/i.test(lines[0]?.trim() ?? '')) return true;
  throw new Failure(
    'usage',
    `It is ambiguous whether the ${JSON.stringify(delimiter)} on line ${doubtful[0]?.line} is part of the URL`,
    {
      remedy: 'Give --column url if each line is one URL, or --column 1 if it is a table. For a feed, set `column`.',
    },
  );
}

/** It is undefined for a plain list. */
export function findLayout(text: string, wanted: string | undefined): Layout | undefined {
  const declared = /^"?sep=([,;\t|])/i.exec(text)?.[1];
  const sample = text.slice(0, MAX_SAMPLE_LENGTH);
  const widthOf = (layout: Layout): number => (layout.header ? filledIn(layout.header) : columnsOf(layout).length);
  const layouts = (declared ? [declared] : DELIMITERS.filter((delimiter) => sample.includes(delimiter)))
    .map((delimiter) => layoutOf(sample, delimiter, wanted))
    .sort((a, b) => widthOf(b) - widthOf(a));
  const headed = layouts.find(({ header }) => header);
  if (headed) return headed;
  const even = layouts.find(({ delimiter }) => splitsAlike(sample, delimiter, 3));
  if (even && !declared && areWholeUrls(even, sample, wanted)) return undefined;
  if (wanted !== undefined) return even ?? layouts.find((layout) => /^\d/.test(wanted) && widthOf(layout) > 1);
  return even && candidatesAmong(columnsOf(even)).length > 0 && !isRunOfValues(even) ? even : undefined;
}
