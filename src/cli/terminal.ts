// Standard error. On a terminal it shows plain sentences and a progress line; elsewhere, one JSON object a line.
import { createLog, type Log, type LogLevel } from '../core/log.js';

const { stderr } = process;
const CLEAR_LINE = '\r\x1b[K';

let progressLine = '';

/** Prints above the progress line. */
export function say(text: string): void {
  stderr.write(progressLine ? `${CLEAR_LINE}${text}\n${progressLine}` : `${text}\n`);
}

/** Replaces the progress line, or with '' removes it. */
export function showProgress(line: string): void {
  if (!stderr.isTTY || line === progressLine) return;
  progressLine = line.slice(0, Math.max(0, (stderr.columns || 80) - 1));
  stderr.write(CLEAR_LINE + progressLine);
}

export function progressBar(fraction: number): string {
  const width = 24;
  return `${'█'.repeat(Math.floor(fraction * width)).padEnd(width, '░')} ${Math.floor(fraction * 100)}%`;
}

function sayLogLine(line: string): void {
  const { time, level, msg, error, ...facts } = JSON.parse(line) as Record<string, string>;
  const details = Object.entries(facts).map(([name, value]) => `${name}=${value}`);
  const parts = [time?.slice(11, 19), level?.padEnd(5), error ? `${msg}: ${error}` : msg, ...details];
  say(parts.join(' ').replace(/\p{Cc}/gu, ' '));
}

export function openLog(level: LogLevel, forPeople = stderr.isTTY): Log {
  return createLog(level, forPeople ? { write: sayLogLine } : stderr);
}
