import type { Catalog } from '../config/catalog.js';
import type { LogLevel } from '../core/log.js';
import type { Host } from './host.js';
import { Terminal } from './terminal.js';

export interface GlobalOptions {
  config: string;
  logLevel?: LogLevel;
}

/** One run of the program, as its commands see it: the terminal, the global options and the exit status. */
export class Cli extends Terminal {
  /** A command that has printed its result, and must still fail, sets this to 1 instead of throwing. */
  exitStatus: 0 | 1 = 0;

  constructor(
    host: Host,
    readonly globalOptions: () => GlobalOptions,
    /** Default: the built-in catalog. */
    readonly catalog?: Catalog,
  ) {
    super(host);
  }
}
