import type { Readable, Writable } from 'node:stream';

export type Input = Readable & { isTTY?: boolean };
export type Output = Writable & { isTTY?: boolean; columns?: number };

/**
 * What a command needs of the process that runs it. Commands that have a host each can run in one process at the same time.
 * They share its environment variables and its working directory, which libraries read too.
 */
export interface Host {
  stdin: Input;
  stdout: Output;
  stderr: Output;
  /** Resolves when the user asks the command to stop. Only a command that can stop cleanly calls this. */
  stopRequested(): Promise<void>;
  /** Calls `listener` whenever the user asks for the secrets to be read again. */
  onReloadRequest?(listener: () => void): void;
}
