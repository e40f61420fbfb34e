import { csvRowReader } from '../../../../core/csv-rows.js';
import { after } from '../../../../core/sticky.js';
import { isBlank, isValues, MAX_COLUMNS, SAMPLES } from './columns.js';
import { COMMENT } from './text.js';

export interface Row {
  cells: string[];
  /** The line on which the row begins. */
  line: number;
  /** Set if it opens a quote that nothing after it closes. */
  isUnclosed?: boolean;
}

export const MAX_TITLE_ROWS = 30;
export const MAX_SAMPLE_LENGTH = 1_000_000;

export const hasValues = ({ cells }: Row): boolean => cells.slice(0, MAX_COLUMNS).some(isValues);
export const filledIn = ({ cells }: Row): number => cells.filter(Boolean).length;

/** A semicolon may end a row's empty first cell, so only # begins a comment here. */
const ROW_COMMENT = / *(?:#|"# )[^\n]*/y;

/** The rows that are not empty or comments. A row whose quotes are broken is split at every separator. */
export function* rowsOf(text: string, delimiter: string): Generator<Row> {
  const read = csvRowReader(delimiter, Infinity);
  for (let [start, line] = [0, 1]; start < text.length; line++) {
    const commentEnd = after(ROW_COMMENT, text, start);
    const isComment = commentEnd >= 0 && COMMENT.test(text.slice(start, commentEnd));
    const { cells: whole, end } = (!isComment && read(text, start, true)) || { cells: [], end: commentEnd };
    const written = text.slice(start, end);
    const cells = (whole ?? written.split(delimiter)).map((cell) => cell.trim());
    const isUnclosed = !whole && written.split('"').length % 2 === 0 && !text.includes('"', end);
    if (!cells.every(isBlank)) yield { cells, line, isUnclosed };
    if (written.includes('\n')) line += written.split('\n').length - 1;
    start = end + 1;
  }
}

export function firstRows(text: string, delimiter: string): Row[] {
  const rows: Row[] = [];
  for (const row of rowsOf(text, delimiter)) if (rows.push(row) === MAX_TITLE_ROWS + SAMPLES) break;
  return rows;
}
