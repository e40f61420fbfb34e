// CSV is split here and not by a library, since a log's records must be written back byte for byte, a broken quote must cost one
// line only, and a list may have millions of rows.
import { after } from './sticky.js';

/** A row with more cells that span lines counts as one with broken quotes. Otherwise each line would be followed to the text's end. */
const MAX_MULTILINE_CELLS = 50;

interface Row {
  /** Undefined if the row's quotes are broken. */
  cells?: string[];
  /** The offsets of the row's line ending, and of the next row. */
  end: number;
  next: number;
}

/** Returns the function that reads the row at `start`. Unless the text has `ended`, that gives nothing for a row that may go on. */
export function csvRowReader(
  delimiter: string,
  maxRowLength: number,
): (text: string, start: number, ended: boolean) => Row | undefined {
  const plain = new RegExp(`[^${delimiter}\\r\\n]*`, 'y');
  const opening = / *"/y;
  const closed = new RegExp(` *(?=[${delimiter}\\r\\n]|$)`, 'y');
  const line = /[^\r\n]*/y;

  return (text, start, ended) => {
    let cells: string[] | undefined = [];
    let at = start - 1;
    let multiline = 0;
    do {
      const inside = text[++at] === '"' ? at + 1 : text[at] === ' ' ? after(opening, text, at) : -1;
      if (inside < 0) {
        cells.push(text.slice(at, (at = after(plain, text, at))));
        continue;
      }
      let quote = text.indexOf('"', inside);
      while (quote >= 0 && text[quote + 1] === '"') quote = text.indexOf('"', quote + 2);
      if (quote < 0 && !ended && text.length - start <= maxRowLength) return undefined;
      const cell = quote < 0 ? '' : text.slice(inside, quote);
      if (cell.includes('\n') || cell.includes('\r')) multiline++;
      at =
        quote < 0 || multiline > MAX_MULTILINE_CELLS
          ? -1
          : text[quote + 1] === delimiter
            ? quote + 1
            : after(closed, text, quote + 1);
      if (at < 0) [cells, at] = [undefined, after(line, text, start)];
      else cells.push(cell.includes('"') ? cell.replaceAll('""', '"') : cell);
    } while (cells && text[at] === delimiter);
    if (!ended && (at === text.length || (text[at] === '\r' && at + 1 === text.length))) return undefined;
    return { cells, end: at, next: Math.min(text.length, at + (text.startsWith('\r\n', at) ? 2 : 1)) };
  };
}
