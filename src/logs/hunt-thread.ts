// Searches one file. It is a thread so that files are read on all cores. Its statements go to the main thread, which has the database.
import { createReadStream } from 'node:fs';
import type { MessagePort } from 'node:worker_threads';
import type { Sql } from '../backends/database/database.js';
import { describe } from '../core/failure.js';
import type { History } from '../lake/history/past.js';
import { isActive } from '../intel/indicator.js';
import { READ_BYTES } from './input.js';
import { verdictOf } from './match.js';
import { scanLog, type Matched, type Scanning, type Tally } from './scan.js';
import { timeOf } from './time.js';

export interface HuntTask {
  file: string;
  options: Omit<Scanning, 'history'>;
  hasHistory: boolean;
  port: MessagePort;
}

export interface HuntRow {
  file: string;
  /** The line on which the event begins, from 1. */
  line: number;
  time: string | null;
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

/** What the thread asks of the database, or of the history. */
type Question = { statement: string; parameters?: unknown[] } | { values: string[] };

export type Request = ({ id: number } & Question) | { bytes: number } | { rows: HuntRow[] };

export interface HuntResult {
  tally: Tally;
  /** Why the file could not be read to its end. */
  problem?: string;
}

function remote(port: MessagePort): { sql: Sql; history: History } {
  const waiting = new Map<number, (answer: never) => void>();
  let lastId = 0;
  port.on('message', ({ id, answer }: { id: number; answer: never }) => (waiting.get(id)?.(answer), waiting.delete(id)));
  const ask = (question: Question): Promise<never> =>
    new Promise((resolve) => {
      waiting.set(++lastId, resolve);
      port.postMessage({ id: lastId, ...question } satisfies Request);
    });
  const query: Sql['query'] = (statement, parameters) => ask({ statement, parameters });
  return { sql: { query } as Sql, history: (values) => ask({ values }) };
}

const lineBreaksIn = (text: string): number => text.match(/\n|\r(?!\n|$)/g)?.length ?? 0;

function rowsOf(file: string, line: number, { record, matches }: Matched): HuntRow[] {
  const place = { file, line: line + lineBreaksIn(/^[\s,]*/.exec(record.raw)?.[0] ?? ''), time: timeOf(record) };
  return matches.map((match) => {
    const { field, text, forms, level, indicator } = match;
    const name = level === 'host' || indicator.subject.type === 'file' ? (forms[0] ?? text) : indicator.subject.value;
    const families = [...indicator.families, ...indicator.cves].join(', ');
    return {
      ...place,
      field,
      indicator: name,
      match: level,
      verdict: verdictOf(match),
      active: isActive(indicator, Date.now()),
      families,
      value: text,
      history: indicator.past.length > 0,
    };
  });
}

export default async function hunt({ file, options, hasHistory, port }: HuntTask): Promise<HuntResult> {
  const send = (request: Request): void => port.postMessage(request);
  let problem: string | undefined;
  async function* read(): AsyncGenerator<Buffer> {
    for await (const part of createReadStream(file, { highWaterMark: READ_BYTES }) as AsyncIterable<Buffer>) {
      send({ bytes: part.length });
      yield part;
    }
  }
  const { sql, history } = remote(port);
  const { batches, tally } = scanLog(sql, read(), { ...options, isHunt: true, history: hasHistory ? history : undefined }, file);
  let line = 1;
  try {
    for await (const batch of batches) {
      const rows: HuntRow[] = [];
      for (const one of batch) {
        if (one.matches.length > 0) rows.push(...rowsOf(file, line, one));
        line += lineBreaksIn(one.record.raw) || +(tally.formats[0] === 'csv' && one.record.raw.endsWith('\r'));
      }
      if (rows.length > 0) send({ rows });
    }
  } catch (error) {
    problem = describe(error);
  }
  port.close();
  return { tally, problem };
}
