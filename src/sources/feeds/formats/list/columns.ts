// Decides which columns of a table have the indicators. CSV and JSON are both read as tables.
import { groupBy } from '../../../../core/collections.js';
import { Failure } from '../../../../core/failure.js';
import { hashTypeOf } from '../../../../core/hashes.js';
import { readListed } from '../../statement.js';
import { isDefanged, mayBeFileName, readLine, type Line } from './line.js';
import { isGeneralName, isIndicatorName, isOtherName, wordsOf } from './names.js';

export interface Column {
  index: number;
  /** It is empty in a table without a header. */
  name: string;
  /** In JSON, the keys that lead to the one that is the `name`. */
  parents?: string[];
  /** The first of its cells that are not blank. */
  samples: string[];
  /** The column that makes a range of this one's address, and the sign that joins the two cells. */
  rest?: { index: number; sign: '-' | '/' };
  /** For the end or the netmask of a range, the index of the column with its start. */
  partOf?: number;
}

/** A row's cells, by the index of their columns. */
export type Cells = (string | undefined)[];

/** One column, or the columns that have the hashes of one file. */
export type Group = Column[];

export const MAX_COLUMNS = 1000;
export const SAMPLES = 200;

export const isBlank = (cell: string): boolean => /^(?:[\s:?–—-]*|n\/?a|none|null|unknown)$/i.test(cell);

/** A blank cell is ''. The start of a range gives the whole range. */
export function cellOf(cells: Cells, { index, rest }: Pick<Column, 'index' | 'rest'>): string {
  const cell = isBlank(cells[index] ?? '') ? '' : (cells[index] ?? '');
  const more = rest && cell && !cell.includes('/') && cellOf(cells, rest);
  return more ? cell + rest.sign + more.replace(/^\//, '') : cell;
}

/** A cell that is one URL is taken whole, with any commas and spaces in it. */
export function readCell(cell: string): Line {
  const isUrl = /^\w+:\/\//.test(cell) && !/\s[(#–-]|[,;]$/.test(cell) && !(cell.endsWith('.') && isDefanged(cell));
  const subjects = isUrl ? readListed(cell) : [];
  if (subjects.length > 0) return { subjects, skipped: [], hasWords: false };
  if (!cell.includes('\n')) return readLine(cell);
  const lines = cell.split('\n').map((line) => readCell(line.trim()));
  const [all, skipped] = [lines.flatMap((line) => line.subjects), lines.flatMap((line) => line.skipped)];
  return { subjects: all, skipped, hasWords: lines.some((line) => line.hasWords) };
}

/** Whether the cell has values and nothing else. */
export function isValues(cell: string): boolean {
  const { subjects, hasWords } = readCell(cell);
  return subjects.length > 0 && !hasWords;
}

const pathOf = ({ parents = [], name }: Column): string => [...parents, name].filter(Boolean).join('.');
const labelOf = (column: Column): string => pathOf(column).slice(0, 60) || String(column.index + 1);

function describe(columns: Column[]): string {
  const shown = columns.slice(0, 20).map((column) => {
    const sample = column.name ? undefined : column.samples[0];
    return sample ? `${labelOf(column)} (${JSON.stringify(sample.slice(0, 60))})` : labelOf(column);
  });
  return shown.join(', ') + (columns.length > shown.length ? ' and more' : '');
}

const REMEDY = 'Name the column to read with --column, or for a feed with `column`. Commas separate several.';

export const ambiguous = (groups: Group[]): Failure =>
  new Failure('usage', `It is ambiguous which column has the indicators: ${describe(groups.flat())}`, { remedy: REMEDY });

/** Whether the column has references, file names, remarks and so on. */
export const isContext = (column: Column): boolean =>
  [column.name, ...(column.parents ?? [])].some((key) => isOtherName(wordsOf(key)));
const hasIndicatorName = (column: Column): boolean => isIndicatorName(wordsOf(column.name));

function holdsValues({ samples }: Column): boolean {
  const values = samples.filter(isValues);
  return values.length * 2 >= samples.length && !values.every(mayBeFileName);
}

const hashTypesOf = ({ samples }: Column): string[] => [...new Set(samples.flatMap((cell) => hashTypeOf(cell) ?? []))];

/** Columns are about one file if their names differ only in the type of hash, as `md5` and `sha256` do and `parent_md5` does not. */
function fileNamedBy(column: Column): string | undefined {
  const words = wordsOf(column.name);
  if (column.name ? !/md5|sha1|sha256/.test(words) : hashTypesOf(column).length !== 1) return undefined;
  return [...(column.parents ?? []), words.replace(/md5|sha1|sha256|hash|file|sum|value| /g, '')].join('.');
}

function grouped(columns: Column[]): Group[] {
  return [...groupBy(columns, (column) => fileNamedBy(column) ?? column).values()].flatMap((group) => {
    const types = group.flatMap(hashTypesOf);
    return group[0]?.name || new Set(types).size === types.length ? [group] : group.map((column) => [column]);
  });
}

export const isCalled = (name: string, wanted: string): boolean => name !== '' && wordsOf(name) === wordsOf(wanted);

function columnsCalled(wanted: string, columns: Column[]): Column[] {
  const exact = columns.filter((column) => isCalled(pathOf(column), wanted));
  if (exact.length > 0) return exact;
  const ending = columns.filter((column) => pathOf(column).toLowerCase().endsWith(`.${wanted.toLowerCase()}`));
  if (ending.length > 0) return ending;
  if (wanted.includes(',')) return wanted.split(',').flatMap((one) => columnsCalled(one.trim(), columns));
  const numbered = /^\d+$/.test(wanted) && columns[Number(wanted) - 1];
  if (numbered) return [numbered];
  throw new Failure('usage', `It has no column ${JSON.stringify(wanted)}. Its columns are ${describe(columns)}`, {
    remedy: REMEDY,
  });
}

/** The columns that may have the indicators. One with a name such as `indicator` rules out the others. */
export function candidatesAmong(columns: Column[]): Group[] {
  const hasFiles = columns.some((column) => hashTypesOf(column).length > 0);
  const namesFiles = (column: Column): boolean =>
    hasFiles && /^(?:file|name)$/i.test(column.name) && hashTypesOf(column).length === 0;
  const open = columns.filter((column) => !isContext(column) && !namesFiles(column) && column.partOf === undefined);
  const general = open.filter((column) => isGeneralName(wordsOf(column.name)) && column.samples.some(isValues));
  const isNamedAndUsed = (column: Column): boolean =>
    hasIndicatorName(column) &&
    (column.samples.length === 0 || column.samples.some((cell) => readCell(cell).subjects.length > 0));
  return grouped(general.length > 0 ? general : open.filter((column) => isNamedAndUsed(column) || holdsValues(column)));
}

/** The columns to read. Without `wanted` there are several only if each is named for another type, such as `domain` and `ip`. */
export function chooseColumns(columns: Column[], wanted: string | undefined): Group[] {
  if (wanted !== undefined) {
    const called = columnsCalled(wanted.trim(), columns);
    const chosen = called.filter(({ partOf }) => !called.some(({ index }) => index === partOf));
    const files = chosen.flatMap((column) => (column.name ? (fileNamedBy(column) ?? []) : []));
    return grouped(columns.filter((column) => chosen.includes(column) || files.includes(fileNamedBy(column) ?? '?')));
  }
  const groups = candidatesAmong(columns);
  if (groups.length === 0)
    throw new Failure('usage', `No column seems to have indicators. Its columns are ${describe(columns)}`, { remedy: REMEDY });
  const names = groups.flat().map(({ name }) => wordsOf(name));
  if (groups.length > 1 && !(names.every(isIndicatorName) && new Set(names).size === names.length)) throw ambiguous(groups);
  return groups;
}

/** The columns with hashes that may belong to the file in a column such as `value`, as in our own export. */
export const hashColumns = (columns: Column[]): Column[] =>
  columns.filter((column) => hasIndicatorName(column) && fileNamedBy(column) !== undefined && !isContext(column));
