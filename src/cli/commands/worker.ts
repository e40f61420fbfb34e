import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import type { Command } from 'commander';
import type { Appliance } from '../../api/worker/appliance.js';
import { WorkerServiceApi } from '../../api/worker/service.js';
import { Failure } from '../../core/failure.js';
import type { Cli } from '../cli.js';
import { confirm, yesOption, type Confirming } from '../confirm.js';
import { formatOption, printRows, printTable, type Printing } from '../output.js';
import { onAppliance } from './worker-context.js';
import { addTaskCommands } from './worker-tasks.js';

type Read<Options> = (api: WorkerServiceApi, options: Options) => Promise<object[]>;
type Change = (api: WorkerServiceApi, operands: string[]) => Promise<string>;

/** Adds to one group the commands that call the appliance's service API. */
class ServiceCommands {
  constructor(
    private readonly cli: Cli,
    private readonly parent: Command,
  ) {}

  /** Adds a command that reads from the appliance and prints rows. The columns default to those of the first row. */
  read<Options>(name: string, description: string, read: Read<Options>, columns?: string[]): Command {
    const print = onAppliance<Options & Printing>(this.cli, async (appliance, options) => {
      const rows = await read(new WorkerServiceApi(appliance), options);
      printRows(this.cli, columns ?? Object.keys(rows[0] ?? {}), rows as Record<string, unknown>[], options.format);
    });
    return this.parent.command(name).description(description).addOption(formatOption()).action(print);
  }

  /** Adds a command that changes the appliance and prints what it did. Given a `question`, the command asks it first. */
  change(name: string, description: string, change: Change, question?: (name: string) => string): Command {
    const act = onAppliance<Confirming>(this.cli, async (appliance, options, { operands }) => {
      if (question) await confirm(this.cli, options, question(appliance.name));
      this.cli.print(await change(new WorkerServiceApi(appliance), operands));
    });
    // A command without a question accepts --yes too, so that a script may pass it to every command.
    return this.parent.command(name).description(description).addOption(yesOption().hideHelp(!question)).action(act);
  }
}

async function saveSupportArchive(cli: Cli, appliance: Appliance, output = `${appliance.name}-support.zip`): Promise<void> {
  if (existsSync(output)) throw new Failure('usage', `${output} exists already`, { remedy: 'Name another file with --output.' });
  const partial = `${output}.${randomUUID()}.part`;
  const file = await open(partial, 'wx', 0o600);
  try {
    await new WorkerServiceApi(appliance).saveSupportArchive(file.createWriteStream());
    await rename(partial, output);
  } finally {
    await file.close();
    await rm(partial, { force: true });
  }
  cli.print(`Wrote ${output}.`);
}

function addLicenceCommands(group: Command, cli: Cli): void {
  const licence = new ServiceCommands(cli, group);
  licence.read('status', "show the licence's status", async (api) => [{ status: await api.licenceStatus() }]);
  licence.read('show', 'show the licence, unless that would generate a machine id', async (api) => {
    const status = await api.licenceStatus();
    return [status === 'NO_MACHINE_ID' ? { status } : await api.licence()];
  });
  licence.change(
    'machine-id',
    'generate a new machine id, and print it',
    (api) => api.generateMachineId(),
    (name) => `Replace the machine id of ${name}, to which a regular licence is tied`,
  );
  licence
    .change(
      'upload',
      'apply a licence file',
      (api, [file = '']) => api.uploadLicence(file),
      (name) => `Replace the licence of ${name}`,
    )
    .argument('<file>', 'the licence');
}

function addRuleCommands(group: Command, cli: Cli): void {
  const rules = new ServiceCommands(cli, group);
  rules.read('id', 'show the id that changes whenever the rules do', async (api) => [{ id: await api.ruleSetId() }]);
  const status: Read<{ errorsOnly?: boolean }> = async (api, { errorsOnly }) => (await api.syncStatus(errorsOnly)).rulesets;
  rules
    .read('status', 'show how each rule set has synchronised', status, ['key', 'revision', 'hash', 'errors'])
    .option('--errors-only', 'only those with errors');
  rules.change('resync', 'pull every rule set again', (api) => api.resyncRules().then(() => 'The rule sets are being pulled.'));
}

export function addWorkerCommands(program: Command, cli: Cli): void {
  const worker = program
    .command('worker')
    .summary('talk to a Worker, Hub or Manager')
    .description('Talk to one of the appliances under `workers` in the config.')
    .option('-w, --worker <name>', 'which of the configured appliances; not needed if there is only one');
  addTaskCommands(worker, cli);

  const service = new ServiceCommands(cli, worker);
  service.read('status', 'show availability, mode and system information', async (api) => [
    { ...(await api.availability()), paused: await api.isPaused(), ...(await api.systemInformation()) },
  ]);
  worker
    .command('stats')
    .description('show each counter over the five windows')
    .addOption(formatOption())
    .action(
      onAppliance<Printing>(cli, async (appliance, { format }) => {
        const { timeframes, ...counters } = await new WorkerServiceApi(appliance).statistics();
        const rows = Object.entries(counters).map(([name, values]) => [name, ...[values].flat()]);
        printTable(cli, { columns: ['counter', ...timeframes], rows }, format);
      }),
    );
  service.read('metrics', 'show the samples of /metrics', (api) => api.metrics(), ['name', 'labels', 'value']);
  service.change('pause', 'decline new submissions', (api) => api.setPaused(true).then(() => 'Paused.'));
  service.change('resume', 'take submissions again', (api) => api.setPaused(false).then(() => 'Resumed.'));
  addLicenceCommands(worker.command('licence').alias('license').description('show and change the licence'), cli);
  addRuleCommands(worker.command('rules').description('show and resynchronise the rule sets'), cli);
  worker
    .command('support')
    .description('save the zip of support logs')
    .option('-o, --output <file>', 'by default NAME-support.zip')
    .action(onAppliance<{ output?: string }>(cli, (appliance, { output }) => saveSupportArchive(cli, appliance, output)));
}
