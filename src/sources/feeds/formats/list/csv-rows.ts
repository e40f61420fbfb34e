import { parse, type Options } from 'csv-parse/sync';
import { isBlank, isValues, MAX_COLUMNS, SAMPLES } from './columns.js';
import { linesOf } from './text.js';

export interface Row {
  cells: string[];
  /** The line on which the row begins. */
  line: number;
}

export const MAX_TITLE_ROWS = 30;
export const MAX_SAMPLE_LENGTH = 1_000_000;

export const hasValues = ({ cells }: Row): boolean => cells.slice(0, MAX_COLUMNS).some(isValues);
export const filledIn = ({ cells }: Row): number => cells.filter(Boolean).length;

/** Calls `visit` with each row that is not empty or a comment. `above` is the number of lines above the text. */
function split(text: string, options: Options & { delimiter: string }, above: number, visit: (row: Row) => void): void {
  function offer(record: string[], line: number): null {
    const cells = record.map((cell) => cell.trim());
    if (!cells.every(isBlank) && !cells[0]?.startsWith('# ')) visit({ cells, line: above + line });
    return null;
  }
  if (!text.includes('"') && !options.to_line) {
    for (const [written, line] of linesOf(text)) if (!/^\s*#/.test(written)) offer(written.split(options.delimiter), line);
    return;
  }
  parse(text, {
    ...{ record_delimiter: '\n', relax_quotes: true, relax_column_count: true, ltrim: true, skip_empty_lines: true },
    ...{ comment: '#', comment_no_infix: true, ...options },
    on_record: (record, { lines }) => offer(record, lines - (record.join('').match(/\n/g)?.length ?? 0)),
  });
}

/** The rows above `firstLine` are parsed apart, since the library is slow on every row that is not as wide as its first. */
export function eachRow(text: string, delimiter: string, firstLine: number, visit: (row: Row) => void): void {
  const top = text.split('\n', firstLine - 1).reduce((length, line) => length + line.length + 1, 0);
  split(text.slice(0, top), { delimiter }, 0, visit);
  split(text.slice(top), { delimiter }, firstLine - 1, visit);
}

export function firstRows(text: string, delimiter: string): Row[] {
  const [sample, rows] = [text.slice(0, MAX_SAMPLE_LENGTH), [] as Row[]];
  const comments = sample.slice(0, Math.max(0, sample.search(/^(?!#).+/m))).split('\n').length;
  const options = { delimiter, skip_records_with_error: true, to_line: comments + MAX_TITLE_ROWS + SAMPLES };
  split(sample, options, 0, (row) => rows.push(row));
  return rows;
}
