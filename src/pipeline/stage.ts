/** Work that a running pipeline does beside its sources and sinks. It recovers from failures by itself. */
export interface Stage {
  /** For a single run: resolves once it has dealt with all that there is now. */
  catchUp(): Promise<void>;
  stop(): Promise<void>;
}
