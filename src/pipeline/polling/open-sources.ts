import { Appliance } from '../../api/worker/appliance.js';
import { Cloud } from '../../api/cloud/cloud.js';
import type { ClientHooks } from '../../api/http.js';
import type { Backends } from '../../backends/index.js';
import type { Catalog } from '../../config/catalog.js';
import { accountOf, type Config } from '../../config/index.js';
import { Failure } from '../../core/failure.js';
import type { Log } from '../../core/log.js';
import type { Recorder } from '../../records/recorder.js';
import type { PolledSource, PushedSource, SourceContext, SourceType } from '../../sources/source.js';
import type { Checkpoints } from './checkpoints.js';

/** A source type, with the arguments that its hooks are called with. */
interface BoundType {
  type: SourceType;
  /** Undefined if the config does not name the source. */
  options: unknown;
  context: SourceContext;
}

/** The sources of one process. Every map is keyed by the source's name in the config. */
export interface OpenSources {
  polled: Map<string, PolledSource>;
  pushed: Map<string, PushedSource>;
  /** Every type in the catalog, configured or not: a source that was switched off may still have rows to prune or retry. */
  types: Map<string, BoundType>;
  /** The cloud client that the sources share. `neededBy` is named in the error if the config has no cloud. */
  cloud(neededBy: string): Cloud;
  close(): Promise<void>;
}

export function openFleet({ workers, wire_names }: Config, hooks: ClientHooks): Appliance[] {
  return workers.map((options) => new Appliance(options, wire_names, hooks));
}

/** `neededBy` is named in the error if the config has no cloud. */
export function openCloud({ cloud, wire_names }: Config, hooks: ClientHooks, neededBy: string): Cloud {
  if (cloud) return new Cloud(cloud, hooks, wire_names);
  throw new Failure('usage', `${neededBy} needs the cloud`, { remedy: 'Add a cloud section with url, username and password.' });
}

interface SourceServices extends Partial<Pick<SourceContext, 'claimedLabels'>> {
  config: Config;
  catalog: Catalog;
  backends: Backends;
  checkpoints: Checkpoints;
  recorder: Recorder;
  log: Log;
}

/** Creates the sources that the config names. They share their connections, and none connects until it is used. */
export function openSources(services: SourceServices, clientHooks: ClientHooks = {}): OpenSources {
  const { config, catalog, backends, checkpoints, recorder, log, claimedLabels = () => ({ labels: [] }) } = services;
  const hooks = { log, ...clientHooks };
  let client: Cloud | undefined;
  const fleet = openFleet(config, hooks);
  const cursors = checkpoints.cursors.bind(checkpoints);
  const shared = {
    fleet,
    hooks,
    account: accountOf(config),
    activeFor: config.intel.active_for,
    database: backends.database,
    scope: () => checkpoints.owner.scope(),
    cursors,
    recorder,
    claimedLabels,
    log,
  };
  const sources: OpenSources = {
    polled: new Map(),
    pushed: new Map(),
    types: new Map(),
    cloud: (neededBy) => (client ??= openCloud(config, hooks, neededBy)),
    close: async () =>
      void (await Promise.all([client, ...fleet, ...sources.polled.values()].map(async (open) => open?.close?.()))),
  };
  for (const [name, type] of Object.entries(catalog.sources)) {
    const options = type.isTopLevel ? config[name as keyof Config] : config.sources[name];
    const context = { ...shared, cloud: (): Cloud => sources.cloud(`sources.${name}`) };
    sources.types.set(name, { type, options, context });
    if (options === undefined) continue;
    const source = type.create(options, context);
    if (!('poll' in source)) sources.pushed.set(name, source);
    else if (source.streams.length > 0 || source.discoverStreams) sources.polled.set(name, source);
  }
  return sources;
}
