// Streams JSON that is not one event to a line: an array, objects one after another, or results inside a wrapper.
// It only finds where each event ends. JSON.parse reads the event.
import { after } from '../../core/sticky.js';
import { brokenOff, byLine, MAX_RECORD_BYTES, passed, type LogRecord, type Reader, type ReaderOptions } from '../log.js';
import { jsonRecord, withLead } from './ndjson.js';

const WRAPPER_KEY = /"(?:results?|records|value|events|data|items|logs|entries|resources|hits|rows|alerts)"\s*:\s*$/i;
const TIME_KEY = /"(?:@?timestamp|_?time|ts|event_?time)"\s*:/i;

/** The events may be this deep in their wrapper, as in Elasticsearch's `hits.hits`. */
const MAX_WRAPPER_DEPTH = 2;

/** How a value ended: it was closed, it broke off, or an array of events began in it. */
type Ending = { end: number; how: 'closed' | 'broken' | 'events' };

/** Matches the whole strings before the next bracket, with what stands between them. It is far quicker than a loop. */
const UP_TO_BRACKET = /(?:[^"[\]{}]*"[^"\\\n]*(?:\\.[^"\\\n]*){0,99}"){0,999}/y;

/** Follows the brackets and strings of one value. It can go on in the next piece of text. */
class Scanner {
  private inString = false;
  private isEscaped = false;
  private last = '';
  /** The first array of objects that was passed, which may hold events although its key is not a known one. */
  firstArray?: { end: number; open: string[] };

  /** `open` is the brackets that are open where the scan begins. */
  constructor(public open: string[] = []) {}

  /** Returns nothing if the text ends first. `isWrapper` is asked about each array of objects near the top. */
  scan(text: string, from: number, isWrapper?: (bracket: number) => boolean): Ending | undefined {
    const { open } = this;
    for (let at = from; at < text.length; at++) {
      const character = text.charAt(at);
      if (this.inString) {
        if (character === '\n') return { end: at + 1, how: 'broken' };
        if (this.isEscaped || character === '\\') this.isEscaped = !this.isEscaped;
        else if (character === '"') this.inString = false;
        if (!this.inString && open.length === 0) return { end: at + 1, how: 'closed' };
        continue;
      }
      if (character <= ' ') continue;
      if (character === '"') {
        const end = open.length > 0 ? after(UP_TO_BRACKET, text, at) : at;
        if (end > at) at = end - 1;
        else this.inString = true;
      } else if (character === '}' || character === ']') {
        if (open.pop() && open.length === 0) return { end: at + 1, how: 'closed' };
      } else if (character === '{' || character === '[') {
        // A bracket where no value may begin is the start of the next event.
        if (open.at(-1) === '{' ? this.last !== ':' : open.length > 0 && !'[,'.includes(this.last))
          return { end: at, how: 'broken' };
        const isNearTop = character === '[' && open.length <= MAX_WRAPPER_DEPTH && !open.includes('[');
        if (isWrapper && isNearTop && after(/\s*\{/y, text, at + 1) > 0) {
          if (isWrapper(at)) return { end: at + 1, how: 'events' };
          this.firstArray ??= { end: at + 1, open: [...open] };
        }
        open.push(character);
      }
      this.last = character;
    }
    return undefined;
  }
}

/** An object with a time of its own is an event, whatever lists it has. */
const wrapperTest = (text: string, start: number) => (bracket: number) =>
  WRAPPER_KEY.test(text.slice(Math.max(start, bracket - 100), bracket)) &&
  !TIME_KEY.test(text.slice(start, Math.min(bracket, start + 4096)));

export const startsWithWrapper = (sample: string): boolean =>
  new Scanner().scan(sample, 0, wrapperTest(sample, 0))?.how === 'events';

/** An array of events that is being read. */
interface EventArray {
  /** The brackets of the wrapper around it. */
  open: string[];
  /** The wrapper's text so far, without its events. */
  wrapper: string;
  read: number;
  written: number;
}

export function jsonReader(options: ReaderOptions): Reader {
  let array: EventArray | undefined;
  /** Set while the rest of a value that is too long passes through. */
  let skipping: Scanner | undefined;

  /** Scans a value, or the rest of a wrapper. Returns nothing if it needs more text. */
  function scan(scanner: Scanner, text: string, at: number, ended: boolean, mayWrap: boolean): Ending | undefined {
    const ending = scanner.scan(text, at, mayWrap ? wrapperTest(text, at) : undefined);
    const isTooLong = (ending?.end ?? text.length) - at > MAX_RECORD_BYTES / 2;
    if (isTooLong && scanner.firstArray)
      return ((scanner.open = scanner.firstArray.open), { end: scanner.firstArray.end, how: 'events' });
    if (ending || !(ended || text.length - at > MAX_RECORD_BYTES - 1000)) return ending;
    if (!ended) skipping = scanner;
    return { end: text.length, how: 'broken' };
  }

  /** An event that is left out takes the comma before it along, so the first that is written must lose its own. */
  function element(within: EventArray, lead: string, record: LogRecord): LogRecord {
    const isFirst = within.read++ === 0;
    return withLead(lead, record, () => (within.written++ === 0 && !isFirst ? lead.replace(',', '') : lead));
  }

  function readElement(
    within: EventArray,
    text: string,
    start: number,
    at: number,
    ended: boolean,
    isClean?: boolean,
  ): LogRecord | undefined {
    const bare = after(/[^\s,"[\]{]+/y, text, at);
    if (bare === text.length && !ended) return undefined;
    const { end, how } = bare > 0 ? { end: bare, how: 'closed' } : (scan(new Scanner(), text, at, ended, false) ?? {});
    if (end === undefined) return undefined;
    const raw = text.slice(at, end);
    return element(
      within,
      text.slice(start, at),
      how === 'closed' ? jsonRecord(raw, options, { anyValue: true, isClean }) : brokenOff(raw, !!skipping),
    );
  }

  /** Reads an object at the top, or with `wrapper` the rest of one whose events have been read. */
  function readObject(text: string, start: number, at: number, ended: boolean, wrapper?: EventArray): LogRecord | undefined {
    const scanner = new Scanner(wrapper && [...wrapper.open, '[']);
    const ending = scan(scanner, text, at, ended, true);
    if (!ending) return undefined;
    const before = wrapper?.wrapper ?? '';
    const raw = text.slice(start, ending.how === 'closed' ? after(/(?:\r?\n)?/y, text, ending.end) : ending.end);
    const opens = ending.how === 'events';
    array = opens
      ? { open: scanner.open, wrapper: before.length > MAX_RECORD_BYTES ? '' : before + raw, read: 0, written: 0 }
      : undefined;
    if (opens) return passed(raw, 'header');
    // The start of a wrapper is searched with its end, so a broken end leaves the start unsearched.
    if (ending.how === 'broken') return brokenOff(raw, !!(skipping ?? wrapper));
    if (!wrapper) return withLead(text.slice(start, at), jsonRecord(raw.slice(at - start), options));
    const record = jsonRecord(before.replace(/^[\s,]*/, (lead) => ' '.repeat(lead.length)) + raw, options);
    if (record.kind !== 'event') return brokenOff(raw, true);
    // The wrapper's own members are searched too. Its start has been written, so only its end can take their matches.
    const marked = (whole = ''): string =>
      record.raw.startsWith(whole.slice(0, before.length)) ? whole.slice(before.length) : raw;
    return { ...record, raw, kind: 'header', enriched: (matches) => marked(record.enriched?.(matches)) };
  }

  return {
    isUnfinished: () => !!array,
    state: () => JSON.stringify([array?.open, array?.wrapper, !skipping]),
    endOfEvent(text, start) {
      const at = after(/[\s,]{0,899}(?=\{)/y, text, start);
      // The first of an array's events is always read, so that the commas come out right.
      if (at < 0 || skipping || array?.read === 0) return 0;
      const ending = new Scanner().scan(text, at, array ? undefined : wrapperTest(text, at));
      if (ending?.how !== 'closed' || ending.end - at > MAX_RECORD_BYTES / 2) return 0;
      return array ? ending.end : after(/(?:\r?\n)?/y, text, ending.end);
    },
    read(text, start, ended, isClean) {
      if (skipping) {
        const end = skipping.scan(text, start)?.end;
        if (end !== undefined) skipping = undefined;
        return passed(text.slice(start, end), 'rest');
      }
      const at = after(/[\s,]{0,900}/y, text, start);
      if (at === text.length && !ended && array) return undefined;
      if (at === text.length || at - start === 900) return passed(text.slice(start, at), 'header');
      if (array && text[at] !== ']') return readElement(array, text, start, at, ended, isClean);
      if (array?.open.length ?? text[at] === '{') return readObject(text, start, at, ended, array);
      if (array ?? text[at] === '[') {
        array = array ? undefined : { open: [], wrapper: '', read: 0, written: 0 };
        return passed(text.slice(start, at + 1), 'header');
      }
      const end = after(/[^{\n]*\n?/y, text, at);
      return end === text.length && !ended && !text.endsWith('\n') ? undefined : passed(text.slice(start, end), 'unparsed');
    },
  };
}

/** The first object of a line, if only a comma, white space or further objects follow it. */
function firstObject(line: string, options: ReaderOptions): LogRecord | undefined {
  const start = after(/\s*(?=\{)/y, line, 0);
  const { how, end = 0 } = (start >= 0 && new Scanner().scan(line, start)) || {};
  const next = how === 'closed' ? after(/[\s,]*(?=\{|$)/y, line, end) : -1;
  const record = next > 0 ? jsonRecord(line.slice(0, end), options) : undefined;
  return record?.kind === 'event' ? withLead('', record, undefined, line.slice(end, next)) : undefined;
}

/** An object on each line. A comma may follow it, and so may further objects, as when a line break was lost or is a bare CR. */
export function ndjsonReader(options: ReaderOptions, sample: string): Reader {
  const lines = byLine(sample, (raw, isClean) => jsonRecord(raw, options, { isClean }));
  /** What is left of a line with several objects. */
  let rest = '';
  const hasJoinedLines = sample.includes('}{');
  return {
    endOfEvent(text, start) {
      const end = rest ? 0 : lines.endOfEvent(text, start);
      return hasJoinedLines && text.slice(start, end).includes('}{') ? 0 : end;
    },
    read(text, start, ended, isClean) {
      const line = rest ? passed(rest, 'unparsed') : lines.read(text, start, ended, isClean);
      if (line?.kind !== 'unparsed') return line;
      const record = firstObject(line.raw, options) ?? line;
      rest = line.raw.slice(record.raw.length);
      return record;
    },
  };
}
