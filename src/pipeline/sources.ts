import { Appliance } from '../api/appliance.js';
import { Cloud } from '../api/cloud.js';
import type { Surroundings } from '../api/http.js';
import type { Slots } from '../api/throttle.js';
import type { Database } from '../backends/database/database.js';
import type { Config } from '../config/index.js';
import { Failure } from '../core/failure.js';
import type { Log } from '../core/log.js';
import { SOURCES } from '../sources/index.js';
import type { Source } from '../sources/source.js';
import { storedIn } from './stored.js';
import { TableUrlQueue } from './url-queue.js';

export interface OpenSources {
  sources: Map<string, Source>;
  cloud(user: string): Cloud;
  close(): Promise<void>;
}

export function openFleet({ workers, wire_names }: Config, around: Surroundings): Appliance[] {
  return workers.map((options) => new Appliance(options, wire_names, around));
}

/** `user` names what needs it, for the error if the config has no cloud. */
export function openCloud({ cloud, wire_names }: Config, around: Surroundings, user: string): Cloud {
  if (cloud) return new Cloud(cloud, around, wire_names);
  throw new Failure('usage', `${user} needs the cloud`, { remedy: 'Add a cloud section with url, username and password.' });
}

/** The polling sources that the config names. They share their connections. */
export function openSources(config: Config, database: Database, around: Surroundings & { log: Log }): OpenSources {
  let client: Cloud | undefined;
  const cloud = (user: string): Cloud => (client ??= openCloud(config, around, user));
  const fleet = openFleet(config, around);
  const shared = {
    fleet,
    stored: storedIn(database),
    urlQueue: new TableUrlQueue(database, config.cloud?.account ?? ''),
    log: around.log,
  };
  const sources = new Map<string, Source>();
  for (const [name, type] of Object.entries(SOURCES)) {
    const options = config.sources[name];
    if (options !== undefined) sources.set(name, type.create(options, { ...shared, cloud: () => cloud(`sources.${name}`) }));
  }
  const close = async (): Promise<void> =>
    void (await Promise.all([client, ...fleet].map(async (connection) => connection?.close())));
  return { sources, cloud, close };
}

/** A process books one slot at a time, so a slot that is further ahead was booked before the database's clock was set back. */
const SLOTS_AHEAD = 200;

/** Rate limits that hold over every process that shares the database. */
export function sharedSlots(database: Database): Slots {
  return async (group, intervalMs) => {
    const [slot] = await database.query<{ wait_ms: number }>(
      `INSERT INTO threatweir.rate_limits AS limits VALUES ($1, clock_timestamp() + make_interval(secs => $2))
       ON CONFLICT (name) DO UPDATE SET free_at = make_interval(secs => $2) + greatest(clock_timestamp(),
         CASE WHEN limits.free_at < clock_timestamp() + ${SLOTS_AHEAD} * make_interval(secs => $2) THEN limits.free_at END)
       RETURNING (extract(epoch FROM free_at - clock_timestamp())::float8 - $2) * 1000 AS wait_ms`,
      [group, intervalMs / 1000],
    );
    return slot?.wait_ms ?? 0;
  };
}
