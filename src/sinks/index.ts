import type { Backends } from '../backends/index.js';
import { LakeSink, type LakeOwner } from './lake/lake.js';
import type { LakeOptions } from './lake/options.js';
import { PostgresSink } from './postgres.js';
import type { Sink } from './sink.js';

/** The name of each sink, which is also the last part of its consumer group's name. */
export const SINK_NAMES = ['postgres', 'lake'] as const;
export type SinkName = (typeof SINK_NAMES)[number];

interface SinkContext {
  backends: Backends;
  config: { lake: LakeOptions };
  deployment: LakeOwner;
}

/** Every sink. They hold no state, so they may be opened as often as is convenient. */
export function openSinks({ backends, config, deployment }: SinkContext): Sink[] {
  return [new PostgresSink(backends.database), new LakeSink(backends, deployment, config.lake)];
}
