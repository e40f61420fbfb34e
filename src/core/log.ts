import { pino, type DestinationStream, type Logger } from 'pino';
import { describe } from './failure.js';
import { redact } from './secrets.js';

export type Log = Logger;

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** One JSON object a line. Pass a thrown value as `error`: it is written as its cause and remedy, without secrets. */
export function createLog(level: LogLevel, destination: DestinationStream = process.stderr): Log {
  return pino(
    {
      level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      serializers: { error: (error: unknown) => redact(describe(error)), msg: redact },
    },
    destination,
  );
}
