// What a hunt prints: a row for each match, or one for each indicator.
import { isActive } from '../../intel/indicator.js';
import type { Match } from '../match.js';
import { timeSpanOf } from '../time-text.js';
import type { Candidate } from './part.js';

/** Further matches are counted, and not listed. */
export const MAX_HUNT_ROWS = 1_000_000;

export interface HuntRow extends Pick<Candidate, 'file' | 'time' | 'shown'> {
  /** The line on which the event begins, from 1. */
  line: number;
  /** The event's place among those of its log, from 1. */
  event: number;
  field: string;
  /** The hash, the URL, domain, address or range as it is stored, or at the level `host` the bad URL's host. */
  indicator: string;
  match: string;
  verdict: string | null;
  /** Whether the indicator is active now. */
  active: boolean;
  families: string;
  /** As the log has it. */
  value: string;
  /** Whether some of the evidence came from the lake. */
  history: boolean;
}

export function rowOf({ file, line, event, time, shown }: Candidate, match: Match): HuntRow {
  const { field, text, form, level, indicator } = match;
  return {
    file,
    line,
    event,
    time,
    shown,
    field,
    match: level,
    value: text,
    indicator: level === 'host' || indicator.subject.type === 'file' ? form : indicator.subject.value,
    verdict: match.verdict,
    active: isActive(indicator, Date.now()),
    families: [...indicator.families, ...indicator.cves].join(', '),
    history: indicator.past.length > 0,
  };
}

/** Takes the rows of a hunt. Those of one task come in order, but the tasks do not. */
export interface Collector {
  add(task: number, rows: HuntRow[]): void;
  /** Whether rows were left out, because there are more than `MAX_HUNT_ROWS`. */
  isCutShort: boolean;
}

export class MatchRows implements Collector {
  isCutShort = false;
  private readonly byTask: HuntRow[][] = [];
  private count = 0;

  add(task: number, rows: HuntRow[]): void {
    for (const row of rows)
      if (++this.count > MAX_HUNT_ROWS) this.isCutShort = true;
      else (this.byTask[task] ??= []).push(row);
  }

  /** By file, in the order of the paths, and then by line. */
  rows(): HuntRow[] {
    return this.byTask.flat();
  }
}

export interface SummaryRow extends Pick<HuntRow, 'indicator' | 'verdict' | 'active' | 'families' | 'history' | 'shown'> {
  /** How many events match, and in how many logs. */
  count: number;
  files: number;
  first_time: string | null;
  last_time: string | null;
}

/** A summary shows this many values of a field. */
const MOST_SHOWN = 20;

/** One indicator's rows so far. */
interface Summed {
  row: HuntRow;
  count: number;
  files: Set<string>;
  shown: Set<string>[];
  first?: Timed;
  last?: Timed;
}

interface Timed {
  time: string;
  /** Times without a year come before all others, in the order of the calendar. */
  order: number;
}

const orderOf = (time: string): number => timeSpanOf(time)?.likeliest ?? (Date.parse(`1904 ${time}`) / 1000 || -Infinity);

export class IndicatorRows implements Collector {
  isCutShort = false;
  private readonly all = new Map<string, Summed>();

  add(_: number, rows: HuntRow[]): void {
    for (const row of rows) {
      const key = `${row.indicator} ${row.verdict}`;
      if (!this.all.has(key) && this.all.size === MAX_HUNT_ROWS) {
        this.isCutShort = true;
        continue;
      }
      const summed = this.all.get(key) ?? { row, count: 0, files: new Set(), shown: row.shown.map(() => new Set()) };
      // An event that has the indicator in several fields counts once.
      const isSameEvent = summed.row.file === row.file && summed.row.line === row.line && summed.row.event === row.event;
      if (summed.count === 0 || !isSameEvent) summed.count++;
      summed.row = row;
      summed.files.add(row.file);
      for (const [index, values] of summed.shown.entries())
        if (row.shown[index] && values.size <= MOST_SHOWN) values.add(row.shown[index]);
      const timed = row.time ? { time: row.time, order: orderOf(row.time) } : undefined;
      if (timed && !(summed.first && summed.first.order <= timed.order)) summed.first = timed;
      if (timed && !(summed.last && summed.last.order > timed.order)) summed.last = timed;
      this.all.set(key, summed);
    }
  }

  /** The most frequent first. */
  rows(): SummaryRow[] {
    const listed = (values: Set<string>): string | null =>
      [...values].slice(0, MOST_SHOWN).sort().join(', ') + (values.size > MOST_SHOWN ? ' and more' : '') || null;
    return Array.from(this.all.values(), ({ row, count, files, shown, first, last }) => ({
      ...{ ...row, count, files: files.size, shown: shown.map(listed) },
      ...{ first_time: first?.time ?? null, last_time: last?.time ?? null },
    })).sort((a, b) => b.count - a.count || (a.indicator < b.indicator ? -1 : 1));
  }
}
