// Logs that declare their columns in lines that begin with #: Zeek's, and W3C's extended format. Every row gets the added columns.
import { csvCell, withoutFormula } from '../../core/csv.js';
import type { Field } from '../extract/fields.js';
import {
  byLine,
  decoded,
  encoded,
  eventOf,
  NOTHING_FOUND,
  passed,
  splitEnding,
  type Reader,
  type ReaderOptions,
} from '../log.js';
import { MARK_NAMES, markValues } from '../marks.js';

interface Dialect {
  /** The names of the columns, as the latest directive gave them. */
  names: string[];
  /** Whether the scan of bytes takes what separates the cells for the end of a word. */
  canBeScanned(): boolean;
  /** Takes note of a directive, and returns what is to be added to it. */
  readDirective(line: string): string;
  /** The cells of a row, as bytes. An unset one is empty. */
  readRow(line: string): string[];
  /** What is added to `line` for these values. */
  writeCells(values: string[], line: string): string;
}

function tableReader(dialect: Dialect, { search }: ReaderOptions, sample: string): Reader {
  const lines = byLine(sample, (raw, isClean) => {
    const [line, ending] = splitEnding(raw);
    if (!line.trim()) return passed(raw, 'filler');
    if (line.startsWith('#')) {
      const extended = line + dialect.readDirective(line) + ending;
      return { ...passed(raw, 'header'), ...search.text(decoded(line)), enriched: () => extended };
    }
    const cells = dialect.readRow(line);
    if (cells.length !== dialect.names.length) return passed(raw, 'unparsed');
    const fields = dialect.names.map((name, index): Field => [name, decoded(cells[index] ?? '')]);
    // A later directive may change the dialect before this row is written.
    const then = { ...dialect };
    const found = isClean ? NOTHING_FOUND : search.fields(fields);
    return eventOf(fields, found, raw, (matches) => line + then.writeCells(markValues(matches), line) + ending);
  });
  return {
    ...lines,
    endOfEvent: (text, start) => (text[start] !== '#' && dialect.canBeScanned() ? lines.endOfEvent(text, start) : 0),
    marksEveryEvent: true,
    state: () => JSON.stringify(dialect),
  };
}

const hexEscape = (byte: string): string => `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`;

const withoutZeekEscapes = (cell: string): string =>
  cell.includes('\\')
    ? cell.replace(/\\(?:x([\da-f]{2})|\\)/gi, (_, hex?: string) => (hex ? String.fromCharCode(parseInt(hex, 16)) : '\\'))
    : cell;

export function zeekReader(options: ReaderOptions, sample: string): Reader {
  const dialect = {
    names: [] as string[],
    separator: '\t',
    unset: '-',
    canBeScanned(): boolean {
      return this.separator === '\t' || /^[ ,;|]+$/.test(this.separator);
    },
    readDirective(line: string): string {
      if (line.startsWith('#separator ')) this.separator = withoutZeekEscapes(line.slice('#separator '.length)) || '\t';
      const [directive, ...values] = line.split(this.separator);
      if (directive === '#unset_field') this.unset = values[0] ?? '-';
      if (directive === '#fields') this.names = values.map(decoded);
      if (directive !== '#fields' && directive !== '#types') return '';
      return this.writeCells(directive === '#fields' ? MARK_NAMES : MARK_NAMES.map(() => 'string'));
    },
    readRow(line: string): string[] {
      return line.split(this.separator).map((cell) => (cell === this.unset ? '' : withoutZeekEscapes(cell)));
    },
    writeCells(values: string[]): string {
      const { separator, unset } = this;
      // The first character of what a spreadsheet would run is escaped too, and so is a quote that might hide it.
      const escaped = (value: string): string =>
        encoded(value)
          .replace(/[^ -[\]-~]|^[ "=+@-]/g, hexEscape)
          .replaceAll(separator, hexEscape);
      return values.map((value) => separator + (value ? escaped(value) : unset)).join('');
    },
  };
  return tableReader(dialect, options, sample);
}

/** CloudFront separates its cells with tabs, whatever its directive has. Exchange uses commas. */
const W3C_CELLS = {
  '\t': /(?<=^|\t)[^\t]*/g,
  ',': /(?<=^|,)(?:"[^"]*(?:""[^"]*)*"(?=,|$)|[^,]*)/g,
  ' ': /"[^"]*(?:""[^"]*)*"(?= |$)|[^ ]+/g,
};

export function w3cReader(options: ReaderOptions, sample: string): Reader {
  const dialect = {
    names: [] as string[],
    hasCommas: false,
    canBeScanned: () => true,
    separatorOf(line: string): keyof typeof W3C_CELLS {
      return this.hasCommas ? ',' : line.includes('\t') ? '\t' : ' ';
    },
    readDirective(line: string): string {
      const names = /^#Fields:(.*)/i.exec(line)?.[1]?.trim();
      if (names === undefined) return '';
      this.hasCommas = names.includes(',');
      this.names = names.split(/[\s,]+/).map(decoded);
      return this.writeCells(MARK_NAMES, names);
    },
    readRow(line: string): string[] {
      const cells = line.match(W3C_CELLS[this.separatorOf(line)]) ?? [];
      return cells.map((cell) => (cell === '-' ? '' : /^".*"$/s.test(cell) ? cell.slice(1, -1).replaceAll('""', '"') : cell));
    },
    writeCells(values: string[], line: string): string {
      const separator = this.separatorOf(line);
      // With commas, a cell is quoted as in CSV. Otherwise, as in IIS, a plus sign stands for what would end the cell.
      const cellOf = (value: string): string =>
        separator === ',' ? csvCell(value.replace(/\p{Cc}/gu, ' ')) : withoutFormula(value.replace(/[\s\p{Cc}",]/gu, '+'));
      return values.map((value) => separator + (encoded(cellOf(value)) || '-')).join('');
    },
  };
  return tableReader(dialect, options, sample);
}
