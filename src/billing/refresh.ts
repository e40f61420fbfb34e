import { firstDayOf, lastDayOf, startOf } from '../core/calendar.js';
import { Runner, type PollFailure } from '../pipeline/polling/runner.js';
import type { Services } from '../pipeline/services.js';
import { USAGE_SOURCE } from '../sources/account/usage-streams.js';
import { allStreams, type PolledSource } from '../sources/source.js';

/**
 * Reads a month's usage from the service, under the live streams' leases, and resolves to the streams that failed. No sink need be
 * running, because the recorder writes the figures to Postgres itself.
 */
export async function refreshMonth(services: Services, month: string): Promise<PollFailure[]> {
  const source = services.sources.polled.get(USAGE_SOURCE);
  const { has, refresh } = source?.backfill ?? {};
  if (!source || !has || !refresh) return [];
  const range = { from: startOf(firstDayOf(month)), to: startOf(lastDayOf(month)) };
  const poll: PolledSource['poll'] = async function* (stream, cursor, signal) {
    for await (const { pages, ...step } of refresh(stream, range, cursor, signal)) {
      if (pages.length > 0) await services.recorder.record({ source: USAGE_SOURCE, stream, pages });
      yield { ...step, pages: [] };
    }
  };
  const streams = (await allStreams(source)).filter(has);
  const refreshing = { ...source, streams, discoverStreams: undefined, poll, prefetch: false, isPartial: true };
  return new Runner(USAGE_SOURCE, refreshing, services).poll();
}
