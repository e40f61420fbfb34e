// Reads the indicators in the rows of a table.
import { fileOf, type Listed } from '../../statement.js';
import { markingIn } from '../fields.js';
import {
  ambiguous,
  cellOf,
  chooseColumns,
  hashColumns,
  isContext,
  isValues,
  readCell,
  type Cells,
  type Column,
  type Group,
} from './columns.js';
import { detailsReader, isMarkingName, markingUnder } from './details.js';
import type { Found } from './found.js';
import { asUrls, NO_VALUE } from './line.js';
import { isGeneralName, isIndicatorName, isLookalikeName, isUrlName, wordsOf } from './names.js';
import { isMost, withRanges } from './ranges.js';

/** The hashes as one file, unless two are of one type. */
function asOneFile(subjects: Listed[]): Listed[] {
  const hashes = [...new Set(subjects.map(({ value }) => value))];
  const isOne =
    subjects.every(({ type }) => type === 'file') && new Set(hashes.map(({ length }) => length)).size === hashes.length;
  return isOne && hashes.length > 1 ? [fileOf(hashes) as Listed] : subjects;
}

/** Whether the column says of each row what type its value has. */
function isTypeColumn({ name, samples }: Column): boolean {
  if (name) return /^(?:(?:ioc|indicator|attribute|observable|data) )?type$/.test(wordsOf(name));
  return samples.some((cell) => isIndicatorName(wordsOf(cell)));
}

const isOtherType = (type = ''): boolean => isLookalikeName(wordsOf(type)) || /^(?:port|comment|text|other)$/.test(type);

/** A value of such a type may be a hash or a URL. One that reads as a domain is a file's name. */
const FILE_TYPE = /^(?:\w+ )?(?:file|hash|md5|sha\d+|script|executable|document|archive)s?(?: (?:hash|md5|sha\d+))*$/;

/** Whether each row has its own marking in this column. */
const hasMarkings = ({ name, samples }: Column): boolean =>
  isMarkingName(wordsOf(name)) ||
  /\b(?:tag|label)s?\b/.test(wordsOf(name)) ||
  (!name && isMost(samples, (cell) => !!markingIn(cell)));

/** Chooses among a table's columns, and then reads its rows. */
export class RowReader {
  private readonly groups: Group[];
  private readonly others: Column[];
  private readonly types: Column[];
  private readonly hashes: Column[];
  private readonly urls: Column[];
  private readonly markings: Column[];
  private readonly isMixed: boolean;
  private readonly detailsOf: ReturnType<typeof detailsReader>;

  constructor(
    given: Column[],
    private readonly wanted: string | undefined,
    private readonly found: Found,
  ) {
    const columns = withRanges(given);
    this.groups = chooseColumns(columns, wanted);
    const chosen = this.groups.flat();
    const rest = columns.filter((column) => !chosen.includes(column));
    this.isMixed = chosen.map(({ name }) => wordsOf(name)).some((words) => isGeneralName(words) || !isIndicatorName(words));
    this.others = wanted === undefined ? rest.filter((column) => !isContext(column)) : [];
    this.types = rest.filter(isTypeColumn);
    this.urls = chosen.filter(({ name }) => isUrlName(wordsOf(name)));
    this.markings = rest.filter(hasMarkings);
    this.hashes = this.isMixed ? hashColumns(rest) : [];
    this.detailsOf = detailsReader(rest);
  }

  /** `fault` says why a URL in this row cannot be trusted. */
  read(cells: Cells, line?: number, fault?: string): void {
    let subjects: Listed[] = [];
    for (const group of this.groups) {
      const more = this.subjectsOf(group, cells, line);
      if (more.length > 0 && subjects.length > 0 && this.wanted === undefined)
        throw ambiguous(this.groups.filter((some) => some.some((column) => cellOf(cells, column))));
      subjects = subjects.length > 0 ? subjects.concat(more) : more;
    }
    if (subjects.length === 0) return this.readOtherRow(cells, line);
    const details = fault && subjects[0]?.type === 'url' ? fault : this.detailsOf(cells);
    if (typeof details !== 'string') this.found.take(subjects, line, details);
    else for (const { value } of subjects) this.found.skip(value, details, line);
  }

  /** A row without an indicator may be a footer with a marking, or have its value in the wrong column. */
  private readOtherRow(cells: Cells, line?: number): void {
    this.found.markAllBy(cells.filter((_, at) => !this.markings.some(({ index }) => index === at)).join(' '));
    const isEntry =
      this.groups.flat().some((column) => /^\S+$/.test(cellOf(cells, column))) ||
      cells.some((cell = '') => !/\s/.test(cell) && /\w[.@\\]\w|[\da-f]{16}/i.test(cell));
    if (!isEntry || cells.filter(Boolean).length <= 2)
      for (const column of this.markings) {
        const [words, cell] = [wordsOf(column.name), cellOf(cells, column)];
        this.found.markAll(isMarkingName(words) ? markingUnder(words, cell) : markingIn(cell));
      }
    for (const cell of this.others.map((column) => cellOf(cells, column)).filter(isValues))
      this.found.skip(cell, 'It is not in the column of indicators', line);
  }

  private subjectsOf(group: Group, cells: Cells, line?: number): Listed[] {
    const type = this.types.map((column) => cellOf(cells, column)).findLast(Boolean);
    const declared = type ? wordsOf(type) : '';
    const subjects: Listed[] = [];
    for (const column of group) {
      const isUrl =
        isIndicatorName(declared) && !isGeneralName(declared)
          ? isUrlName(declared)
          : this.urls.includes(column) || isUrlName(declared);
      for (const part of this.partsOf(cellOf(cells, column), this.isMixed ? type : undefined, line)) {
        const read = readCell(part);
        for (const subject of isUrl ? asUrls(read.subjects, part) : read.subjects) {
          if (subject.type === 'domain' && this.isMixed && FILE_TYPE.test(declared))
            this.found.skip(part, `Its type is ${declared}`, line);
          else subjects.push(subject);
        }
        for (const { text, reason } of read.skipped) this.found.skip(text, reason, line);
        if (read.subjects.length + read.skipped.length === 0)
          this.found.skip(part, declared ? `${NO_VALUE}. Its type is ${declared}` : NO_VALUE, line);
      }
    }
    if (group.length > 1) return asOneFile(subjects);
    if (subjects.length !== 1 || subjects[0]?.type !== 'file' || this.hashes.length === 0) return subjects;
    const hashes = this.hashes.flatMap((column) => readCell(cellOf(cells, column)).subjects);
    return hashes.some(({ value }) => value === subjects[0]?.value) ? asOneFile(hashes) : subjects;
  }

  /** The parts of a cell that its type lets be indicators. MISP writes two values in one, with a type such as `filename|md5`. */
  private partsOf(cell: string, type: string | undefined, line?: number): string[] {
    if (!cell || !type) return cell ? [cell] : [];
    const types = type.split('|');
    const parts = (types.length > 1 ? cell.split('|') : [cell]).filter((_, index) => !isOtherType(types[index]));
    if (parts.length === 0) this.found.skip(cell, `Its type is ${type.slice(0, 40)}`, line);
    return parts;
  }
}
