import { parse, type Options } from 'csv-parse/sync';
import { isBlank, isValues, MAX_COLUMNS, SAMPLES } from './columns.js';

export interface Row {
  cells: string[];
  /** The line on which the row begins. */
  line: number;
}

export const MAX_TITLE_ROWS = 30;
export const MAX_SAMPLE_LENGTH = 1_000_000;

export const hasValues = ({ cells }: Row): boolean => cells.slice(0, MAX_COLUMNS).some(isValues);
export const filledIn = ({ cells }: Row): number => cells.filter(Boolean).length;

/** Calls `visit` with each row that is not empty or a comment. */
export function eachRow(text: string, options: Options, visit: (row: Row) => void): void {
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

export function firstRows(text: string, delimiter: string): Row[] {
  const [sample, rows] = [text.slice(0, MAX_SAMPLE_LENGTH), [] as Row[]];
  const comments = sample.slice(0, Math.max(0, sample.search(/^(?!#).+/m))).split('\n').length;
  const options = { delimiter, skip_records_with_error: true, to_line: comments + MAX_TITLE_ROWS + SAMPLES };
  eachRow(sample, options, (row) => rows.push(row));
  return rows;
}
