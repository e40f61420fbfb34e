// Reads the gaps and dead letters, which together are called problems.
import type { Database } from '../backends/database/database.js';
import type { Catalog } from '../config/catalog.js';
import { Failure } from '../core/failure.js';
import type { ProblemKind } from '../integrity/decisions.js';
import { OWN_SOURCES } from '../records/gap.js';

export interface Problem {
  id: string;
  source: string;
  stream: string;
  reason: string;
  raw_ref: string;
  observed_at: Date;
  resolution: string | null;
  author: string | null;
  note: string | null;
  from_time?: Date | null;
  to_time?: Date | null;
  subject?: string | null;
  payload?: string;
}

export interface ProblemFilter {
  source?: string;
  /** Whether to include the resolved problems. */
  resolved?: boolean;
  limit: number;
}

const select = (kind: ProblemKind): string =>
  `SELECT problem.event_id AS id, problem.*, resolution, author, note
   FROM threatweir.${kind} AS problem LEFT JOIN threatweir.resolutions ON problem_id = problem.event_id`;

/** Refuses a name under which no problem could be listed, since its empty list would read as "no problems". */
export async function checkSource(database: Database, source: string | undefined, catalog: Catalog): Promise<void> {
  const names = [...Object.keys(catalog.sources), ...OWN_SOURCES];
  if (source === undefined || names.includes(source)) return;
  const recorded = await database.query<{ source: string }>(
    'SELECT source FROM threatweir.gaps UNION SELECT source FROM threatweir.dead_letters',
  );
  const known = new Set([...names, ...recorded.map((row) => row.source)]);
  if (!known.has(source))
    throw new Failure('usage', `There is no source ${source}`, { remedy: `Choose from ${[...known].sort().join(', ')}.` });
}

/** Lists the latest problems first. */
export function listProblems(
  database: Database,
  kind: ProblemKind,
  { source, resolved, limit }: ProblemFilter,
): Promise<Problem[]> {
  return database.query(
    `${select(kind)} WHERE ($1::text IS NULL OR source = $1) AND ($2 OR resolution IS NULL) ORDER BY problem.observed_at DESC, 1 LIMIT $3`,
    [source ?? null, !!resolved, limit],
  );
}

/** Finds a problem by its id, or by a prefix of at least four characters that no other id has. */
export async function findProblem(database: Database, kind: ProblemKind, id: string): Promise<Problem> {
  const [found, other] = await database.query<Problem>(`${select(kind)} WHERE starts_with(problem.event_id, $1) LIMIT 2`, [
    id.toLowerCase(),
  ]);
  if (found && !other && id.length >= 4) return found;
  throw new Failure('usage', `${found ? 'Give more of the id than' : 'Nothing has the id'} ${id}`, {
    remedy: `\`threatweir ${kind.replace('_', '-')} list\` shows them.`,
  });
}
