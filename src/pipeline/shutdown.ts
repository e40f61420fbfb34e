import { setMaxListeners } from 'node:events';

/** Tells the parts of a process how far its shutdown has come. It has two steps: `stop`, then `close`. */
export class Shutdown {
  private readonly stopController = new AbortController();
  private readonly closeController = new AbortController();
  /** Aborts when the polls must end. Pages that were fetched already are still published and written. */
  readonly stopping: AbortSignal = this.stopController.signal;
  /** Aborts when retries must end too. The next process gets whatever is not committed by then. */
  readonly closing: AbortSignal = this.closeController.signal;
  /** When `stop` was first called, by `performance.now()`. Infinity until then. */
  stoppedAtMs = Infinity;

  constructor() {
    setMaxListeners(0, this.stopping, this.closing);
  }

  stop(): void {
    this.stoppedAtMs = Math.min(this.stoppedAtMs, performance.now());
    this.stopController.abort();
  }

  close(): void {
    this.stop();
    this.closeController.abort();
  }
}
