/** Background work that runs beside the sources and sinks. A stage recovers from failures by itself. */
export interface Stage {
  /** Resolves once the stage has processed everything that exists now. A single run calls this after its sinks are drained. */
  catchUp(): Promise<void>;
  /** Does what is quick to do before a long-running process ends, after its sinks are drained. It must not reject. */
  finish?(): Promise<void>;
  stop(): Promise<void>;
}

/** A feature that is built on the stored events, and runs inside the pipeline's process. */
export interface Extension {
  /** Called once, when the backends are ready. Nothing is polled or consumed until it resolves. */
  prepare?(): Promise<void>;
  /** Called once, after `prepare`. */
  startStages(): Stage[];
  /** Deletes the feature's expired bookkeeping. It is called whenever retention is applied. */
  prune?(): Promise<void>;
}
