// Reads CSV as spreadsheets and public lists write it.
import { Failure } from '../../../../core/failure.js';
import { isCalled, isValues, readCell, SAMPLES } from './columns.js';
import { columnsOf, commonest, findLayout, type Layout } from './csv-layout.js';
import { filledIn, hasValues, MAX_SAMPLE_LENGTH, rowsOf, type Row } from './csv-rows.js';
import type { Found } from './found.js';
import { headingAfter, isHeading, isUnder, type Heading } from './headings.js';
import { isIndicatorName, isUrlName, mentionsIndicators, wordsOf } from './names.js';
import { RowReader } from './rows.js';
import { COMMENT } from './text.js';

/** A list with one column has no separator. Its heading, if it has one, is its column's name. */
function requireOnlyColumn(text: string, wanted: string): void {
  const lines = text.slice(0, MAX_SAMPLE_LENGTH).split('\n', SAMPLES);
  if (isUrlName(wordsOf(wanted)) && lines.some((line) => /^\w+:\/\//.test(line))) return;
  if (wanted.trim() === '1' || lines.some((line) => isCalled(line, wanted)) || !/^\s*[^\s#]/m.test(lines.join('\n'))) return;
  throw new Failure('usage', `It has no column ${JSON.stringify(wanted)}, because no header has that name`, {
    remedy: 'Give --column the number of the column, or leave it out.',
  });
}

const cutShort = (where: string): Failure => new Failure('bad_response', `The table is cut short or damaged: ${where}`);

/** Whether the row is the header of another table below the first, as an advisory has one for each type. */
function beginsTable(row: Row, last: Row | undefined): boolean {
  const isApart = !last || row.line > last.line + 1 || filledIn(last) === 1;
  const isWords = isApart && filledIn(row) > 1 && !row.cells.some((cell) => /\w\.\w|\d{5}/.test(cell)) && !hasValues(row);
  return isWords && row.cells.some((cell) => isIndicatorName(wordsOf(cell)));
}

function readRows(text: string, layout: Layout, wanted: string | undefined, found: Found): void {
  const { delimiter } = layout;
  const firstLine = (layout.header?.line ?? 0) + 1;
  const splitUrl = `Its row has more cells than the others, so the URL may be cut at a ${JSON.stringify(delimiter)}`;
  let names = layout.header?.cells;
  let width = (names ?? commonest(layout.rows)[0]?.cells)?.length ?? 0;
  let reader = new RowReader(columnsOf(layout), wanted, found);
  let [last, heading, shortRows] = [undefined as Row | undefined, undefined as Heading | undefined, 0];

  for (const row of rowsOf(text, delimiter)) {
    const { cells, line } = row;
    if (row.isUnclosed) throw cutShort(`a quote on line ${line} is never closed`);
    const only = filledIn(row) === 1 ? cells.join('') : '';
    if (only && readCell(only).subjects.length === 0) found.markAllBy(only);
    if (line < firstLine) {
      if (only.endsWith(':') && mentionsIndicators(wordsOf(only))) heading = headingAfter(heading, only);
      found.markAllBy(cells.join(' '));
      for (const cell of cells.filter(isValues)) found.skip(cell, 'It is above the header', line);
    } else if (names?.every((name, index) => name === cells[index]) || (cells.length === 1 && /^sep=|^[;!]/i.test(only))) {
      // A header that comes again, or a comment, says nothing.
    } else if (wanted === undefined && line > firstLine + 1 && beginsTable(row, last)) {
      found.markAllBy(cells.join(' '));
      [names, width, reader] = [cells, cells.length, new RowReader(columnsOf({ header: row, rows: [] }), wanted, found)];
    } else if (only && !/\w\.[a-z]|\d{3}/i.test(only) && !hasValues(row) && isHeading(only)) {
      heading = headingAfter(heading, only);
    } else if (
      heading &&
      (only || (heading.kind === 'harmless' && hasValues(row))) &&
      isUnder(heading, only, readCell(only).subjects)
    ) {
      found.skip(only || cells.join(delimiter), `It is under the heading "${heading.text}"`, line);
    } else {
      if (cells.length < width) shortRows++;
      reader.read(cells, line, cells.slice(width).some((cell) => cell && !cell.includes(' ')) ? splitUrl : undefined);
    }
    last = row;
  }

  // A footer is short too, but is words.
  const ending = text.slice(text.lastIndexOf('\n') + 1);
  const isShort = last && last.cells.length < width && shortRows === 1 && layout.rows.length > 2;
  if (isShort && !COMMENT.test(ending) && /^\S*(?:\d|\.\w)/.test(ending))
    throw cutShort(`it ends in the middle of line ${last?.line}`);
}

/** Reads the text if it is a table, and returns whether it is. */
export function readCsv(text: string, wanted: string | undefined, found: Found): boolean {
  const layout = findLayout(text, wanted);
  if (layout) {
    for (const [comment] of text.matchAll(/^ *(?:"?#|; |!).*/gm)) found.markAllBy(comment);
    readRows(text, layout, wanted, found);
  } else if (wanted !== undefined) requireOnlyColumn(text, wanted);
  return layout !== undefined;
}
