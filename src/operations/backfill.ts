import { Failure } from '../core/failure.js';
import { isoTime } from '../core/time.js';
import { Runner } from '../pipeline/polling/runner.js';
import type { Services } from '../pipeline/services.js';
import { allStreams, type BackfillReader, type PolledSource, type Range } from '../sources/source.js';
import { windowStart } from '../sources/window.js';

export interface BackfillRequest extends Range {
  source: string;
  /** Default: every stream that can be backfilled. */
  streams?: string[];
  /** Identifies the backfill. A request under the same name continues where the last one stopped. */
  name: string;
}

function sourceToBackfill({ sources }: Services, name: string): { source: PolledSource; backfill: BackfillReader } {
  const source = sources.polled.get(name);
  if (source?.backfill) return { source, backfill: source.backfill };
  const choices = [...sources.polled].flatMap(([other, { backfill }]) => (backfill ? other : []));
  const configured = source ?? sources.pushed.get(name);
  throw new Failure('usage', configured ? `The service keeps no past for ${name}` : `The config has no source ${name}`, {
    remedy: choices.length > 0 ? `Choose from ${choices.join(', ')}.` : 'Add family_feed, url_notifications or usage to it.',
  });
}

/**
 * Returns a runner that fetches a past range, under leases and cursors of its own. `clipped` is true if the service no longer
 * has the start of the range. A backfill that was finished before starts again from the beginning.
 */
export async function prepareBackfill(
  services: Services,
  request: BackfillRequest,
): Promise<{ runner: Runner; clipped: boolean }> {
  const { source, backfill } = sourceToBackfill(services, request.source);
  const now = await services.sources.cloud('backfill').askTime();
  const oldest = windowStart(now, backfill.keptSeconds);
  const [from, to] = [Math.max(request.from, oldest), Math.min(request.to, Math.floor(now))];
  if (from > to)
    throw new Failure(
      'refused',
      `The service has nothing of that range: it keeps ${request.source} from ${isoTime(oldest)} until now`,
    );
  const clipped = from > request.from;
  if (clipped) services.log.warn({ from: isoTime(from) }, 'The service no longer has the start of the range, so it is moved up');
  const known = (await allStreams(source)).filter((stream) => backfill.has?.(stream) ?? true);
  const unknown = request.streams?.find((stream) => !known.includes(stream));
  if (unknown)
    throw new Failure('usage', `${request.source} has no stream ${unknown}`, {
      remedy: '`threatweir status` lists the streams.',
    });

  const poll: PolledSource['poll'] = async function* (stream, cursor, signal) {
    for await (const step of backfill.read(stream, { from, to }, cursor, signal)) {
      yield step;
      if ((step.position ?? 0) > to) break;
    }
    await services.checkpoints.extendBack({ source: request.source, stream }, { from, to });
  };
  const ofRange = { ...source, streams: request.streams ?? known, discoverStreams: undefined, poll };
  const runner = new Runner(request.source, ofRange, services, { name: request.name, from, to });
  await services.checkpoints.restartIfDone(runner.streams.map((stream) => runner.idOf(stream)));
  return { runner, clipped };
}
