import type { Command } from 'commander';
import type { Appliance } from '../../api/worker/appliance.js';
import { Failure } from '../../core/failure.js';
import { openFleet } from '../../pipeline/polling/open-sources.js';
import type { Cli } from '../cli.js';
import { readSettings } from '../context.js';

export interface ApplianceContext {
  operands: string[];
  /** Every configured appliance, since a Hub may pass a task on to any Worker. */
  fleet: Appliance[];
}

/** Makes an action that works on the appliance that `--worker` names. */
export function onAppliance<Options>(
  cli: Cli,
  act: (appliance: Appliance, options: Options, context: ApplianceContext) => Promise<void>,
): (this: Command) => Promise<void> {
  return async function () {
    const { config, log } = readSettings(cli);
    const options = this.optsWithGlobals<Options & { worker?: string }>();
    const fleet = openFleet(config, { log });
    try {
      const [chosen, ...others] = fleet.filter(({ name }) => name === (options.worker ?? name));
      if (chosen && others.length === 0) return await act(chosen, options, { operands: this.args, fleet });
      const names = fleet.map(({ name }) => name).join(', ');
      const problem = options.worker ? `No appliance is called ${options.worker}` : 'It is not clear which appliance is meant';
      throw new Failure('usage', problem, {
        remedy: names ? `Pass --worker with one of ${names}.` : 'List yours under workers in the config.',
      });
    } finally {
      await Promise.all(fleet.map((appliance) => appliance.close()));
    }
  };
}
