import { chunks } from '../core/collections.js';
import { recordDecisions, type Recorder } from '../records/recorder.js';

export type ProblemKind = 'gaps' | 'dead_letters';

const DECISIONS_IN_A_PAGE = 5000;

/** Records an operator's decision that these gaps or dead letters are dealt with. */
export async function resolveProblems(
  recorder: Recorder,
  problem: ProblemKind,
  ids: string[],
  { resolution, author, note }: { resolution: string; author: string; note?: string },
): Promise<void> {
  const rows = ids.map((problem_id) => ({ problem, problem_id, resolution, author, note: note ?? null }));
  for (const page of chunks(rows, DECISIONS_IN_A_PAGE)) await recordDecisions(recorder, 'resolutions', page);
}
