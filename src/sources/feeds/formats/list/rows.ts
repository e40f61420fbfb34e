// Reads the rows of a table: their indicators, and what their other cells say of those.
import { readTime } from '../../../../core/time.js';
import { readTlp, strictest } from '../../../../records/marking.js';
import { fileOf, type Listed } from '../../statement.js';
import { ambiguous, chooseColumns, hashColumns, isBlank, readCell, type Column, type Group } from './columns.js';
import { markingIn, type Details, type Found } from './found.js';
import { NO_VALUE } from './line.js';
import { isGeneralName, isLookalikeName, wordsOf } from './names.js';

/** A row's cells, by the index of their columns. */
export type Cells = (string | undefined)[];

const DETAILS = {
  type: /^(?:(?:ioc|indicator|attribute|observable|data) )?type$/,
  tlp: /\btlp\b|^traffic light protocol$/,
  verdict: /^verdict$/,
  toIds: /^to ids$/,
  expiry: /^(?:active until|valid until|expires(?: at)?)$/,
  families: /^(?:(?:malware )?famil(?:y|ies)|malware printable|malware|signature)$/,
  actors: /^(?:threat )?actors?$/,
};
type Detail = keyof typeof DETAILS;

const HARMLESS = /^(?:benign|clean|harmless|known|good|goodware|safe|legitimate|allowed|false.positive)$/;

const namesIn = (cell: string): string[] | undefined =>
  cell ? cell.split(/[;,\n]/).flatMap((name) => name.trim() || []) : undefined;

/** What a row says of its indicators, or else why they are not taken. */
function detailsOf(cells: Cells, said: (detail: Detail) => string): Details | string | undefined {
  const [marking, verdict, until] = [said('tlp'), said('verdict').toLowerCase(), said('expiry').replace(/^never$/i, '')];
  const own = marking ? (readTlp(marking) ?? markingIn(`TLP:${marking}`)) : undefined;
  // A spreadsheet's day number would be a second in 1970.
  const expires_at = until && !/^\d{1,8}(?:\.|$)/.test(until) ? readTime(until.replace(/ UTC$/, '')) : undefined;
  if (marking && !own) return `Its marking ${JSON.stringify(marking.slice(0, 40))} is not one of TLP's`;
  if (until && expires_at === undefined)
    return `Its expiry ${JSON.stringify(until.slice(0, 40))} is not a date such as 2030-01-31`;
  if (HARMLESS.test(verdict)) return `Its verdict is ${verdict}`;
  if (/^(?:0|false)$/i.test(said('toIds'))) return 'Its to_ids is off';
  const tlp = strictest(own, markingIn(cells.join(' ')));
  const [families, actors] = [namesIn(said('families')), namesIn(said('actors'))];
  const isVerdict = verdict === 'malicious' || verdict === 'suspicious';
  if (!(tlp ?? families ?? actors ?? expires_at ?? isVerdict)) return undefined;
  return {
    ...(isVerdict && { verdict }),
    ...(tlp && { tlp }),
    ...(families && { families }),
    ...(actors && { actors }),
    ...(expires_at && { expires_at }),
  };
}

/** The hashes as one file, unless two are of one type. */
function asOneFile(subjects: Listed[]): Listed[] {
  const hashes = [...new Set(subjects.map(({ value }) => value))];
  const isOne =
    subjects.every(({ type }) => type === 'file') && new Set(hashes.map(({ length }) => length)).size === hashes.length;
  return isOne && hashes.length > 1 ? [fileOf(hashes) as Listed] : subjects;
}

/** Chooses among the columns, and returns the function that reads each row. `fault` says why a row's URL cannot be trusted. */
export function rowReader(
  columns: Column[],
  wanted: string | undefined,
  found: Found,
): (cells: Cells, line?: number, fault?: string) => void {
  const groups = chooseColumns(columns, wanted);
  const isGeneral = groups.flat().some(({ name }) => isGeneralName(wordsOf(name)));
  const hashes = isGeneral ? hashColumns(columns) : [];
  const places = Object.fromEntries(
    Object.entries(DETAILS).map(([detail, pattern]) => [
      detail,
      columns.filter((column) => pattern.test(wordsOf(column.name)) && !groups.flat().includes(column)).toReversed(),
    ]),
  ) as Record<Detail, Column[]>;

  return (cells, line, fault) => {
    const cellOf = ({ index }: Column): string => (isBlank(cells[index] ?? '') ? '' : (cells[index] ?? ''));
    const said = (detail: Detail): string => places[detail].map(cellOf).find(Boolean) ?? '';
    const type = isGeneral ? said('type') : '';

    function subjectsIn(cell: string): Listed[] {
      // MISP writes two values in one cell, with a type such as `filename|md5`.
      const isOwn = (kind = ''): boolean => !isLookalikeName(wordsOf(kind)) && !/^(?:port|comment|text|other)$/.test(kind);
      const kinds = type.split('|');
      const parts = !type ? [cell] : (kinds.length > 1 ? cell.split('|') : [cell]).filter((_, index) => isOwn(kinds[index]));
      if (parts.length === 0) found.skip(cell, `Its type is ${type.slice(0, 40)}`, line);
      return parts.flatMap((part) => {
        const { subjects, skipped } = readCell(part);
        for (const { text, reason } of skipped) found.skip(text, reason, line);
        if (subjects.length + skipped.length === 0) found.skip(part, NO_VALUE, line);
        return subjects;
      });
    }

    function subjectsOf(group: Group): Listed[] {
      const subjects = group.map(cellOf).filter(Boolean).flatMap(subjectsIn);
      const others = subjects[0]?.type === 'file' ? hashes.flatMap((column) => readCell(cellOf(column)).subjects) : [];
      const isAmongOthers = subjects.length === 1 && others.some(({ value }) => value === subjects[0]?.value);
      return isAmongOthers ? asOneFile(others) : group.length > 1 ? asOneFile(subjects) : subjects;
    }

    const filled = groups.filter((group) => group.some(cellOf));
    if (filled.length === 0) {
      const text = cells.filter(Boolean).join(' ');
      found.markAllBy(text);
      const stray = columns.find((column) => !column.name && readCell(cellOf(column)).subjects.length > 0);
      if (stray) found.skip(text, 'The column of indicators is empty in this row', line);
      return;
    }
    const read = filled.map(subjectsOf).filter(({ length }) => length > 0);
    if (read.length > 1 && wanted === undefined) throw ambiguous(filled);
    const subjects = read.flat();
    if (subjects.length === 0) return cells.filter(Boolean).length === 1 ? found.markAllBy(cells.join(' ')) : undefined;
    const details = fault && subjects[0]?.type === 'url' ? fault : detailsOf(cells, said);
    if (typeof details === 'string') found.skip(filled.flat().map(cellOf).join(' '), details, line);
    else found.take(subjects, line, details);
  };
}
