import { levels, pino, type DestinationStream, type Logger } from 'pino';
import { explain, isBug, stackOf } from './failure.js';
import { redact } from './secrets.js';

export type Log = Logger;

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** A log remembers this many distinct bugs, and then forgets the oldest. */
const MAX_REMEMBERED_BUGS = 1000;
const MAX_SIGNATURE_LENGTH = 500;

/** Two errors are the same bug if they have the same message, and were thrown at the same place. */
function signatureOf({ name, message, stack = '' }: Error): string {
  return `${/^\s+at .*/m.exec(stack)?.[0]} ${name} ${message}`.slice(0, MAX_SIGNATURE_LENGTH);
}

/**
 * Makes a log that writes one JSON object a line. Pass a thrown value as `error`: it is written as `explain` gives it.
 * The first time that a bug is passed, at any level, the entry is written at level error, with `bug: true` and the `stack`.
 */
export function createLog(level: LogLevel, destination: DestinationStream = process.stderr): Log {
  const threshold = levels.values[level] ?? Infinity;
  const seenBugs = new Set<string>();

  function isNewBug(error: unknown): error is Error {
    if (!isBug(error) || seenBugs.has(signatureOf(error))) return false;
    seenBugs.add(signatureOf(error));
    const [oldest = ''] = seenBugs;
    if (seenBugs.size > MAX_REMEMBERED_BUGS) seenBugs.delete(oldest);
    return true;
  }

  return pino(
    {
      // pino skips the hook for a disabled level, so the hook applies the threshold itself.
      level: level === 'silent' ? level : 'debug',
      hooks: {
        logMethod(args, write, entryLevel) {
          const [fields, message] = args as [{ error?: unknown } | undefined, string?];
          const error = fields?.error;
          if (isNewBug(error)) this.error({ ...fields, bug: true, stack: stackOf(error) }, message);
          else if (entryLevel >= threshold) write.apply(this, args);
        },
      },
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      serializers: { error: explain, msg: redact },
    },
    destination,
  );
}
