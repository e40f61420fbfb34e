// CSV is split here and not by a library, since each record must be written back byte for byte, and a broken quote must
// cost one line only.
import { csvLine } from '../../core/csv.js';
import { Failure } from '../../core/failure.js';
import { isWorse } from '../../records/verdict.js';
import { decoded, encoded, MAX_RECORD_BYTES, type LogFormat, type LogRecord } from './log.js';
import { searchText, type Find, type Match } from './search.js';

const DELIMITERS = [',', ';', '\t', '|'];
const SAMPLE_ROWS = 20;

/** A row with more cells that span lines counts as one with broken quotes. Otherwise each line would be followed to the log's end. */
const MAX_MULTILINE_CELLS = 50;

const joined = (values: string[]): string => [...new Set(values)].join('; ');

/** The columns that are added. Each gets the matches sorted with the worst verdict first. */
const COLUMNS: Record<string, (matches: Match[]) => string> = {
  threat_verdict: (matches) => matches[0]?.indicator.verdict ?? '',
  threat_indicator: (matches) => joined(matches.map(({ text }) => text)),
  threat_field: (matches) => joined(matches.map(({ field }) => field)),
  threat_families: (matches) => joined(matches.flatMap(({ indicator }) => [...indicator.families, ...indicator.cves])),
  threat_sources: (matches) => joined(matches.flatMap(({ indicator }) => indicator.sources)),
};

function addedCells(matches: Match[]): string[] {
  const worstFirst = matches.toSorted(
    (a, b) => +isWorse(b.indicator.verdict, a.indicator.verdict) - +isWorse(a.indicator.verdict, b.indicator.verdict),
  );
  return Object.values(COLUMNS).map((cell) => cell(worstFirst));
}

interface Row {
  /** Undefined if the row's quotes are broken. */
  cells?: string[];
  /** The offsets of the row's line ending, and of the next row. */
  end: number;
  next: number;
}

function rowReader(delimiter: string): (text: string, start: number, ended: boolean) => Row | undefined {
  const plain = new RegExp(`[^${delimiter}\\r\\n]*`, 'y');
  const opening = / *"/y;
  const closed = new RegExp(` *(?=[${delimiter}\\r\\n]|$)`, 'y');
  const line = /[^\r\n]*/y;
  const after = (pattern: RegExp, text: string, at: number): number => (
    (pattern.lastIndex = at),
    pattern.test(text) ? pattern.lastIndex : -1
  );

  return (text, start, ended) => {
    let cells: string[] | undefined = [];
    let at = start - 1;
    let multiline = 0;
    do {
      const inside = after(opening, text, ++at);
      if (inside < 0) {
        cells.push(text.slice(at, (at = after(plain, text, at))));
        continue;
      }
      let quote = text.indexOf('"', inside);
      while (quote >= 0 && text[quote + 1] === '"') quote = text.indexOf('"', quote + 2);
      if (quote < 0 && !ended && text.length - start <= MAX_RECORD_BYTES) return undefined;
      const cell = quote < 0 ? '' : text.slice(inside, quote);
      if (/[\r\n]/.test(cell)) multiline++;
      at = quote < 0 || multiline > MAX_MULTILINE_CELLS ? -1 : after(closed, text, quote + 1);
      if (at < 0) [cells, at] = [undefined, after(line, text, start)];
      else cells.push(cell.replaceAll('""', '"'));
    } while (cells && text[at] === delimiter);
    if (!ended && (at === text.length || (text[at] === '\r' && at + 1 === text.length))) return undefined;
    return { cells, end: at, next: Math.min(text.length, at + (text.startsWith('\r\n', at) ? 2 : 1)) };
  };
}

/** The delimiter that splits most of the first rows alike, and the width that it gives them. */
function sniff(sample: string, fields: string[]): { delimiter: string; width: number } {
  const declared = /^"?sep=([,;\t|])/i.exec(sample)?.[1];
  // A list under one heading has no delimiter, whatever its values hold.
  if (!declared && fields.length === 1 && /^.*/.exec(sample)?.[0].toLowerCase() === fields[0]?.toLowerCase())
    return { delimiter: '\t', width: 1 };
  const tried = (declared ? [declared] : DELIMITERS).flatMap((delimiter) => {
    const read = rowReader(delimiter);
    const widths: number[] = [];
    // Beyond its first two lines, the sample may end in the middle of a row.
    const rowAt = (at: number): Row | undefined => read(sample, at, widths.length < 2);
    for (let at = 0, row; widths.length < SAMPLE_ROWS && at < sample.length && (row = rowAt(at)); at = row.next)
      if (row.cells?.join('').trim()) widths.push(row.cells.length);
    return widths
      .filter((width) => width > 1)
      .map((width) => ({ delimiter, width, rows: widths.filter((other) => other === width).length / widths.length }));
  });
  const [best] = tried.sort((a, b) => b.rows - a.rows || b.width - a.width);
  return best && best.rows >= 0.3 ? best : { delimiter: declared ?? ',', width: 1 };
}

/** `sample` is the start of the log. */
export function csvLog({ fields, header: hasHeader = true }: { fields: string[]; header?: boolean }, sample: string): LogFormat {
  const { delimiter, width } = sniff(sample, fields);
  const readRow = rowReader(delimiter);
  const wanted = new Set(fields.map((field) => field.trim().toLowerCase()));
  let header: string[] | undefined;

  function search(cells: string[]): Find[] {
    const finds: Find[] = [];
    for (const [index, cell] of cells.entries()) {
      const name = header?.[index] || `column ${index + 1}`;
      if (wanted.size > 0 ? wanted.has(name.toLowerCase()) : !/imphash$/i.test(name))
        searchText(name, decoded(cell), wanted.size > 0, finds);
    }
    return finds;
  }

  function isTitle(cells: string[]): boolean {
    if (cells.some((cell) => wanted.has(decoded(cell).trim().toLowerCase()))) return false;
    return width > 1 && (!cells.slice(1).join('').trim() || cells.length < width - (wanted.size > 0 ? 0 : 1));
  }

  function adopt(names: string[]): void {
    header = names;
    const missing = fields.find((field) => !names.some((name) => name.toLowerCase() === field.trim().toLowerCase()));
    if (missing)
      throw new Failure('usage', `The log has no column ${missing}`, {
        remedy: `Its columns are: ${names.slice(0, 50).join(', ').slice(0, 1000)}.`,
      });
  }

  return {
    read(text, start, ended): LogRecord | undefined {
      const row = readRow(text, start, ended);
      if (!row) return undefined;
      const { end, next } = row;
      // Quotes that are broken are taken for text, as they are in a log that never quotes.
      const cells = row.cells ?? text.slice(start, end).split(delimiter);
      if (!row.cells && cells.length !== header?.length) return { raw: text.slice(start, next), kind: 'unparsed', finds: [] };
      const raw = text.slice(start, next);
      const extended = (added: string[]): string =>
        text.slice(start, end) +
        delimiter.repeat(Math.max(0, (header?.length ?? 0) - cells.length) + 1) +
        encoded(csvLine(added, delimiter)) +
        text.slice(end, next);
      const finds = search(cells);
      if (!cells.some((cell) => cell.trim())) return { raw, kind: 'filler', finds };
      // A title may stand above the header. A first row that holds an indicator is no header.
      if (!header && hasHeader && finds.length === 0) {
        if (/^"?sep=/i.test(raw) || isTitle(cells)) return { raw, kind: 'header', finds };
        adopt(cells.map((cell) => decoded(cell).trim()));
        return { raw, kind: 'header', finds, enriched: () => extended(Object.keys(COLUMNS)) };
      }
      header ??= cells.map(() => '');
      return { raw, kind: 'event', finds, enriched: (matches) => extended(addedCells(matches)) };
    },
  };
}
