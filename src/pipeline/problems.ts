// Closes the loop on gaps and dead letters.
import type { Database } from '../backends/database/database.js';
import { chunks } from '../core/collections.js';
import { describe, Failure, isFailure } from '../core/failure.js';
import { deadLetters } from '../records/dead-letter.js';
import { KINDS } from '../records/index.js';
import type { PageSet, RawPage } from '../records/page.js';
import { urlColumns } from '../records/url.js';
import { writeEvents } from '../sinks/sink.js';
import { OF_FILES } from '../sources/url-asker.js';
import { RawArchive } from './archive.js';
import { backfill } from './backfill.js';
import { putOnRecord } from './decisions.js';
import { readMessage, readOverflow, storedEventsOf } from './messages.js';
import type { Pipeline } from './pipeline.js';
import { replay } from './replay.js';
import { SINKS } from './sinks.js';
import { storedIn } from './stored.js';
import { countPublished } from './summary.js';

export type ProblemKind = 'gaps' | 'dead_letters';

export interface Problem {
  id: string;
  source: string;
  stream: string;
  reason: string;
  raw_ref: string;
  observed_at: Date;
  resolution: string | null;
  from_time?: Date | null;
  to_time?: Date | null;
  subject?: string | null;
  payload?: string;
}

export interface ProblemFilter {
  source?: string;
  /** Those that are resolved too. */
  resolved?: boolean;
  limit: number;
}

const select = (kind: ProblemKind): string =>
  `SELECT problem.event_id AS id, problem.*, resolution, author, note
   FROM threatweir.${kind} AS problem LEFT JOIN threatweir.resolutions ON problem_id = problem.event_id`;

/** The latest first. */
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

/** By its id, or by the start of that. */
export async function findProblem(database: Database, kind: ProblemKind, id: string): Promise<Problem> {
  const [found, other] = await database.query<Problem>(`${select(kind)} WHERE starts_with(problem.event_id, $1) LIMIT 2`, [
    id.toLowerCase(),
  ]);
  if (found && !other && id.length >= 4) return found;
  throw new Failure('usage', `${found ? 'Give more of the id than' : 'Nothing has the id'} ${id}`, {
    remedy: `\`threatweir ${kind.replace('_', '-')} list\` shows them.`,
  });
}

export async function resolveProblems(
  pipeline: Pipeline,
  problem: ProblemKind,
  ids: string[],
  how: { resolution: string; author: string; note?: string },
): Promise<void> {
  const { resolution, author, note = null } = how;
  for (const some of chunks(ids, 5000))
    await putOnRecord(
      pipeline,
      'resolutions',
      some.map((problem_id) => ({ problem, problem_id, resolution, author, note })),
    );
}

/** Resolves to why it still stands, or to nothing if it is mended. */
export type Retry = (problem: Problem) => Promise<string | undefined>;

/** A message that a sink could not take is offered to the sinks directly, to see what they say. */
async function retryMessage({ backends, config }: Pipeline, topic: string, body: Buffer): Promise<string | undefined> {
  const kind = KINDS.find((one) => backends.qualify(one) === topic);
  if (!kind) return 'It is not an event';
  const first = readMessage(kind, body);
  const reading = 'overflow' in first ? await readOverflow(kind, first.overflow, backends.objects) : first;
  if ('problem' in reading) return reading.problem;
  try {
    for (const create of Object.values(SINKS)) await writeEvents(create(backends, config), kind, [reading.event]);
  } catch (error) {
    if (!isFailure(error, 'unstorable')) throw error;
    return describe(error);
  }
}

/** The URL has to wait its turn in the budget, so the dead letter stands until a retry finds its report there. */
async function retryUrl(
  { backends: { database } }: Pipeline,
  { payload: url = '', observed_at }: Problem,
  { context: { identity } }: RawPage,
): Promise<string | undefined> {
  const { url_digest, host, url: normal } = urlColumns(url);
  const ofFiles = typeof identity === 'string' && identity.endsWith(OF_FILES);
  const table = ofFiles ? 'url_file_snapshots' : 'url_reports';
  const later = await database.query(`SELECT FROM threatweir.${table} WHERE url = $1 AND observed_at > $2 LIMIT 1`, [
    normal,
    observed_at.toISOString(),
  ]);
  const unfinished = await database.query(
    "SELECT FROM threatweir.url_queue WHERE url_digest = $1 AND (files_due_at IS NOT NULL OR paging <> 'null')",
    [url_digest],
  );
  if (later.length > 0 && (!ofFiles || unfinished.length === 0)) return undefined;
  await database.query(
    `INSERT INTO threatweir.url_queue (url_digest, url, host, due_at) VALUES ($1, $2, $3, to_timestamp(0))
     ON CONFLICT (url_digest) DO UPDATE SET due_at = excluded.due_at, report_versions = '[]', file_versions = '[]'`,
    [url_digest, url, host],
  );
  return 'The URL is queued again. Retry once it has been fetched, to close this.';
}

/** The reasons of the dead letters that today's transforms make of these pages, by id. */
async function rejectedIn(set: PageSet, key: string): Promise<Map<string, string>> {
  const letters = (await storedEventsOf(set, key)).filter(({ kind }) => kind === deadLetters);
  return new Map(letters.map(({ event }) => [event.event_id, event.reason as string]));
}

/** Reads each dead letter's page with today's transforms, and publishes what that gives. */
export function deadLetterRetry(pipeline: Pipeline): Retry {
  const archive = new RawArchive(pipeline.backends.objects);
  const published = new Set<string>();
  // The letters of a page are listed together, so to keep the last object saves reading it again for each.
  let last: { key: string; set?: PageSet; rejected?: Map<string, string> } | undefined;
  return async (problem) => {
    const [key = '', place] = problem.raw_ref.split('#');
    if (last?.key !== key) last = { key, set: await archive.read(key) };
    const { set } = last;
    const page = set?.pages[Number(place)];
    if (!set || !page) return `Its page ${problem.raw_ref} is not in the archive`;
    if (page.type === 'reject' && problem.source === 'topics') return retryMessage(pipeline, problem.stream, page.body);
    if (page.type === 'reject' && problem.source === 'url_reports') return retryUrl(pipeline, problem, page);
    last.rejected ??= await rejectedIn(set, key);
    if (last.rejected.has(problem.id)) return `This version rejects it too: ${last.rejected.get(problem.id)}`;
    if (!published.has(key)) await pipeline.publisher.publishFirst(key, set);
    published.add(key);
  };
}

/** Fetches each gap's range again, or where only the topics lost it, replays the archive. */
export function gapRetry(pipeline: Pipeline): Retry {
  let replayed: ReturnType<typeof replay> | undefined;
  return async ({ id, source, stream, reason, subject, from_time, to_time }) => {
    if (reason === 'offsets_expired') {
      const unreadable = (await (replayed ??= replay(pipeline, {}))).flatMap((summary) => summary.unreadable);
      return unreadable[0] && `${unreadable[0]} cannot be read`;
    }
    if (reason === 'report_expired') {
      const arrived = await storedIn(pipeline.backends.database).reports([subject ?? '']);
      return arrived.size > 0 ? undefined : 'The Worker no longer has the report. Submit the file again.';
    }
    if (!from_time || !to_time || !pipeline.sources.sources.get(source)?.past) return `The past of ${source} cannot be fetched`;
    const before = await countPublished(pipeline, source, 'gaps');
    try {
      const range = { from: from_time.getTime() / 1000, to: to_time.getTime() / 1000 };
      const { failures, clipped } = await backfill(pipeline, { source, streams: [stream], name: `gap ${id}`, ...range });
      const stands = clipped || (await countPublished(pipeline, source, 'gaps')) > before;
      return failures[0]?.error ?? (stands ? 'The service still cannot serve all of it' : undefined);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      return describe(error);
    }
  };
}
