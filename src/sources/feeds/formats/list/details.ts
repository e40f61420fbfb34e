// Reads what the other cells of a row say of its indicators.
import { readTime } from '../../../../core/time.js';
import { readTlp, strictest, type Tlp } from '../../../../records/marking.js';
import { markingIn } from '../fields.js';
import { cellOf, type Cells, type Column } from './columns.js';
import type { Details } from './found.js';
import { wordsOf } from './names.js';

const HARMLESS = /^(?:benign|clean|harmless|known|good|goodware|safe|legitimate|allowed|false.positive)$/;

const quoted = (cell: string): string => JSON.stringify(cell.slice(0, 40));
const namesIn = (cell: string): string[] =>
  cell.split(/[;,\n]/).flatMap((name) => (/^\s*(?:$|unknown)/i.test(name) ? [] : name.trim()));

/** Adds what a cell says to the details. It returns a reason if the row must not be taken. */
type ReadDetail = (cell: string, details: Details) => string | void;

const TLP_NAME = /\btlp\b|^traffic light protocol$/;
const MARKING_NAME = new RegExp(`${TLP_NAME.source}|\\b(?:markings?|classification|sensitivity)$`);

export const isMarkingName = (words: string): boolean => MARKING_NAME.test(words);

/** The marking in a cell or in JSON under such a name, where RED alone is one. A classification may as well be "Red team". */
export function markingUnder(words: string, text: string): Tlp | undefined {
  const parts = text.split(/["\n]/).map((part) => (TLP_NAME.test(words) ? markingIn(`TLP:${part}`) : readTlp(part)));
  return strictest(markingIn(`${words} ${text}`), ...new Set(parts));
}

/** Only a column that is itself named for TLP must have a marking. One such as `tlp.description` need not. */
function markingReader({ name, parents = [] }: Column): ReadDetail | undefined {
  const words = [name, ...parents].map(wordsOf).find(isMarkingName);
  if (words === undefined) return undefined;
  const isRequired = TLP_NAME.test(wordsOf(name));
  return (cell, details) => {
    const tlp = markingUnder(words, cell);
    if (tlp) details.tlp = strictest(details.tlp, tlp);
    return !tlp && isRequired ? `Its marking ${quoted(cell)} is not one of TLP's` : undefined;
  };
}

const readVerdict: ReadDetail = (cell, details) => {
  const verdict = cell.toLowerCase();
  if (HARMLESS.test(verdict)) return `Its verdict is ${verdict}`;
  if (verdict === 'malicious' || verdict === 'suspicious') details.verdict = verdict;
};

const readExpiry: ReadDetail = (cell, details) => {
  if (/^(?:never|0)$/i.test(cell)) return;
  const iso = cell
    .replace(/^(\d{4})\/(\d\d)\/(\d\d)/, '$1-$2-$3')
    .replace(/^(\d\d)\.(\d\d)\.(\d{4})/, '$3-$2-$1')
    .replace(/ UTC$/, '');
  // A spreadsheet's number of a day would be a second in 1970.
  details.expires_at = /^\d{1,8}(?:\.|$)/.test(iso) ? undefined : readTime(iso);
  if (details.expires_at === undefined) return `Its expiry ${quoted(cell)} is not a date such as 2030-01-31`;
};

const BY_NAME: [name: RegExp, read: ReadDetail][] = [
  [/^verdict$/, readVerdict],
  [/^(?:active until|valid until|expires(?: at)?)$/, readExpiry],
  [/^to ids$/, (cell) => (/^(?:0|false|no|n)$/i.test(cell) ? 'Its to_ids is off' : undefined)],
  [
    /^(?:(?:malware )?famil(?:y|ies)|malware printable|malware|signature)$/,
    (cell, details) => void (details.families = namesIn(cell)),
  ],
  [/^(?:threat )?actors?$/, (cell, details) => void (details.actors = namesIn(cell))],
];

/** Returns the function that gives a row's details, or else the reason why the row is not taken. */
export function detailsReader(columns: Column[]): (cells: Cells) => Details | string {
  const readers = columns.flatMap((column) => {
    const read = markingReader(column) ?? BY_NAME.find(([name]) => name.test(wordsOf(column.name)))?.[1];
    return read ? { column, read } : [];
  });
  return (cells) => {
    const tlp = markingIn(cells.join(' '));
    const details: Details = tlp ? { tlp } : {};
    for (const { column, read } of readers) {
      const cell = cellOf(cells, column);
      const objection = cell && read(cell, details);
      if (objection) return objection;
    }
    return details;
  };
}
