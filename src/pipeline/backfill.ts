import { Failure } from '../core/failure.js';
import { isoTime } from '../core/time.js';
import { allStreams, type Range, type Source } from '../sources/source.js';
import { windowStart } from '../sources/window.js';
import type { Pipeline } from './pipeline.js';
import type { PollFailure } from './runner.js';

export interface BackfillRequest extends Range {
  source: string;
  /** Otherwise all that have a past. */
  streams?: string[];
  /** Names it, so that the same request goes on where it stopped. */
  name: string;
}

function sourceOf({ sources: { sources } }: Pipeline, name: string): Source & Required<Pick<Source, 'past'>> {
  const source = sources.get(name);
  if (source?.past) return { ...source, past: source.past };
  const able = [...sources].flatMap(([its, { past }]) => (past ? its : []));
  throw new Failure('usage', source ? `The service keeps no past for ${name}` : `The config has no source ${name}`, {
    remedy: able.length > 0 ? `Choose from ${able.join(', ')}.` : 'Add family_feed, url_notifications or usage to it.',
  });
}

/** Fetches a past range under leases and cursors of its own. `clipped` tells that the service no longer has its start. */
export async function backfill(
  pipeline: Pipeline,
  request: BackfillRequest,
): Promise<{ failures: PollFailure[]; clipped: boolean }> {
  const source = sourceOf(pipeline, request.source);
  const { kept, has = (): boolean => true } = source.past;
  const now = await pipeline.sources.cloud('backfill').askTime();
  const [from, to] = [Math.max(request.from, windowStart(now, kept)), Math.min(request.to, Math.floor(now))];
  if (from > to) {
    throw new Failure(
      'refused',
      `The service has nothing of that range: it keeps ${request.source} from ${isoTime(windowStart(now, kept))} until now`,
    );
  }
  if (from > request.from)
    pipeline.log.warn({ from: isoTime(from) }, 'The service no longer has the start of the range, so it is moved up');
  const known = (await allStreams(source)).filter(has);
  const unknown = request.streams?.find((stream) => !known.includes(stream));
  if (unknown)
    throw new Failure('usage', `${request.source} has no stream ${unknown}`, {
      remedy: '`threatweir status` lists the streams.',
    });

  const steps: Source['poll'] = async function* (stream, cursor, signal) {
    for await (const step of source.past.read(stream, { from, to }, cursor, signal)) {
      yield step;
      if ((step.position ?? 0) > to) return;
    }
  };
  const part = { ...source, streams: request.streams ?? known, foundStreams: undefined, poll: steps };
  return {
    failures: await pipeline.runAside(request.source, part, { name: request.name, from, to }),
    clipped: from > request.from,
  };
}
