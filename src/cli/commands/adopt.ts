import { Option, type Command } from 'commander';
import { migrate } from '../../backends/database/migrate.js';
import { explain } from '../../core/failure.js';
import { adoptCopy, adoptLoss, adoptMove, refusalOf, requireCopy } from '../../integrity/adopt.js';
import { findDisagreements, isUpgradeDue } from '../../pipeline/deployment/agreement.js';
import type { Services } from '../../pipeline/services.js';
import { deleteOwnToken } from '../../server/own-token.js';
import type { Cli } from '../cli.js';
import { confirm, yesOption, type Confirming } from '../confirm.js';
import { withUnchecked } from '../context.js';
import { schemaOf } from '../../views/schema.js';

interface AdoptOptions extends Confirming {
  moved?: boolean;
  copy?: boolean;
}

/** Settles where the deployment is, and resolves to whether that changed anything. Without a flag, it rejects if one is needed. */
async function settlePlace(cli: Cli, services: Services, options: AdoptOptions): Promise<boolean> {
  const { config, lease } = services;
  if (options.copy) {
    await adoptCopy(services);
    // A data_dir that holds a store was copied with it, and its token would open the original's server.
    if (!config.postgres || !config.s3) deleteOwnToken(config);
    cli.say('This is now a deployment of its own.');
    const shared = await refusalOf(lease.requireOwnOutputs());
    if (shared) cli.say(`\`threatweir run\` will not start yet. ${explain(shared)}`);
    return true;
  }
  if (!options.moved) return lease.verify(true).then(() => false);
  if (await refusalOf(lease.verify(false))) {
    await adoptMove(services);
    cli.say('The deployment is now here.');
    return true;
  }
  const shared = await refusalOf(lease.requireOwnOutputs());
  if (shared) await confirm(cli, options, `${shared.message}. Write there in its place`);
  await lease.takeOver(shared && []);
  if (shared) cli.say("This deployment now has its original's outputs.");
  return !!shared;
}

async function adopt(cli: Cli, services: Services, options: AdoptOptions): Promise<void> {
  if (!options.moved && (await isUpgradeDue(services)))
    await (options.copy ? requireCopy(services) : services.lease.verify(true));
  await migrate(services.backends.database, schemaOf(services.catalog.kinds));
  const hasChanged = await settlePlace(cli, services, options);
  const refusal = await refusalOf(findDisagreements(services));
  if (!refusal && !hasChanged) cli.say('These backends belong together already, so nothing was changed.');
  if (!refusal) return;
  // A copy loses nothing that its original does not still have.
  if (!options.copy) await confirm(cli, options, `${refusal.message}. Use these backends together all the same`);
  await adoptLoss(services, refusal);
  cli.say('Adopted. A gap records what may be missing, and `threatweir backfill` fetches what the service still has.');
}

export function addAdoptCommand(program: Command, cli: Cli): void {
  program
    .command('adopt')
    .summary('go on with backends that were moved, copied or lost')
    .description(
      'Say what has happened to backends that `run` refuses. Without a flag, go on with this object store although the right ' +
        'archive cannot be had. Stop every other process of this deployment first. The streams keep their checkpoints.',
    )
    .option('--moved', 'the archive, the database or the cloud account is at a new address, and replaces the old one')
    .addOption(new Option('--copy', 'these backends are a copy, such as staging, and the original goes on').conflicts('moved'))
    .addOption(yesOption())
    .action((options: AdoptOptions) => withUnchecked(cli, (services) => adopt(cli, services, options)));
}
