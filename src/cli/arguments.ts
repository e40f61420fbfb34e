// Parsers for the arguments and options that several commands share.
import { userInfo } from 'node:os';
import { InvalidArgumentError, Option } from 'commander';
import { describe, Failure } from '../core/failure.js';
import { readTextStream } from '../core/text-file.js';
import { DAY, parseTimeSpec, readDuration, resolveTime, type TimeSpec } from '../core/time.js';
import type { Cli } from './cli.js';

export const splitAtCommas = (text: string): string[] => text.split(',').map((value) => value.trim());

/** Parses an option that takes comma-separated values and may be repeated. */
export function commaList(text: string, earlier: string[] = []): string[] {
  const values = splitAtCommas(text).filter(Boolean);
  // An empty list, as from a variable that is not set, would select everything or nothing.
  if (values.length === 0) throw new InvalidArgumentError('It names nothing.');
  return [...earlier, ...values];
}

/** Wraps a parser so that commander reports its errors as an invalid argument. */
export function argument<T>(parse: (text: string) => T): (text: string) => T {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(describe(error));
    }
  };
}

export function matching(pattern: RegExp, rule: string): (text: string) => string {
  return (text) => {
    if (pattern.test(text)) return text;
    throw new InvalidArgumentError(rule);
  };
}

/** Parses a time or an age, as Unix seconds. */
export const pastTime = (text: string): number => resolveTime(parseTimeSpec(text), Date.now() / 1000);

/** A date at the end of a range includes the whole of that day. */
export const endTime = (text: string): number => pastTime(text) + (/^\d{4}-\d\d-\d\d$/.test(text) ? 86_399 : 0);

export function checkOrder({ from = 0, to = Infinity }: { from?: number; to?: number }, [start, end] = ['--from', '--to']): void {
  if (from > to)
    throw new Failure('usage', `${start} is after ${end}`, {
      remedy: `With ages, the larger one comes first: ${start} 30d ${end} 7d.`,
    });
}

export function futureTime(remedy?: string): (text: string) => number {
  return argument((text) => {
    const spec = parseTimeSpec(text);
    if ('at' in spec && spec.at > Date.now() / 1000) return Math.floor(spec.at);
    throw new Failure('usage', 'Give a date or time in the future.', { remedy });
  });
}

/** The Unix second at which an expiry ends. */
export const endOf = (spec: TimeSpec): number => ('at' in spec ? spec.at : Date.now() / 1000 + spec.ago);

/** Parses a time in the future, or a length of time from now. */
export const expiry = argument((text): TimeSpec => {
  const spec = parseTimeSpec(text);
  if (endOf(spec) > Date.now() / 1000 && endOf(spec) < Date.parse('9999') / 1000) return spec;
  throw new InvalidArgumentError('Give a time in the future, or a length of time such as 30d.');
});

const MAX_INPUT_BYTES = 20_000_000;

/** The operands, or without any the lines of the standard input. */
export async function readValues(cli: Cli, operands: string[]): Promise<string[]> {
  if (operands.length > 0 && operands.join() !== '-') return operands;
  const text = cli.host.stdin.isTTY ? '' : await readTextStream('The standard input', cli.host.stdin, MAX_INPUT_BYTES);
  const lines = text.split(/\n|\r(?!\n)/).filter((line) => line.trim());
  if (lines.length > 0) return lines;
  throw new Failure('usage', 'No values were given', { remedy: 'Pass them as arguments, or one a line on the standard input.' });
}

export function wholeNumber(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
  };
}

/** Parses a length of time such as `30s`, as seconds. */
export function timeLimit(text: string): number {
  const seconds = readDuration(text) ?? NaN;
  if (seconds >= 1 && seconds <= 7 * DAY) return seconds;
  throw new InvalidArgumentError('It must be a length of time with its unit, from 1s to 7d.');
}

export function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run as a user that has no name.
    return `uid ${process.getuid?.()}`;
  }
}

export function textLine(text: string): string {
  if (text.trim() && text.length <= 2000) return text.trim();
  throw new InvalidArgumentError('It must be 1 to 2000 characters.');
}

export function authorOption(): Option {
  return new Option('--author <name>', 'who decides this').argParser(textLine).default(userName());
}
