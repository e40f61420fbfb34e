// Opens the store for `enrich` and `hunt`. It takes long to load, so a hunt starts its threads first.
import { describeReach, shortReaches } from '../../intel/reach.js';
import { knownInDatabase } from '../../logs/known/in-database.js';
import type { Known } from '../../logs/known/known.js';
import type { Warning } from '../../logs/report.js';
import { storeWarnings } from '../../monitoring/store-warnings.js';
import { sightingsSince } from '../../pipeline/retention.js';
import type { Cli } from '../cli.js';
import { openHistory, withTables, type Context } from '../context.js';
import { includesInactive, warn, type SearchOptions } from './log-search.js';

/** Lends `work` the store's indicators. It first says what a search of them will not cover, since a log on a pipe may never end. */
export function withStore(
  cli: Cli,
  options: SearchOptions,
  isHunt: boolean,
  work: (known: Known, warnings: Warning[], context: Context) => Promise<void>,
): Promise<void> {
  return withTables(cli, async (context) => {
    const [{ database }, { active_for }] = [context.backends, context.config.intel];
    const since = await sightingsSince(database);
    if (since && !options.history)
      cli.say(`This search goes back to ${since.toISOString()}, because of retention. --history searches the lake too.`);
    for (const reach of await shortReaches(database, active_for)) cli.say(describeReach(reach));
    const warnings = warn(cli, await storeWarnings(context, isHunt || includesInactive(options), !!(since && options.history)));
    const known = knownInDatabase(database, { active_for, history: options.history ? await openHistory(context) : undefined });
    await work(known, warnings, context).finally(() => known.settle());
  });
}
