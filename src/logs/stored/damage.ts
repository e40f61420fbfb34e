import { describe, Failure } from '../../core/failure.js';

/** Says what a parser's error was about. An error of a layer further out, or of the system, is returned as it is. */
export function damaged(what: string, error: unknown, remedy = 'Get a whole copy of it.'): Error {
  if (error instanceof Failure || (error instanceof Error && 'syscall' in error)) return error;
  return new Failure('damaged', `The ${what} cannot be read to its end: ${describe(error)}`, { remedy, cause: error });
}
